"""How many cells run at once, with how many threads, and what is shown of them."""

from unittest.mock import Mock

import pytest

from repro.execution import packing, runner
from repro.execution.chosen import ChosenCells
from repro.execution.devices import Card
from repro.execution.messages import EpochReport
from repro.execution.packing import Packing
from repro.execution.progress import Progress
from repro.execution.stopping import Stop
from tests.execution.jobs import job_of
from tests.support import plan_of

STUDY = """
name: x
defaults: {dataset: digits}
experiments:
  energy: {exclusive: %s, set: {epochs: 2}}
  accuracy: {grid: {seed: [0, 1, 2, 3, 4]}}
tables:
  t: {from: [%s], sql: "SELECT seed, total_joules FROM results", keys: [seed]}
"""


@pytest.fixture
def jobs(tmp_path):
    cells = plan_of(tmp_path, STUDY % ("true", "energy")).cells
    return [job_of(cell, tmp_path) for cell in cells]


@pytest.mark.parametrize(
    ("exclusive", "read", "packs"),
    [("true", "energy", True), ("true", "accuracy", False), ("false", "energy", False)],
)
def test_cells_are_packed_unasked_only_if_no_table_reads_their_energy(tmp_path, exclusive, read, packs):
    chosen = ChosenCells.load(plan_of(tmp_path, STUDY % (exclusive, read)).path, tmp_path, tmp_path)
    assert packing.packs_by_default(chosen.plan, chosen.lineage.metered_cells()) == packs


@pytest.mark.parametrize(
    ("cores", "gib", "free_gib", "has_mps", "at_once"),
    [
        *[
            (4, 100, None, False, 4),
            (64, 100, None, False, 5),
            (64, 7, None, False, 2),
            (4, 1, None, False, 1),
        ],
        *[(16, 128, 79, True, 4), (16, 128, 79, False, 1), (4, 128, 79, True, 2), (16, 12, 79, True, 3)],
        *[(16, 128, 5.5, True, 1), (16, 128, 9, True, 2)],
    ],
)
def test_jobs_auto_follows_cores_cells_and_memory(jobs, monkeypatch, cores, gib, free_gib, has_mps, at_once):
    monkeypatch.setattr(packing, "allowed_cores", lambda: cores)
    monkeypatch.setattr(packing, "allowed_memory_bytes", lambda: gib << 30)
    monkeypatch.setattr(packing.mps, "is_available", lambda: has_mps)
    cards = [Card("cuda:0", "GPU", "aa", 80 << 30, True, None, int(free_gib * 2**30))] if free_gib else []
    devices = ["cuda:0" if cards else "cpu"]
    assert packing.most_at_once(jobs, devices, cards, Mock(of=lambda *_: 1 << 30)) == at_once


def test_a_runs_length_allows_for_cells_at_once(jobs):
    exclusive, *others = jobs
    timed = [(exclusive, 7), *zip(others, [10, 10, 10, 10, 4], strict=True)]
    assert Packing(["cpu"]).seconds(timed) == 51
    assert Packing(["cpu"], 4).seconds(timed) == 21
    assert Packing(["cuda:0", "cuda:1"]).seconds(timed) == 31
    assert Packing(["cuda:0"], 4).seconds(timed) == pytest.approx(7 + 44 / packing.GPU_SHARING_GAIN)
    assert Packing(["cuda:0"], 4).seconds(timed[1:2]) == 10


def test_threads_are_shares_of_the_allowed_cores(jobs, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 96)
    monkeypatch.setattr(packing, "allowed_cores", lambda: 6)
    monkeypatch.setattr("repro.execution.jobs.allowed_cores", lambda: 6)
    monkeypatch.setattr(runner, "Worker", lambda config: Mock(config=config))
    run = runner.Runner(jobs, Packing(["cpu"], 2), Stop())
    for job, threads in ((jobs[0], 6), (jobs[1], 3)):
        run.start(run.slots[0], job)
        assert run.slots[0].worker.config.threads == threads


@pytest.mark.parametrize(
    ("device", "pipeline", "keeps"),
    [("cpu", "fast", True), ("cpu", "reference", False), ("cuda:0", "fast", False)],
)
def test_only_the_fast_pipeline_on_a_cpu_changes_the_allocator(jobs, monkeypatch, device, pipeline, keeps):
    monkeypatch.setattr(runner, "Worker", lambda config: Mock(config=config))
    jobs[0].cell.settings["pipeline"] = pipeline
    run = runner.Runner(jobs, Packing([device]), Stop())
    run.start(run.slots[0], jobs[0])
    assert run.slots[0].worker.config.keep_memory == keeps


def test_progress_shows_the_latest_figures_and_a_collapse_once(jobs, monkeypatch, capsys):
    monkeypatch.setattr("repro.execution.progress.LINE_SECONDS", 0)
    progress, job = Progress(jobs), jobs[1]
    progress.begin(job, "cpu")
    progress.report(job, EpochReport(10, 5.1, 48.0, 90.0, "measured", 10.0))
    progress.report(job, EpochReport(11, 4.9, None, 95.2, "measured", 10.0))
    progress.advance(job, 11.5)
    assert "epoch 11 of 100, loss 4.9, accuracy 48.00%, 95 W" in capsys.readouterr().err
    for epoch in (20, 30):
        progress.report(job, EpochReport(epoch, 6.9, 10.0, 50.0, "partly modelled", 10.0))
    progress.advance(job, 30.5)
    shown = capsys.readouterr().err
    assert shown.count("is not learning") == 1 and "50 W (partly modelled), collapsed?" in shown
