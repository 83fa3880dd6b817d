"""Which cells a run takes, and in which order: seeds, shards and published results."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from repro.cli.app import app
from repro.errors import InputError
from repro.execution import launch, states
from repro.execution.chosen import ChosenCells
from repro.execution.shards import shard_of
from repro.study.bundled import find_study
from repro.study.load import load_plan
from tests.support import plan_of, stored_attempt

STUDY = """
name: x
defaults: {dataset: digits, batch_size: 16}
experiments:
  main: {grid: {method: [simclr, moco], seed: [7, 3]}}
  energy: {exclusive: true, set: {epochs: 2}, grid: {seed: [5, 7]}}
  probed: {set: {epochs: 3}, evaluations: {probe: {kind: linear}}}
"""
FAMA = load_plan(find_study("fama2025")).select()
# Milliseconds for a step on an H100, which the shards know nothing of.
STEP = {"resnet18": 5.5, "squeezenet": 5.4, "mobilenet": 9.6}
STEP |= {"efficientnet_b0": 13.6, "efficientnet_b1": 18, "efficientnet_b2": 19}


@pytest.fixture
def chosen(tmp_path):
    return ChosenCells.load(plan_of(tmp_path, STUDY).path, tmp_path / "runs", tmp_path / "data")


@pytest.fixture
def queue(monkeypatch):
    """The jobs that runs hand to the runner, which does nothing with them."""
    jobs = []
    monkeypatch.setattr(launch.Runner, "run", lambda self: jobs.extend(self.queue) or {})
    return jobs


def run(chosen, **options):
    return launch.run_here(chosen, launch.Options("cpu", 1, **options), lambda _: None)


def test_every_first_seed_comes_before_any_second_one(chosen, queue):
    run(chosen)
    assert [job.cell.settings["seed"] for job in queue] == [7, 7, 5, 0, 3, 3, 7]


def test_published_results_spare_cells_only_when_asked(chosen, queue, tmp_path, monkeypatch):
    published = tmp_path / "published"
    monkeypatch.setattr(states, "published_folder", lambda: published)
    plan, jobs = chosen.prepare()
    for job in jobs:
        digests = {name: job.digests[subject] for name, subject in job.cell.subjects().items()}
        other_images = {"data_digest": "other"} if job is jobs[0] else {}
        stored_attempt(published, job.cell, accuracy=50, **digests | other_images)
    before = sorted(published.rglob("*"))

    summary = run(chosen, with_published=True)
    left = {job.cell.id for job in queue}
    assert left == {cell.id for cell in plan.cells if cell == plan.cells[0] or cell.experiments != ("main",)}
    assert "0 finished, 3 published, 0 failed, 4 left" in summary.lines()[-1]
    assert run(chosen).left == 7
    assert sorted(published.rglob("*")) == before

    def status(*options):
        words = ["status", plan.path, "--artifacts", str(chosen.root), "--json", *options]
        return json.loads(CliRunner().invoke(app, words).stdout)["cells"]

    assert {cell["state"] for cell in status()} == {"pending"}
    assert {cell["cell_id"] for cell in status("--with-published") if not cell["published"]} == left


def test_an_estimate_writes_nothing_among_the_results(chosen, monkeypatch):
    monkeypatch.setattr(launch, "forecast", lambda *_: {})
    chosen.root.mkdir()
    launch.estimate_here(chosen, launch.Options("cpu", 1))
    assert not list(chosen.root.iterdir())


@given(st.permutations(FAMA), st.integers(1, 9), st.sets(st.sampled_from([cell.id for cell in FAMA])))
def test_shards_share_out_every_cell_once_and_keep_energy_together(shuffled, shards, metered):
    ids = [{c.id for c in shard_of(FAMA, f"{k}/{shards}", metered)} for k in range(1, shards + 1)]
    assert Counter(name for shard in ids for name in shard) == Counter(cell.id for cell in FAMA)
    assert ids[0] >= metered | {cell.id for cell in FAMA if cell.exclusive}
    assert ids[-1] == {cell.id for cell in shard_of(shuffled, f"{shards}/{shards}", metered)}


@pytest.mark.parametrize("shards", [2, 3, 4])
def test_shards_take_about_equally_long(shards):
    cells = [cell for cell in FAMA if not cell.exclusive and cell.settings["backbone"] in STEP]
    times = [
        sum(STEP[c.settings["backbone"]] * c.settings["fraction"] * c.settings["epochs"] for c in shard)
        for shard in (shard_of(cells, f"{k}/{shards}", ()) for k in range(1, shards + 1))
    ]
    assert max(times) < 1.2 * sum(times) / shards


def test_a_shard_is_the_same_in_status_and_whatever_has_run(chosen, queue):
    share = chosen.in_shard("2/2")
    run(share)
    stored_attempt(chosen.root, share.cells[0])
    words = ["status", chosen.plan.path, "--artifacts", str(chosen.root), "--json", "--shard", "2/2"]
    shown = json.loads(CliRunner().invoke(app, words).stdout)["cells"]
    assert {cell["cell_id"] for cell in shown} == {job.cell.id for job in queue} != set()
    assert run(chosen.in_shard("99/99")).exit_status == 0


@pytest.mark.parametrize("typed", ["0/4", "5/4", "2", "2/0", "a/b", "", "1/99999999"])
def test_a_shard_that_is_none_is_refused(typed):
    with pytest.raises(InputError, match="--shard takes"):
        shard_of(FAMA, typed, ())
