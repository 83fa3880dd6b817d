"""`repro.load()`, and `repro query` as its caller."""

import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import repro
from repro.errors import InputError
from repro.store.attempts import LIVE_EPOCHS, Attempt, new_folder
from repro.store.parquet import SCHEMAS, write_rows
from tests.tables import studies
from tests.tables.fabricate import fabricate
from tests.tables.studies import AS_PRINTED, write_study


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_ARTIFACTS", str(tmp_path / "runs"))
    plan = write_study(tmp_path)
    fabricate(tmp_path / "runs", plan, plan.cells[1:], AS_PRINTED)
    return tmp_path / "study.yaml"


def test_python_and_the_commands_agree(study, capsys):
    results = repro.load(study)
    (table,) = studies.repro(capsys, "tables", study, "--format", "json").json()["tables"]
    rows = results.table("accuracy").to_pylist()
    assert rows == table["rows"] and rows[1]["accuracy"] == 70
    checks = studies.repro(capsys, "verify", study, "--json").json()["checks"]
    assert [check.verdict for check in results.verify()] == [check["verdict"] for check in checks]


def test_a_query_gives_arrow_and_can_be_written_as_parquet(study, tmp_path, capsys):
    sql = "SELECT method, sum(epochs) AS epochs FROM results GROUP BY ALL ORDER BY ALL"
    table = repro.load().query(sql)
    assert table.to_pydict() == {"method": ["moco", "simclr"], "epochs": [4, 2]}
    assert not studies.repro(capsys, "query", sql, "--out", tmp_path / "a.parquet").status
    assert pq.read_table(tmp_path / "a.parquet").equals(table)
    assert studies.repro(capsys, "query", sql, "--out", tmp_path / "a.csv").status == 2


def test_a_setting_with_parts_can_be_a_key(tmp_path):
    text = studies.MINI.replace("{fraction: 0.2}", "{validation_fraction: 0.1, stop_at: {accuracy: 50}}")
    sql = "SELECT stop_at, count(*) AS n FROM results GROUP BY ALL"
    text = text.replace("claims:", f'  stops: {{sql: "{sql}", keys: [stop_at]}}\nclaims:')
    fabricate(tmp_path, write_study(tmp_path, text))
    assert repro.load(tmp_path / "study.yaml", artifacts=tmp_path).table("stops")["n"].to_pylist() == [4]


def test_overrides_may_be_a_mapping(study):
    assert repro.load(study, overrides={"lr": 1e-5}).plan.overrides == {"lr": 1e-5}


def test_bad_input_is_named(study):
    with pytest.raises(InputError, match="Did you mean 'accuracy'"):
        repro.load(study).table("acuracy")
    with pytest.raises(InputError, match="two results folders"):
        repro.load(study, artifacts="elsewhere", published=True)


def test_progress_has_the_epochs_of_a_running_cell_and_no_other_view_does(study):
    results = repro.load(study)
    cell = results.plan.cells[0]
    digests = {name: results.plan.digests[subject] for name, subject in cell.subjects().items()}
    attempt = Attempt(new_folder(results.root, cell.id), cell.id, "{}", **digests)
    attempt.save()
    write_rows(
        attempt.folder / LIVE_EPOCHS, [{"cell_id": cell.id, "epoch": 1, "loss": 5.0}], SCHEMAS["epochs"]
    )
    assert results.select("SELECT method, status, epoch, loss FROM progress").rows == [
        ("simclr", "running", 1, 5)
    ]
    assert results.select("SELECT count(DISTINCT cell_id) FROM epochs").rows == [(3,)]


def test_importing_the_package_imports_nothing_else():
    code = "import sys, repro; assert not {'duckdb', 'pydantic', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
