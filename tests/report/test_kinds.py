"""What the report shows of evaluations, data, unfinished cells, scripts and papers with no experiments."""

import json

import pytest

from repro.report import page
from repro.report.curves import learning_curves, running_curves
from repro.report.evaluations import evaluations_grid
from repro.report.provenance import trace_back
from repro.report.spending import energy_curves
from repro.results import Results, load_all
from repro.store.attempts import LIVE_EPOCHS, Attempt, new_folder
from repro.store.parquet import EPOCHS, write_rows
from tests.report.pages import read_page
from tests.tables.fabricate import fabricate
from tests.tables.studies import AS_PRINTED, EXPERIMENTS, repro, write_study

SCRIPT = """
name: script
experiments:
  main: {command: [python, train.py, "{depth}", "{seed}"], grid: {depth: [2, 4], seed: [0, 1]}}
tables:
  scores: {sql: "SELECT depth, avg(total_joules) AS joules FROM results GROUP BY ALL", keys: [depth]}
figures:
  cost: {table: scores, kind: bar, x: depth, y: joules}
"""
AUDIT = """
name: paper
tables:
  scores: {reference: accuracy.csv, keys: [method]}
claims:
  leads: {text: SimCLR leads., sql: "SELECT arg_max(method, accuracy) = 'simclr' AS holds FROM scores"}
"""


def blank(chart, stamp):
    return b"<svg/>", b""


@pytest.fixture
def written(tmp_path, monkeypatch):
    """The page of a study, with its figures left blank, since drawing is slow."""
    monkeypatch.setattr("repro.report.pictures.draw", blank)

    def write(plan):
        page.write_report([Results(plan, tmp_path)], tmp_path / "page.html")
        return read_page(tmp_path / "page.html")

    return write


def test_an_evaluation_has_its_score_labels_and_cost(tmp_path):
    def one_is_missing(cell, outcome):
        AS_PRINTED(cell, outcome)
        outcome.train_seconds = 10
        if cell.settings["method"] == "moco" and cell.settings["seed"]:
            outcome.evaluations.clear()
        for evaluation in outcome.evaluations.values():
            evaluation.metrics[0]["value"] = 50 + cell.settings["seed"]

    plan = write_study(tmp_path, EXPERIMENTS + "evaluations: {probe: {kind: linear}}")
    grid = evaluations_grid(Results(fabricate(tmp_path, plan, adjust=one_is_missing), tmp_path))
    # At 200 W, training is 2 s to start, epochs of 15 and 10 s, 1 s of kNN and 3 s of metrics.
    assert [list(map(str, row)) for row in grid.fields] == [
        ["simclr", "probe", "50.50 [44.15, 56.85] n=2", "100", "2000.0 n=1", "8200.0 n=1"],
        ["moco", "probe", "not run", "not run", "not run", "not run"],
    ]
    assert grid.headings[-1] == "with training (J, partly modelled)"


def test_the_data_and_each_set_up_are_described_once(tmp_path, written):
    summary = ["2 classes: cat (5) and <b>dog</b> (7).", "Left out: masks/."]

    def vary(cell, outcome):
        cores, gpu = 1 + cell.settings["seed"], "Old" if cell.settings["method"] == "moco" else "New"
        facts = {"hardware": f"{gpu} GPU, a CPU ({cores} cores)", "code_version": f"commit{cores}"}
        outcome.record |= facts | {"data_summary": summary}

    plan = fabricate(tmp_path, write_study(tmp_path), adjust=vary)
    new, old = trace_back(Results(plan, tmp_path)).machines
    assert (new.cells, new.facts["Hardware"], old.facts["Hardware"]) == (
        2,
        "New GPU, a CPU",
        "Old GPU, a CPU",
    )
    assert new.facts["Code"] == "commit1 (1 cell) and commit2 (1 cell)"
    assert [written(plan).text.count(sentence) for sentence in summary] == [1, 1]


def test_a_running_cell_s_epochs_are_drawn_and_decide_nothing(tmp_path, written):
    plan = write_study(tmp_path)
    plan = fabricate(tmp_path, plan, plan.cells[1:], AS_PRINTED)
    cell = plan.cells[0]
    digests = {name: plan.digests[subject] for name, subject in cell.subjects().items()}
    attempt = Attempt(new_folder(tmp_path, cell.id), cell.id, json.dumps(cell.settings), **digests)
    attempt.save()
    write_rows(attempt.folder / LIVE_EPOCHS, [{"cell_id": cell.id, "epoch": 1, "loss": 6.5}], EPOCHS)
    (chart,) = running_curves(Results(plan, tmp_path))
    assert [(trace.x, trace.y) for panel in chart.panels for trace in panel.traces] == [([1], [6.5])]
    text = written(plan).text
    assert f"{cell.id} has done 1 epoch." in text
    assert "1 passed and 2 have not been run" in text


def test_it_says_when_only_a_snapshot_was_read_and_names_no_folder(tmp_path, written):
    (folder := tmp_path / "my secret").mkdir()
    fabricate(tmp_path, write_study(folder))
    (folder / "study.yaml").unlink()
    (results,) = load_all(artifacts=tmp_path)
    text = written(results.plan).text
    assert "from its snapshot" in text and "study.yaml is not where it was" in text
    assert "secret" not in text


def test_a_script_s_cells_have_curves_from_what_it_reported(tmp_path, written):
    def by_depth(cell, outcome):
        outcome.record["accuracy"] = 80.0 + cell.settings["depth"]

    plan = fabricate(tmp_path, write_study(tmp_path, SCRIPT), adjust=by_depth)
    (curves,) = learning_curves(results := Results(plan, tmp_path))
    assert [label for label, _ in curves.legend] == ["depth 2", "depth 4"]
    assert [trace.y for trace in curves.panels[1].traces] == [[82], [84]]
    (spending,) = energy_curves(results)
    assert [trace.y for trace in spending.panels[0].traces] == [[82], [84]]
    assert len(written(plan).drawings) == 3


def test_a_paper_with_no_experiments_gets_its_tables_and_audit(tmp_path, written, capsys):
    shown = written(write_study(tmp_path, AUDIT))
    assert "The one claim is contradicted" in shown.text
    assert ["moco", "70.0"] in shown.rows
    assert "not run" not in shown.text and "Learning curves" not in shown.text
    out = repro(capsys, "tables", tmp_path / "study.yaml").out
    assert ["moco", "70.0"] in map(str.split, out.splitlines())
    (table,) = repro(capsys, "tables", tmp_path / "study.yaml", "--format", "json").json()["tables"]
    assert (table["rows"][1]["accuracy"], table["rows"][1]["accuracy_printed"]) == (None, 70)
    assert "repro audit" in repro(capsys, "verify", tmp_path / "study.yaml").out
