"""Workers that lose CUDA, crash while they compile, or do not stop."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from repro.execution import runner
from repro.execution.devices import Card
from repro.execution.estimate import estimate
from repro.execution.messages import Outcome, Request
from repro.execution.packing import Packing
from repro.execution.stopping import Stop
from repro.execution.tasks import Tasks
from repro.study.load import load_plan
from repro.study.registry import Registry
from repro.training.pace import Pace
from repro.training.steps import CudaUnusableError
from tests.execution.jobs import DONE, KILL, job_of, scripted_workers
from tests.support import write_study

CARD = Card("cuda:0", "H100", "aa", 80 << 30, native_bf16=True)
LOSES_CUDA = [[Outcome("restart", "graph")], [Outcome("restart", "eager")]]


@pytest.fixture
def job(tmp_path):
    return job_of(load_plan(write_study(tmp_path)).cells[0], tmp_path)


def run(job, stop=None):
    return runner.Runner([job], Packing(["cuda:0"]), stop or Stop(), [CARD]).run()


def test_a_worker_that_loses_cuda_asks_for_a_new_one(job, monkeypatch):
    def lose(*_):
        raise CudaUnusableError("The capture left CUDA unusable.", "eager")

    monkeypatch.setattr(Tasks, "complete", lose)
    with Tasks("cpu", None, lambda: False, lambda _: None) as tasks:
        assert tasks.perform(Request("train", job)) == Outcome("restart", "eager")


@pytest.mark.parametrize(
    ("scripts", "forms", "fails"),
    [
        ([*LOSES_CUDA, [DONE]], ["compiled", "graph", "eager"], False),
        ([[KILL], [DONE]], ["compiled", "graph"], False),
        ([[KILL], [KILL]], ["compiled", "graph"], True),
        ([[0.5, KILL]], ["compiled"], True),
    ],
    ids=["CUDA lost", "crash at the start", "crash at every start", "crash in training"],
)
def test_a_cell_goes_on_in_a_new_worker_with_a_plainer_step(job, monkeypatch, scripts, forms, fails):
    workers = scripted_workers(monkeypatch, scripts)
    assert bool(run(job)) == fails
    assert [worker.request.fastest for worker in workers] == forms
    assert job.state().status == ("failed" if fails else "pending")


def test_a_timing_goes_on_in_a_new_worker_too(job, monkeypatch):
    workers = scripted_workers(monkeypatch, [*LOSES_CUDA, [Outcome("done", Pace(7, 0, 0, 1, None, False))]])
    assert estimate([job], Packing(["cuda:0"]), Registry(), Stop())[job.cell.id].seconds == 7
    assert workers[-1].request.fastest == "eager"


@pytest.mark.parametrize(("script", "asked"), [([], False), ([0.5], True)], ids=["starting", "hung"])
def test_a_stop_does_not_wait_for_ever(job, monkeypatch, script, asked):
    monkeypatch.setattr(runner, "SAVE_SECONDS", 0.1)
    workers, stop = scripted_workers(monkeypatch, [script]), Stop()
    monkeypatch.setattr(runner, "wait", lambda *_: setattr(stop, "signalled", True))
    assert run(job, stop) == {}
    assert workers[0].was_killed and workers[0].process.terminate.called == asked


def test_a_containers_first_process_obeys_sigterm_before_any_cell():
    namespace = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("this account may not make a PID namespace")
    decoding = (
        "from repro.cli.app import main; import time; main(lambda: (print(flush=True), time.sleep(30)))"
    )
    with subprocess.Popen([*namespace, sys.executable, "-c", decoding], stdout=subprocess.PIPE) as container:
        container.stdout.readline()
        os.kill(psutil.Process(container.pid).children()[0].pid, signal.SIGTERM)
    assert container.returncode == 128 + signal.SIGTERM
