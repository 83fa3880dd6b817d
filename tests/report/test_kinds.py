"""What the report shows of evaluations, data, unfinished cells, scripts and papers with no experiments."""

import json

import numpy as np
import pytest

from repro.accuracy import accuracy_metrics
from repro.report import page
from repro.report.curves import running_curves
from repro.report.evaluations import classifiers, evaluations_grid
from repro.report.provenance import trace_back
from repro.report.statement import compute_statement
from repro.results import Results, Studies
from repro.store import logs
from repro.store.attempts import LIVE_EPOCHS, Attempt, metric_rows, new_folder
from repro.store.parquet import EPOCHS, write_rows
from tests.report.pages import energy_curves, learning_curves, read_page
from tests.tables.fabricate import fabricate
from tests.tables.studies import AS_PRINTED, EXPERIMENTS, MINI, repro, write_study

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


def blank(chart):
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
        ["simclr", "probe", "50.50 [44.15, 56.85] n=2", "100", "0.5556 n=1", "2.278 n=1"],
        ["moco", "probe", "not run", "not run", "not run", "not run"],
    ]
    assert grid.headings[-1] == "with training (Wh, partly modelled)"


def test_the_data_and_each_set_up_are_described_once(tmp_path, written):
    summary = ["2 classes: cat (5) and <b>dog</b> (7).", "Left out: masks/."]

    def vary(cell, outcome):
        cores, gpu = 1 + cell.settings["seed"], "Old" if cell.settings["method"] == "moco" else "New"
        facts = {"hardware": f"{gpu} GPU, a CPU ({cores} cores)", "code_version": f"commit{cores}"}
        outcome.record |= facts | {"data_summary": summary}

    plan = fabricate(tmp_path, write_study(tmp_path), adjust=vary)
    new, old = trace_back(Results(plan, tmp_path)).machines
    assert (new.cells, *new.facts["Hardware"], *old.facts["Hardware"]) == (
        2,
        "New GPU, a CPU",
        "Old GPU, a CPU",
    )
    assert new.facts["Code"] == ["commit1 (1 cell)", "commit2 (1 cell)"]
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
    (results,) = Studies(artifacts=tmp_path).load()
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


def test_a_script_is_shown_with_its_own_code_and_a_curve_for_each_metric(tmp_path, written, capsys):
    def theirs(cell, outcome):
        outcome.record |= {"code_version": "ours123", "script_commit": "abc987", "script_edits": ["model.py"]}
        outcome.record |= {"script_command": "python ~/train.py", "packages": '{"jax": "0.4"}'}

    metrics = (
        """metrics: {f1: {pattern: 'F1 (\\S+)'}, wer: {pattern: 'WER (\\S+)'}, top: {pattern: 'Top (.+)'}}"""
    )
    text = SCRIPT.replace("train.py", "/home/ada/train.py").replace("grid:", f"{metrics}, grid:")
    text = text.replace(
        "tables:",
        "tables:\n  tops: {keys: depth, columns: {top: top}, tolerance: {top: {abs: 1}}, reference: top.csv}",
    )
    plan = fabricate(tmp_path, write_study(tmp_path, text, top="depth,top\n2,1\n4,2\n"), adjust=theirs)
    for attempt in Results(plan, tmp_path).attempts.values():
        (attempt.folder / logs.LOG).write_text("F1 0.5\nWER 9\nF1 0.7\nWER 8\nall done; bye\n")
    (curves,) = learning_curves(Results(plan, tmp_path))
    assert {panel.y_label: panel.traces[0].y for panel in curves.panels} == {"F1": [0.5, 0.7], "Wer": [9, 8]}
    shown = written(plan).text
    assert all(fact in shown for fact in ("abc987, with edits to model.py", "python ~/train.py", "jax 0.4"))
    assert not any(text in shown for text in ("ours123", "/home/ada", "inputs:"))
    assert shown.count("all done; bye") == 1
    for command in ("verify", "tables"):
        out = repro(capsys, command, "--artifacts", tmp_path).out
        assert out.count("WER 8") == out.splitlines().count("    all done; bye") == 1
        assert "In 4 cells, top is withheld" in out and "repro run" not in out


