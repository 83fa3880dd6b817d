"""format1/ was written by release 0.1.0. Never write it again: every later release must open it as it is."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from repro import load
from repro.store.attempts import read_attempts
from repro.training import precision
from tests.evaluation.running import jobs_of, run_here
from tests.support import repro

FROZEN = Path(__file__).with_name("format1")
TOTALS = """
SELECT (SELECT count(*) FROM energy) AS energy, (SELECT count(*) FROM embeddings) AS embeddings,
       (SELECT sum(loss) FROM epochs) AS loss, (SELECT list(accuracy) FROM results) AS accuracy
"""


@pytest.mark.parametrize("spec", [[], [FROZEN / "study.yaml"]])
def test_stored_results_open_whole(spec):
    checks = json.loads(repro("verify", *spec, "--json", "--artifacts", FROZEN / "runs").stdout)["checks"]
    assert [check["verdict"] for check in checks] == ["not_run"] * 3  # its SQL needs the unfinished seed too
    study = ["--study", *spec] if spec else []
    done = repro("query", TOTALS, *study, "--format", "json", "--artifacts", FROZEN / "runs")
    expected = {"energy": 22, "embeddings": 4, "loss": pytest.approx(8.2851488), "accuracy": [80]}
    assert json.loads(done.stdout) == [expected]


def test_once_its_table_is_declared_its_finished_cell_is_judged(tmp_path):
    frozen = shutil.copytree(FROZEN, tmp_path / "frozen")
    study = frozen / "study.yaml"
    sql, columns = (
        "sql: SELECT seed, parameters, accuracy FROM results",
        "columns: {parameters: parameters, accuracy: accuracy}",
    )
    study.write_text(study.read_text().replace(sql, columns))
    checks = load(study, artifacts=frozen / "runs").verify()
    assert [check.verdict for check in checks] == ["pass", "not_run", "pass"]
    assert checks[-1].seeds == 1 and "one seed" in checks[-1].reason


def test_a_stored_checkpoint_resumes_to_the_losses_of_an_unbroken_run(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(precision, "native_bf16", lambda device: False)  # as where it was stored
    caplog.set_level("INFO", "repro")
    root = shutil.copytree(FROZEN / "runs", tmp_path / "runs")
    # Format 1 recorded another digest of a plugin. A cell with no plugin needs no such help.
    _, job = jobs_of(FROZEN / "study.yaml", root, FROZEN / "plugin.py")
    (attempt,) = read_attempts(root, job.cell.id)
    attempt.plugin_digest = job.new_attempt().plugin_digest
    attempt.save()
    _, resumed = run_here(FROZEN / "study.yaml", root, FROZEN / "plugin.py")
    assert "after epoch 2" in caplog.text
    assert resumed.folder.name == "20270101T002317Z-9078111d"
    _, unbroken = run_here(FROZEN / "study.yaml", tmp_path / "fresh", FROZEN / "plugin.py")
    losses = [attempt.table("epochs")["loss"].to_pylist() for attempt in (resumed, unbroken)]
    assert len(losses[0]) == 3
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)  # its first epochs ran on another CPU
    assert (resumed.accuracy, resumed.stale_metrics) == (unbroken.accuracy, frozenset())


@pytest.mark.parametrize(
    ("precision_used", "code_version", "stale"),
    [
        ("fp32", "bea2eaeb", False),
        ("bf16", "bea2eaeb", True),
        ("bf16", "0.1.0", True),
        ("bf16", "01c6c73da1-dirty", False),
        ("bf16", "bea2eaeb; 3a7d0e0d", False),
        ("fp32; bf16", "3a7d0e0d; bea2eaeb", True),
    ],
)
def test_a_vci_from_bf16_features_is_stale(tmp_path, precision_used, code_version, stale):
    root = shutil.copytree(FROZEN / "runs", tmp_path / "runs")
    (path,) = root.glob("cells/*/*/attempt.parquet")
    table = pq.read_table(path)
    row = table.to_pylist()[0] | {"precision_used": precision_used, "code_version": code_version}
    row["hardware"] = "A CPU (1 cores)"
    pq.write_table(pa.Table.from_pylist([row], table.schema), path)
    (attempt,) = read_attempts(root, row["cell_id"])
    assert attempt.stale_metrics == ({"vci"} if stale else set())
    assert {name: getattr(attempt, name) for name in row} == row | {"hardware": "A CPU (1 core)"}
