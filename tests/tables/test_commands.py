import csv
import io
import os
import subprocess
import sys

import pytest

from tests.tables.fabricate import fabricate
from tests.tables.studies import AS_PRINTED, MINI, repro, write_study


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPRO_ARTIFACTS", str(tmp_path / "runs"))
    return tmp_path / "runs"


@pytest.fixture
def partial(tmp_path, runs):
    """All but one of SimCLR's two seeds."""
    plan = write_study(tmp_path)
    return fabricate(runs, plan, plan.cells[1:], AS_PRINTED)


def test_verify_json_keeps_the_contract(capsys, partial):
    done = repro(capsys, "verify", "study.yaml", "--json")
    first, second, claim = done.json()["checks"]
    assert (done.status, first["verdict"], first["measured"], claim["claim"]) == (
        3,
        "not_run",
        None,
        "moco_leads",
    )
    assert second == {
        "study": "mini",
        "table": "accuracy",
        "key": {"method": "moco"},
        "column": "accuracy",
        "reference": 70.0,
        "measured": 70.0,
        "tolerance": {"abs": 2.0},
        "verdict": "pass",
        "reason": "equal; the seeds give one and the same number, so they count as one",
        "seeds": 1,
        "interval": None,
        "kind": "accuracy",
        "repeats": False,
    }
    assert repro(capsys, "verify", "--only", "method=moco").status == 0


def test_a_bare_verify_reads_each_variant_without_its_files(capsys, tmp_path, runs):
    assert repro(capsys, "verify").status == 3
    fabricate(runs, write_study(tmp_path), adjust=AS_PRINTED)
    fabricate(runs, write_study(tmp_path, overrides=["pipeline=reference"]), adjust=AS_PRINTED)
    (tmp_path / "study.yaml").unlink()
    (tmp_path / "accuracy.csv").unlink()
    done = repro(capsys, "verify")
    assert done.status == 0
    assert {"mini", "mini --set pipeline=reference"} <= set(done.out.splitlines())
    assert repro(capsys, "audit", "--all").out.count("moco_leads") == 1
    assert all(
        "snapshot" in study["notices"][0] for study in repro(capsys, "verify", "--json").json()["studies"]
    )


def test_tables_never_show_a_partial_mean(capsys, partial):
    lines = [line.split() for line in repro(capsys, "tables").out.splitlines()]
    assert ["simclr", "not", "run", "62.4"] in lines and ["moco", "70.00", "70.0"] in lines
    assert ["measured", "printed"] in lines
    rows = list(csv.DictReader(io.StringIO(repro(capsys, "tables", "--format", "csv").out)))
    assert [(row["accuracy"], row["accuracy_status"]) for row in rows] == [("", "not_run"), ("70.0", "ok")]
    (table,) = repro(capsys, "tables", "--format", "json", "--only", "method=moco").json()["tables"]
    (row,) = table["rows"]
    released = {"method": "moco", "accuracy": 70, "accuracy_printed": 70, "accuracy_status": "ok"}
    assert (
        row.items() >= (released | {"accuracy_seeds": 1, "accuracy_low": None, "accuracy_high": None}).items()
    )
    assert "| simclr | not run | 62.4 |" in repro(capsys, "tables", "--format", "markdown").out
    assert r"moco & 70.00 & 70.0 \\" in repro(capsys, "tables", "--format", "latex").out
    assert "Did you mean 'accuracy'" in repro(capsys, "tables", "--table", "acuracy").err


def test_query_reads_one_study_or_all_runs(capsys, tmp_path, runs, partial):
    fabricate(runs, write_study(tmp_path, MINI.replace("epochs: 2", "epochs: 3, embeddings: 5")))
    write_study(tmp_path)

    def ask(sql, *options):
        return repro(capsys, "query", sql, "--format", "json", *options).json()

    assert ask("SELECT count(*) AS n FROM results") == [{"n": 7}]
    assert ask("SELECT count(*) AS n FROM embeddings") == [{"n": 20}]
    assert ask("SELECT count(*) AS n FROM epochs", "--study", "study.yaml") == [{"n": 6}]
    assert ask("FROM accuracy", "--study", "study.yaml") == [{"method": "moco", "accuracy": 70}]
    assert ask(
        "SELECT experiments, queue_size FROM results WHERE seed = 1 AND epochs = 2 ORDER BY method"
    ) == [
        {"experiments": ["main"], "queue_size": 4096},
        {"experiments": ["main"], "queue_size": None},
    ]
    assert "total_joules" in repro(capsys, "query", "DESCRIBE results").out
    assert repro(capsys, "query", "FROM 'accuracy.csv'").status == 2


@pytest.mark.parametrize("name", ["attempt", "energy"])
def test_a_damaged_file_is_named(capsys, runs, partial, name):
    path = next(runs.glob(f"cells/*/*/{name}.parquet"))
    path.write_bytes(path.read_bytes()[:-20])
    done = repro(capsys, "query", "SELECT total_joules FROM results")
    assert done.status == 2
    assert f"{path} is damaged" in done.err


def test_quotes_in_a_study_reach_sql_as_data(capsys, tmp_path, runs):
    study = MINI.replace("dataset: cifar10", """dataset: {folder: x, name: "it's \\"mine\\""}""")
    fabricate(runs, write_study(tmp_path, study + 'params: {"a\'\\"b": 1}\n'))
    rows = repro(
        capsys, "query", "SELECT DISTINCT dataset, params.* FROM results, params", "--study", "study.yaml"
    )
    assert 'it\'s "mine"' in rows.out and "a'\"b" in rows.out


def test_analysis_imports_neither_torch_nor_pandas(partial):
    script = """
import sys
from repro.cli.app import app
for arguments in (["verify"], ["tables"], ["audit"], ["query", "SELECT max(total_joules) FROM results"]):
    app(arguments, standalone_mode=False)
assert not {"torch", "pandas"} & set(sys.modules)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, env=environment)
