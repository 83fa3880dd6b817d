import json
import multiprocessing
import time

import numpy as np
import pytest
from pytest import approx

from repro.energy import memo, models, ratings
from repro.energy.family import Family
from repro.energy.meter import Meter
from repro.energy.sensors import SensorError
from repro.machine import host
from tests.energy.rig import MIB, RATINGS, by_component

# Any use of a socket is refused and noted, since CodeCarbon would swallow the error.
NO_SOCKETS = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        open({noted!r}, "w").close()
        raise OSError
sys.addaudithook(refuse)
"""


@pytest.mark.parametrize("foreign_cores", [0, 0.3, 5])
def test_the_cpu_model_charges_the_jobs_own_time_whatever_the_hosts_load(rig, monkeypatch, foreign_cores):
    rig.foreign_cores = foreign_cores
    monkeypatch.setattr(Family, "cpu_seconds", lambda self: 2 * rig.now)
    cpu = rig.window(Meter(None, lambda: None), 10, step=1)["cpu"]
    assert cpu.joules == approx(10 * RATINGS.cpu_watts * 2 / rig.cores)
    assert (cpu.source, cpu.measured) == ("codecarbon_cpu_time", False)


def test_a_virtual_machines_few_threads_do_not_share_the_whole_chips_rating(rig, monkeypatch):
    monkeypatch.setattr(host, "is_virtual", lambda: True)
    monkeypatch.setattr(Family, "cpu_seconds", lambda self: 2 * rig.now)
    cpu = rig.window(Meter(None, lambda: None), 10, step=1)["cpu"]
    assert (cpu.joules, cpu.source) == (approx(10 * 2 * 4), "codecarbon_vcpu_time")


def test_the_cpu_model_follows_real_work_and_forgets_an_abandoned_window(rig):
    def spin(seconds):
        end = time.process_time() + seconds
        while time.process_time() < end:
            pass

    meter = Meter(None, lambda: None)
    meter.start()
    spin(0.1)
    before = time.process_time()
    meter.start()
    spin(0.05)
    seconds = by_component(meter.stop())["cpu"].joules / (RATINGS.cpu_watts / rig.cores)
    assert 0.05 <= seconds <= time.process_time() - before


def test_the_ram_model_charges_the_memory_that_the_job_holds_while_it_holds_it(rig, monkeypatch):
    whole = host.host_memory_bytes()
    monkeypatch.setattr(Family, "resident_bytes", lambda self: whole / (4 if 3.5 < rig.now < 7.5 else 100))
    meter = Meter(None, lambda: None)
    ram = rig.window(meter, 10, step=1)["ram"]
    assert (ram.source, ram.measured) == ("codecarbon_ram_resident", False)
    assert ram.joules == approx(RATINGS.ram_watts * (4 / 4 + 6 / 100))
    rig.wait(50)
    assert rig.window(meter, 2, step=1)["ram"].joules == approx(RATINGS.ram_watts * 2 / 100)


def test_memory_that_forked_workers_share_is_held_once():
    family, block = Family(), np.ones(200 * MIB, np.uint8)
    alone = family.resident_bytes()
    workers = [multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,)) for _ in range(3)]
    for worker in workers:
        worker.start()
    together = family.resident_bytes()
    for worker in workers:
        worker.kill()
        worker.join()
    assert block.nbytes < alone and block.nbytes < together < alone + block.nbytes


def test_a_failure_of_codecarbon_is_unknown_energy_with_its_message(rig, monkeypatch):
    monkeypatch.setattr(ratings, "LOOKUP", "raise ImportError('no pandas')")
    monkeypatch.setattr(models, "ratings", ratings.look_up)
    for reading in rig.window(Meter(None, lambda: None), 1).values():
        assert reading.joules is None and "no pandas" in reading.note
    monkeypatch.setattr(ratings, "LOOKUP", """print('{"cpu_watts": 0, "ram_watts": 0}')""")
    with pytest.raises(SensorError, match="no watts"):
        ratings.look_up()


@pytest.mark.parametrize("damage", ["", "[1]", '{"cpu_watts": -1, "ram_watts": 1}', '{"cpu_watts": "a"}'])
def test_the_host_is_looked_up_once_unless_the_cache_is_damaged(rig, monkeypatch, damage):
    calls = []
    monkeypatch.setattr(ratings, "look_up", lambda: calls.append(1) or RATINGS)
    in_a_new_process = ratings.ratings.__wrapped__
    assert [in_a_new_process(), in_a_new_process(), len(calls)] == [RATINGS, RATINGS, 1]
    [path] = memo.path("any").parent.iterdir()
    path.write_text(damage)
    assert [in_a_new_process(), len(calls)] == [RATINGS, 2]
    monkeypatch.setattr(host, "cpu_name", lambda: "another node with the same home folder")
    assert [in_a_new_process(), len(calls)] == [RATINGS, 3]
    assert json.loads(path.read_text()) == vars(RATINGS)


def test_no_configuration_changes_a_rating_writes_a_file_or_opens_a_socket(monkeypatch, tmp_path, capfd):
    from codecarbon.external.ram import RAM

    clean = ratings.ratings()
    assert clean.ram_watts == approx(RAM().total_power().W)
    (tmp_path / ".codecarbon.config").write_text("not even a configuration file")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "CODECARBON_PUE": "2",
        "codecarbon_force_cpu_power": "999",
        "CODECARBON_OUTPUT_DIR": "no such folder",
        "CODECARBON_EMISSIONS_ENDPOINT": "unreachable-without-a-scheme",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(ratings, "LOOKUP", NO_SOCKETS.format(noted=str(tmp_path / "socket")) + ratings.LOOKUP)
    capfd.readouterr()
    assert vars(ratings.look_up()) == approx(vars(clean))
    assert [path.name for path in tmp_path.iterdir()] == [".codecarbon.config"]
    assert capfd.readouterr() == ("", "")


def test_constant_mode_still_charges_half_the_tdp(monkeypatch):
    monkeypatch.setattr(ratings, "LOOKUP", ratings.LOOKUP.replace("cpu_power': None", "cpu_power': 135"))
    assert ratings.look_up().cpu_watts == approx(135)
