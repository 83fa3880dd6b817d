import socket
from collections import namedtuple

import psutil
import pynvml
import pytest
from pytest import approx

from repro.energy.meter import Meter
from tests.energy.rig import by_component

Times = namedtuple("Times", "user nice system idle")


class Host:
    def __init__(self, rig, monkeypatch):
        self.rig, self.busy, self.idle = rig, 0.0, 0.0
        monkeypatch.setattr(psutil, "cpu_times", lambda: Times(self.busy, 1, 0, self.idle))

    def run(self, seconds, load):
        self.busy += load * seconds
        self.idle += (1 - load) * seconds
        self.rig.wait(seconds)

    def window(self, meter, load):
        meter.start()
        self.run(10, load)
        return by_component(meter.stop())


@pytest.fixture
def host(rig, monkeypatch):
    return Host(rig, monkeypatch)


def test_the_cpu_model_follows_the_load_of_each_window(host):
    meter = Meter(None, lambda: None)
    full, half, idle = (host.window(meter, load) for load in (1, 0.5, 0))
    assert half["cpu"].joules / full["cpu"].joules == approx(0.1 + 0.9 * 0.5**3)
    assert idle["cpu"].joules / full["cpu"].joules == approx(0.1)
    assert full["ram"].joules == approx(idle["ram"].joules)


def test_a_window_of_changing_load_is_the_sum_of_its_parts(host):
    meter = Meter(None, lambda: None)
    parts = [host.window(meter, load)["cpu"].joules for load in (1, 0)]
    meter.start()
    host.run(10, 1)
    meter.poll()
    host.run(10, 0)
    assert by_component(meter.stop())["cpu"].joules == approx(sum(parts))


def test_ram_is_the_trackers_watts_times_the_window(host):
    from codecarbon.external.ram import RAM

    assert host.window(Meter(None, lambda: None), 1)["ram"].joules == approx(10 * RAM().total_power().W)


def test_an_abandoned_window_leaves_no_load_behind(host):
    meter = Meter(None, lambda: None)
    idle = host.window(meter, 0)["cpu"].joules
    meter.start()
    host.run(100, 1)
    assert host.window(meter, 0)["cpu"].joules == approx(idle)


def test_no_configuration_changes_a_figure_writes_a_file_or_opens_a_socket(
    host, monkeypatch, tmp_path_factory, capfd
):
    clean = host.window(Meter(None, lambda: None), 0.5)
    home, here = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("here")
    (home / ".codecarbon.config").write_text("[codecarbon]\nforce_ram_power=999\nlive_output_file=auto\n")
    (here / ".codecarbon.config").write_text("not even a config file")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(here)
    for name, value in {
        "PUE": "2",
        "FORCE_CPU_POWER": "999",
        "TRACKING_MODE": "process",
        "OUTPUT_METHODS": "csv",
        "EMISSIONS_ENDPOINT": "unreachable-without-a-scheme",
    }.items():
        monkeypatch.setenv(f"CODECARBON_{name}", value)
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)  # CodeCarbon would swallow the error
        raise OSError

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    with Meter(None, lambda: None) as meter:
        readings = host.window(meter, 0.5)
    assert [r.joules for r in readings.values()] == approx([r.joules for r in clean.values()])
    assert not attempts
    assert [path.name for path in (*home.iterdir(), *here.iterdir())] == [".codecarbon.config"] * 2
    assert capfd.readouterr() == ("", "")
    pynvml.nvmlInit.assert_not_called()
