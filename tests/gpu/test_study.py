"""A whole study on the card, from its file to its stored rows."""

import json
import shutil

import pytest

from repro.execution import mps
from tests.evaluation.running import run_here
from tests.support import repro, write_study

EVALUATIONS = {
    "neighbours": {"kind": "knn", "k": 5},
    "geometry": {"kind": "geometry", "images": "views"},
    "head": {"kind": "classifier"},
    "probe": {"kind": "linear"},
    "tuned": {"kind": "finetune", "epochs": 2},
}


def query(root, study, sql):
    done = repro("query", "--artifacts", root, "--study", study, "--format", "json", sql)
    assert done.returncode == 0, done.output
    return json.loads(done.stdout)


@pytest.mark.gpu
def test_the_cpu_scores_a_gpus_weights_as_the_gpu_did(tmp_path):
    study = write_study(tmp_path, method="supervised", backbone="resnet18", epochs=5, batch_size=64, lr=0.02)
    study.write_text(json.dumps(json.loads(study.read_text()) | {"evaluations": EVALUATIONS}))
    scores = {}
    for device in ("cuda:0", "cpu"):
        (attempt,) = run_here(study, tmp_path / "runs", device=device)
        rows = query(tmp_path / "runs", study, "SELECT * FROM metrics WHERE metric IN ('accuracy', 'vci')")
        scores[device] = {(row["evaluation"], row["metric"]): row["value"] for row in rows}
        shutil.rmtree(attempt.folder / "evaluations")
    print(scores)
    assert attempt.cuda_graph and attempt.device == "cuda:0"
    assert {name for name, _ in scores["cpu"]} == {"final", *EVALUATIONS}
    for (name, metric), value in scores["cpu"].items():
        points = 10 if name == "tuned" else 1.5  # fine-tuning trains, so rounding grows
        tolerance = points if metric == "accuracy" else 0.01
        assert scores["cuda:0"][name, metric] == pytest.approx(value, abs=tolerance), name


@pytest.mark.gpu
def test_a_compiled_cell_says_so_and_scores_as_a_plain_one(tmp_path):
    study = write_study(
        tmp_path, {"torch_compile": [False, True]}, method="supervised", epochs=5, batch_size=64
    )
    plain, compiled = sorted(run_here(study, tmp_path / "runs", device="cuda:0"), key=lambda a: a.compiled)
    assert (plain.compiled, compiled.compiled, compiled.cuda_graph) == (False, True, True)
    assert compiled.accuracy == pytest.approx(plain.accuracy, abs=5)


@pytest.mark.gpu
def test_cells_that_share_the_card_leave_the_exclusive_ones_after_them_unspoiled(tmp_path):
    study = write_study(
        tmp_path, {"seed": [1, 2]}, method="simclr", backbone="resnet18", batch_size=64, epochs=5
    )
    content = json.loads(study.read_text())
    content["experiments"]["alone"] = {"exclusive": True, "grid": {"pipeline": ["fast", "reference"]}}
    study.write_text(json.dumps(content))
    done = repro("run", study, "--jobs", 2, "--artifacts", tmp_path / "runs")
    assert done.returncode == 0, done.output
    assert ("take turns" in done.output) == (shutil.which(mps.CONTROL) is None), done.output
    cells = query(
        tmp_path / "runs",
        study,
        """
        SELECT seed, pipeline, cuda_graph, idle_watts, sum(joules) / sum(e.seconds) AS watts,
               bool_and(e.measured) AS measured, bool_or(e.shared) AS shared
        FROM results JOIN energy e USING (cell_id) WHERE component = 'gpu' GROUP BY ALL ORDER BY ALL
        """,
    )
    print(cells)
    assert [cell["cuda_graph"] for cell in cells] == [True, False, True, True]
    assert [cell["shared"] for cell in cells] == [False, False, True, True]
    assert all(cell["measured"] and cell["watts"] > 1 for cell in cells)
