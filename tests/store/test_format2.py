"""format2/ is a frozen sample. Never write it again: every later release must open it as it is."""

import shutil
from pathlib import Path

import pytest

import repro
from tests.evaluation.running import run_here

FROZEN = Path(__file__).with_name("format2")
TOTALS = """
SELECT (SELECT count(*) FROM energy) AS energy, (SELECT count(*) FROM metrics) AS metrics,
       (SELECT sum(value) FROM metrics) AS total, (SELECT sum(loss) FROM epochs) AS loss,
       (SELECT list(total_labels ORDER BY evaluation) FROM evaluations) AS labels
"""


@pytest.mark.parametrize("from_snapshot", [True, False])
def test_stored_results_open_whole(from_snapshot, tmp_path):
    frozen = shutil.copytree(FROZEN, tmp_path / "copy")
    spec = frozen / "study.yaml"
    # Its probe has the penalty that was then the default. The snapshot says so, and the study must.
    spec.write_text(spec.read_text().replace("kind: linear", "kind: linear, penalty: 1"))
    if from_snapshot:
        spec = spec.unlink()
    (found,) = repro.load(spec, artifacts=frozen / "runs").query(TOTALS).to_pylist()
    sums = {"total": pytest.approx(2316.692084), "loss": pytest.approx(8.1385296)}
    assert found == {"energy": 22, "metrics": 57, "labels": [20, 0]} | sums


def test_the_checkpoint_resumes_and_the_weights_give_their_evaluations_again(tmp_path):
    frozen = shutil.copytree(FROZEN, tmp_path / "copy")
    study, plugin, root = frozen / "study.yaml", frozen / "plugin.py", frozen / "runs"
    sql = "SELECT value FROM metrics WHERE evaluation = 'projector' AND cell_id LIKE '%-s0-%' ORDER BY metric"
    before = repro.load(study, artifacts=root).query(sql)["value"].to_pylist()
    (checkpoint,) = root.glob("cells/*/*/checkpoint.pt")
    shutil.rmtree(*root.glob("cells/*/*/evaluations"))

    _, resumed = run_here(study, root, plugin)
    _, unbroken = run_here(study, tmp_path / "fresh", plugin)
    assert resumed.folder == checkpoint.parent
    losses = [attempt.table("epochs")["loss"].to_pylist() for attempt in (resumed, unbroken)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)  # its first epochs may have run on another CPU
    after = repro.load(study, artifacts=root).query(sql)["value"].to_pylist()
    assert len(after) == 6
    assert after == pytest.approx(before, rel=1e-3, abs=1e-5)
