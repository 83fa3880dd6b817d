"""Starting and ending MPS, with a script in place of NVIDIA's control program."""

import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from repro.execution import mps, runner
from repro.execution.devices import Card
from repro.execution.mps import CONNECT
from repro.execution.packing import Packing
from repro.execution.stopping import Stop
from tests.execution.jobs import DONE, KILL, job_of, scripted_workers
from tests.support import plan_of

CARD = Card("cuda:1", "H100", "aa", 80 << 30, native_bf16=True)
CONTROL = """#!/bin/sh
if [ "$1" = -d ]; then
    echo "start on $CUDA_VISIBLE_DEVICES" >> "$0.log" && : > "$CUDA_MPS_PIPE_DIRECTORY/control"
else
    cat >> "$0.log"
fi
"""
# Its daemon and server stay, and `quit` waits for them for ever.
WEDGED = """#!/bin/sh
if [ "$1" = -d ]; then
    : > "$CUDA_MPS_PIPE_DIRECTORY/control"
    setsid sleep 600 &
    echo $! > "$0.pid"
else
    exec sleep 600
fi
"""
LIBCUDA = "import ctypes, types; ctypes.CDLL = lambda _: types.SimpleNamespace(cuInit=lambda _: %s, %s)\n"


def client(init=0, context=0):
    """The program that tries the server, with a driver's library that gives these statuses."""
    return LIBCUDA % (init, f"cuDevicePrimaryCtxRetain=lambda *_: {context}") + CONNECT


KILLED = """
import os
from repro.execution import mps
mps._why_unusable = lambda environment: None
with mps.private_server(mps.Card("cuda:0", "H100", "aa", 0, True)) as environment:
    print(environment[mps.PIPES], flush=True)
    os.kill(os.getpid(), 9)
"""
STUDY = """
name: x
defaults: {dataset: digits}
experiments:
  accuracy: {grid: {seed: [0, 1]}}
  energy: {exclusive: true, set: {epochs: 2}}
"""


@pytest.fixture
def control(tmp_path, monkeypatch):
    program = tmp_path / mps.CONTROL
    program.write_text(CONTROL)
    program.chmod(0o755)
    program.with_suffix(".log").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.delenv(mps.PIPES, raising=False)
    monkeypatch.setattr(mps, "HOSTS_OWN", tmp_path / "control")
    monkeypatch.setattr(mps, "CONNECT", client())
    return program


def heard(control):
    return control.with_suffix(".log").read_text().splitlines()


def test_packed_cells_share_a_server_that_ends_before_an_exclusive_one(control, tmp_path, monkeypatch):
    def worker(config):
        return Mock(config=config, close=lambda: closed_when.append(heard(control)))

    closed_when = []
    monkeypatch.setattr(runner, "Worker", worker)
    cells = plan_of(tmp_path, STUDY).cells
    jobs = [job_of(cell, tmp_path) for cell in cells]
    run = runner.Runner(jobs, Packing(["cuda:1"], 2), Stop(), [CARD])
    for slot, job in zip(run.slots, jobs[:2], strict=True):
        run.start(slot, job)
    first, second = (slot.worker.config for slot in run.slots)
    assert first == second
    assert (first.device, first.environment["CUDA_VISIBLE_DEVICES"]) == ("cuda:0", "GPU-aa")

    run.start(run.slots[0], jobs[2])
    assert closed_when == [["start on GPU-aa"]] * 2
    assert heard(control) == ["start on GPU-aa", "quit"]
    assert not Path(first.environment[mps.PIPES]).exists()
    assert (run.slots[0].worker.config.device, run.slots[0].worker.config.environment) == ("cuda:1", {})


def test_a_server_that_will_not_quit_is_killed(control):
    control.write_text(WEDGED)
    with mps.private_server(CARD) as environment:
        daemon = psutil.Process(int(control.with_suffix(".pid").read_text()))
    assert not Path(environment[mps.PIPES]).exists()
    assert psutil.wait_procs([daemon], timeout=1)[0] or daemon.status() == psutil.STATUS_ZOMBIE


def test_mps_is_restarted_after_a_client_is_killed(control, tmp_path, monkeypatch):
    jobs = [job_of(cell, tmp_path) for cell in plan_of(tmp_path, STUDY).cells[:2]]
    workers = scripted_workers(monkeypatch, [[1.0, KILL], [1.0], [1.0, DONE]])
    failed = runner.Runner(jobs, Packing(["cuda:1"], 2), Stop(), [CARD]).run()
    assert list(failed) == [jobs[0].cell.id]
    assert heard(control) == ["start on GPU-aa", "quit"] * 2
    _, bystander, successor = workers
    assert bystander.was_killed and successor.request.job == jobs[1]
    assert successor.config.environment[mps.PIPES] != bystander.config.environment[mps.PIPES]


def test_the_server_ends_when_its_run_is_killed(control):
    folder = Path(subprocess.run([sys.executable, "-c", KILLED], capture_output=True).stdout.decode().strip())
    deadline = time.monotonic() + 30
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert heard(control) == ["start on GPU-aa", "quit"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("absent", "not installed"), ("silent", "did not start"), ("refused", "805"), ("busy", "error 46")],
)
def test_cells_take_turns_where_mps_does_not_work(control, monkeypatch, caplog, fault, reason):
    if fault == "absent":
        monkeypatch.setenv("PATH", "")
    elif fault == "silent":
        control.write_text("#!/bin/sh\nexit 1\n")
    else:
        monkeypatch.setattr(mps, "CONNECT", client(init=805) if fault == "refused" else client(context=46))
    with mps.private_server(CARD) as environment:
        assert environment == {}
        assert heard(control)[-1:] in ([], ["quit"])
    assert "take turns on cuda:1" in caplog.text and reason in caplog.text


@pytest.mark.parametrize("named", [True, False], ids=["by its variable", "in the usual folder"])
def test_the_users_own_server_is_left_alone(control, monkeypatch, caplog, named):
    if named:
        monkeypatch.setenv(mps.PIPES, "elsewhere")
    else:
        mps.HOSTS_OWN.touch()
    with mps.private_server(CARD) as environment:
        assert environment == {}
    assert not heard(control) and not caplog.text
