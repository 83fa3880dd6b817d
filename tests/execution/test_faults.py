"""Real processes that are killed, crash, race and run out of time."""

import json
import random
import resource
import signal
import subprocess
import time
from collections import Counter

import pytest

from repro.store.attempts import CHECKPOINT, PROGRESS, WEIGHTS, read_attempts, stored_cells
from tests.support import REPRO, TINY, repro, write_study

SMALL = {"backbone": "tiny", "max_images": 64, "batch_size": 4, "epochs": 2, "lr": 0.01}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_ARTIFACTS", str(tmp_path / "runs"))
    monkeypatch.setenv("FAULT_SWITCH", str(tmp_path / "switch"))
    (tmp_path / "switch").touch()
    return tmp_path / "runs"


@pytest.fixture
def start():
    started = []

    def launch(study, *options):
        command = [*REPRO, "run", study, "--plugin", TINY, "--device", "cpu", *options]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        return started[-1]

    yield launch
    for process in started:
        with process:
            process.kill()


def run(study, *options, **keywords):
    return repro("run", study, "--plugin", TINY, "--device", "cpu", *options, **keywords)


def until(condition, process):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


def attempts(root):
    return [attempt for cell in stored_cells(root) for attempt in read_attempts(root, cell)]


def states(study):
    return json.loads(repro("status", study, "--json").stdout)["cells"]


def test_sigkill_at_any_moment_changes_no_result(tmp_path, root, start):
    narrow = {"projector_hidden": 32, "projector_dim": 32, "queue_size": 40, "unlabelled_ratio": 2}
    changes = {"epochs": 8, "checkpoint_seconds": 0, "eval_every": 3}
    methods = ["moco", "ccssl", "dino"]  # between them a queue, two streams, a teacher and a running centre
    study = write_study(tmp_path, {"method": methods}, **SMALL | narrow | changes)
    assert run(study, "--artifacts", tmp_path / "unbroken").returncode == 0
    moments, resumes = random.Random(0), 0
    for method in methods:
        process = start(study)
        until(lambda: any(root.glob(f"cells/digits-{method}-*/*/{CHECKPOINT}")), process)  # noqa: B023
        time.sleep(moments.uniform(0, 0.05))
        process.kill()
        resumes += process.communicate()[0].count("Resuming")
    last = run(study)
    assert last.returncode == 0 and resumes + last.stderr.count("Resuming") >= 1
    for broken, whole in zip(attempts(root), attempts(tmp_path / "unbroken"), strict=True):
        assert broken.table("epochs").drop_columns("seconds") == whole.table("epochs").drop_columns("seconds")
        assert (broken.folder / WEIGHTS).read_bytes() == (whole.folder / WEIGHTS).read_bytes()
        rows = Counter((r["epoch"], r["phase"], r["component"]) for r in broken.table("energy").to_pylist())
        assert set(rows.values()) == {1}
        assert sum(phase == "train" and component == "cpu" for _, phase, component in rows) == 8


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_last_whole_epoch(tmp_path, root, start, number):
    study = write_study(tmp_path, **SMALL | {"method": "faulty", "fault": "count", "epochs": 100_000})
    process = start(study)
    until(lambda: (tmp_path / "switch").stat().st_size > 20, process)  # 16 steps make an epoch
    assert states(study)[0]["state"] == "running"
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode == 3
    (state,) = states(study)
    assert state["state"] == "interrupted"
    assert state["epochs_done"] >= max(1, ((tmp_path / "switch").stat().st_size - 1) // 16 - 1)


def test_bad_cells_are_recorded_the_rest_go_on_and_the_next_run_retries(tmp_path, root):
    study = write_study(tmp_path, {"fault": ["memory", "crash", "error", "none"]}, method="faulty", **SMALL)
    assert run(study).returncode == 1
    cells = states(study)
    assert [cell["state"] for cell in cells] == ["failed"] * 3 + ["finished"]
    for cell, cause in zip(cells, ("Out of memory", "SIGKILL", "a bug in the method"), strict=False):
        assert cause in cell["reason"]
    (tmp_path / "switch").unlink()
    assert run(study).returncode == 0
    assert Counter(attempt.status for attempt in attempts(root)) == {"failed": 3, "finished": 4}
    assert {attempt.steps_per_epoch for attempt in attempts(root) if attempt.finished} == {16}


def test_a_file_that_cannot_be_written_is_named_and_no_finished_cell_is_lost(tmp_path, root):
    study = write_study(tmp_path, {"seed": [0, 1]}, checkpoint_seconds=0, **SMALL)
    assert run(study, "--only", "seed=0").returncode == 0
    full = run(
        study,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )
    assert full.returncode == 2
    assert f"Cannot write {root}/cells/" in full.stderr and "Traceback" not in full.stderr
    assert [cell["state"] for cell in states(study)] == ["finished", "interrupted"]


def test_two_runs_share_the_work_while_it_is_read(tmp_path, root, start):
    study = write_study(tmp_path, {"seed": [0, 1, 2, 3]}, method="faulty", fault="slow", **SMALL)
    processes = [start(study) for _ in range(2)]
    until(lambda: any(root.glob(f"cells/*/*/{PROGRESS}")), processes[0])
    while any(process.poll() is None for process in processes):
        assert repro("verify").returncode == 3  # the study has no check
        assert repro("query", "SELECT count(*) FROM energy").returncode == 0
        time.sleep(1)
    starts = [process.communicate()[0].count("Starting") for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert sum(starts) == len(attempts(root)) == 4
    assert min(starts) > 0


def test_packed_cells_are_marked_shared_and_exclusive_ones_run_alone(tmp_path, root):
    study = write_study(tmp_path, {"momentum": [0.8, 0.9]}, method="faulty", fault="slow", **SMALL)
    content = json.loads(study.read_text())
    content["experiments"]["energy"] = {"exclusive": True, "grid": {"seed": [2, 3]}, "set": {"epochs": 1}}
    study.write_text(json.dumps(content))
    assert run(study, "--jobs", "2").returncode == 0
    first, second, *alone = sorted(attempts(root), key=lambda attempt: attempt.started_at)
    assert second.started_at < first.updated_at
    assert all(all(attempt.table("energy")["shared"].to_pylist()) for attempt in (first, second))
    assert max(first.updated_at, second.updated_at) < alone[0].started_at
    assert alone[0].updated_at < alone[1].started_at


def test_a_budget_ends_an_endless_cell_cleanly(tmp_path, root):
    study = write_study(tmp_path, **SMALL | {"epochs": 10_000_000})
    done = run(study, "--budget", "12s")
    assert done.returncode == 3
    assert "will do for 0 of 1 cell" in done.stderr and "Traceback" not in done.stderr
    assert states(study)[0]["state"] in ("pending", "interrupted")
