"""The user's own meter, with real shell commands."""

import json
import subprocess
import sys
import time

import psutil
import pytest
from pytest import approx

from repro.doctor import _host_energy
from repro.energy import power_command
from repro.energy.command import CommandMeter
from repro.energy.meter import Meter
from repro.energy.power_command import VARIABLE
from repro.errors import InputError
from repro.execution import launch
from repro.execution.chosen import ChosenCells
from repro.store.attempts import read_attempts
from tests.energy.rig import by_component
from tests.support import plan_of

SCRIPT = "name: x\nexperiments: {main: {command: [sleep, '0.2']}}"


def window(meter):
    meter.start()
    time.sleep(0.1)
    return by_component(meter.stop())["board"]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    "command",
    [
        "echo 12.5",
        "printf ' 12.5 W\\r'",
        "echo 25 | awk '{print $1 / 2}'",
        "while echo 1.25e1; do sleep 0.1; done",
    ],
)
def test_watts_that_a_command_prints_are_the_board(monkeypatch, command):
    monkeypatch.setenv(VARIABLE, command)
    with Meter(None, lambda: None) as meter:
        board, pid = window(meter), meter._board.process.pid
        assert meter.facts()["idle_watts"] == 12.5
    assert board.measured and board.joules == approx(12.5 * board.seconds)
    assert has_ended(pid)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-plug", "exit status 127"),
        ("echo 12,5", "'12,5'"),
        ("echo 900 mW", "'900 mW'"),
        ("echo 0", "'0'"),
        ("echo nan", "'nan'"),
        ("sleep 600", "printed nothing"),
    ],
)
def test_a_command_that_gives_no_watts_is_refused_with_the_cause(monkeypatch, command, cause):
    monkeypatch.setenv(VARIABLE, command)
    monkeypatch.setattr(power_command, "SILENCE_SECONDS", 0.1 if "sleep" in command else 15)
    with pytest.raises(InputError, match=f"{VARIABLE} .*{cause}"):
        Meter(None, lambda: None)
    assert next(_host_energy()).status == "problem"


def test_a_later_fault_voids_its_windows_and_is_not_quoted(monkeypatch, tmp_path):
    (plug := tmp_path / "plug").write_text("10\n")
    monkeypatch.setenv(VARIABLE, f"while cat {plug}; do sleep 0.05; done")
    with Meter(None, lambda: None) as meter:
        plug.write_text("cannot reach admin:secret@plug\n")
        wait_until(lambda: window(meter).joules is None)
        assert window(meter).note == f"{VARIABLE} gave no watts"
        plug.write_text("20\n")
        wait_until(lambda: (board := window(meter)).joules == approx(20 * board.seconds))


def test_the_command_is_no_part_of_the_job(monkeypatch):
    monkeypatch.setenv(VARIABLE, "echo 5; while :; do :; done")
    with Meter(None, lambda: None) as meter:
        assert meter._board.process.pid not in meter._family.pids()
        before = meter._family.cpu_seconds() - time.process_time()
        time.sleep(0.5)
        assert meter._family.cpu_seconds() - time.process_time() - before < 0.02
    with CommandMeter() as meter:
        meter.launch(["true"])
        meter.follow(lambda: time.sleep(0.01), lambda: False)
        usage = meter.take()
    assert usage.joules == approx(5 * usage.seconds, rel=0.05) and not meter.running()


def test_it_ends_with_a_process_that_was_killed(monkeypatch):
    monkeypatch.setenv(VARIABLE, "echo 5")
    program = (
        "import json, os, psutil, repro\n"
        "with repro.measure() as window: pass\n"
        "(loop,) = psutil.Process().children()\n"
        "print(json.dumps([loop.pid, window.components['board'].measured]), flush=True)\n"
        "os.kill(os.getpid(), 9)"
    )
    pid, measured = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True).stdout)
    assert measured
    wait_until(lambda: has_ended(pid))


def test_a_run_stores_it_under_a_source_that_tells_meters_apart(monkeypatch, tmp_path):
    chosen = ChosenCells.load(plan_of(tmp_path, SCRIPT).path, tmp_path / "runs", tmp_path)
    options = launch.Options(allow_commands=True, rerun=True)
    monkeypatch.setenv(VARIABLE, "false")
    with pytest.raises(InputError, match="exit status 1"):
        launch.run_here(chosen, options, print)
    monkeypatch.setenv(VARIABLE, "echo 7")
    assert launch.run_here(chosen, options, print).finished == 1
    (attempt,) = read_attempts(chosen.root, chosen.cells[0].id)
    (row,) = [row for row in attempt.table("energy").to_pylist() if row["component"] == "board"]
    assert row["measured"] and row["joules"] == approx(7 * row["seconds"], rel=0.05)
    monkeypatch.setenv(VARIABLE, "echo 7.0")
    with Meter(None, lambda: None) as meter:
        assert window(meter).source != row["source"]
