"""format3/ is a frozen sample. Never write it again: every later release must open it as it is."""

import shutil
from pathlib import Path

import pytest

import repro
from repro.store.attempts import read_attempts
from tests.evaluation.running import run_here

FROZEN = Path(__file__).with_name("format3")
TOTALS = """
SELECT (SELECT count(*) FROM energy) AS energy, (SELECT count(*) FROM metrics) AS metrics,
       (SELECT sum(value) FROM metrics) AS total, (SELECT sum(loss) FROM epochs) AS loss
"""


def test_stored_results_open_whole():
    results = repro.load(FROZEN / "study.yaml", artifacts=FROZEN / "runs")
    sums = {"total": pytest.approx(1289.986715), "loss": pytest.approx(8.155439)}
    assert results.query(TOTALS).to_pylist() == [{"energy": 24, "metrics": 85} | sums]
    assert results.query("FROM trained, script").to_pylist() == [
        {"seed": 0, "knn": 45, "probe": 42.5, "score": 2.5}
    ]


def test_the_checkpoint_resumes(tmp_path):
    frozen = shutil.copytree(FROZEN, tmp_path / "copy")
    study = frozen / "study.yaml"
    study.write_text(study.read_text().partition("  script:")[0])
    (checkpoint,) = frozen.glob("runs/cells/*/*/checkpoint.pt")
    (stopped,) = read_attempts(frozen / "runs", checkpoint.parents[1].name)
    _, resumed = run_here(study, frozen / "runs", frozen / "plugin.py")
    _, unbroken = run_here(study, tmp_path / "fresh", frozen / "plugin.py")
    assert (stopped.epochs_done, resumed.folder) == (2, checkpoint.parent)
    losses = [attempt.table("epochs")["loss"].to_pylist() for attempt in (resumed, unbroken)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)  # its first epochs may have run on another CPU