def test_a_frozen_network_that_names_one_class_is_called_that(tmp_path, written):
    def always_the_first(cell, outcome):
        found = accuracy_metrics(np.array([0, 0, 0, 1]), np.zeros(4, int), ["a/b", "c"])
        outcome.evaluations["probe"].metrics = metric_rows({("test", k): v for k, v in found.items()})

    text = "name: x\nexperiments: {main: {set: {dataset: digits, method: simclr, epochs: 0}}}\n"
    plan = write_study(tmp_path, text + "evaluations: {probe: {kind: linear}}")
    results = Results(fabricate(tmp_path, plan, adjust=always_the_first), tmp_path)
    grid = evaluations_grid(results)
    assert list(map(str, grid.fields[0][:4])) == ["untrained", "probe", "75.00†", "50.00"]
    (probe,) = classifiers(results)
    assert [list(map(str, row)) for row in probe.confusion.fields] == [
        ["a/b", "3", "0", "100.0"],
        ["c", "1", "0", "0.0"],
    ]
    assert (
        "untrained, seed 0, probe: accuracy 75.00% (balanced 50.00%), which naming"
        in written(results.plan).text
    )


def test_a_repeat_stays_visible_and_all_that_was_spent_is_added_up(tmp_path, written):
    def steady(cell, outcome):
        outcome.train_seconds = 717.6  # half an hour with the warm-up, the start and the scoring
        outcome.record["accuracy"] = 61.25
        outcome.evaluations["probe"].joules = 1e9  # what it would cost alone

    def elsewhere(cell, outcome):
        steady(cell, outcome)
        outcome.record |= {"hardware": "A laptop", "accuracy": 58.75}

    plan = write_study(
        tmp_path, EXPERIMENTS + "grams_co2e_per_kwh: 400\nevaluations: {probe: {kind: linear}}"
    )
    plan = fabricate(tmp_path, plan, adjust=steady)
    fabricate(tmp_path, plan, plan.cells[:1], elsewhere)
    cell = plan.cells[1]
    Attempt(new_folder(tmp_path, cell.id), cell.id, json.dumps(cell.settings), "", "", "", "failed").save()
    statement = compute_statement(Results(plan, tmp_path))
    # Five runs of 1,800 s and five evaluations of 10 s, at 200 W.
    for fact in (
        "5 finished runs and 5 evaluations took 2.51 hours in all, on A laptop and Made-up GPU",
        "0.503 kWh (CPU measured by rapl; GPU measured by nvml_counter; RAM modelled by codecarbon_ram)",
        "201 g of CO2e",
        "2 configurations, with 2 seeds each",
        "include 1 run whose",
        "leave out 1 failed attempt.",
    ):
        assert fact in statement
    shown = written(plan)
    assert statement in shown.text
    assert [row[2:] for row in shown.rows if row[:1] == [plan.cells[0].id]][:2] == [
        ["Made-up GPU, made-up CPU", "finished", "61.25"],
        ["A laptop", "finished, counts", "58.75"],
    ]


def test_published_cells_are_marked_and_are_no_part_of_the_cost(tmp_path):
    (results,) = Studies("fama2025", artifacts=tmp_path, with_published=True).load()
    assert {row[3].text.rpartition(", ")[2] for row in trace_back(results).cells.fields} == {"published"}
    assert compute_statement(results) == ""


def test_a_contradiction_has_its_likely_cause_and_one_count(tmp_path, written, capsys):
    claim = """  wrong: {text: SimCLR leads., audit_only: true, if_missed: The rows were swapped.,
    sql: "SELECT arg_max(method, accuracy) = 'simclr' AS holds FROM accuracy"}"""
    plan = fabricate(tmp_path, write_study(tmp_path, MINI + claim), adjust=AS_PRINTED)
    text = written(plan).text
    audit, verify = (repro(capsys, name, "--artifacts", tmp_path).out for name in ("audit", "verify"))
    assert all("The rows were swapped." in out and "1 is contradicted" in out for out in (text, audit))
    assert all("Not counted: 1 claim that" in out for out in (text, verify))


def test_an_overridden_setting_names_no_home_folder(tmp_path, written):
    text = SCRIPT.replace('"{seed}"]', '"{seed}", "{data}"], set: {data: images}')
    shown = written(fabricate(tmp_path, write_study(tmp_path, text, ["data=/home/ada/images"]))).text
    assert "overridden: data=~/images" in shown and "/home/ada" not in shown
