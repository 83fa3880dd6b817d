"""format1/ was written by release 0.1.0. Never write it again: every later release must open it as it is."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import repro

FROZEN = Path(__file__).with_name("format1")
TOTALS = """
SELECT (SELECT count(*) FROM energy) AS energy, (SELECT count(*) FROM embeddings) AS embeddings,
       (SELECT sum(loss) FROM epochs) AS loss, (SELECT list(accuracy) FROM results) AS accuracy
"""


@pytest.mark.parametrize("spec", [[], [FROZEN / "study.yaml"]])
def test_stored_results_open_whole(spec):
    checks = json.loads(repro("verify", *spec, "--json", "--artifacts", FROZEN / "runs").stdout)["checks"]
    assert [check["verdict"] for check in checks] == ["pass", "not_run", "pass"]
    study = ["--study", *spec] if spec else []
    done = repro("query", TOTALS, *study, "--format", "json", "--artifacts", FROZEN / "runs")
    expected = {"energy": 22, "embeddings": 4, "loss": pytest.approx(8.2851488), "accuracy": [80]}
    assert json.loads(done.stdout) == [expected]


def test_a_stored_checkpoint_resumes(tmp_path):
    root = shutil.copytree(FROZEN / "runs", tmp_path / "runs")
    done = repro(
        "run", FROZEN / "study.yaml", "--plugin", FROZEN / "plugin.py", "--device=cpu", "--artifacts", root
    )
    assert done.returncode == 0
    assert "1 of 2 cells to run" in done.stderr and "after epoch 2" in done.stderr
