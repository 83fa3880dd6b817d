"""Cells that are commands, and papers that are audited with no experiment."""

import json
import math

import pytest

import repro
from repro.errors import InputError
from repro.validation import check_study
from repro.verdicts.checks import exit_status
from tests.tables.fabricate import fabricate
from tests.tables.studies import write_study

SCRIPT = """
name: script
experiments:
  main:
    command: [python, train.py, "{backbone}", "{device}", "{seed}"]
    grid: {backbone: [18, 50], device: cpu, seed: [0, 1, 2]}
tables:
  scores:
    columns: {f1: f1, auc: auc, joules: train_joules}
    keys: [backbone, device]
    reference: scores.csv
    tolerance: {f1: {abs: 1}, auc: {abs: 1}}
"""


def verify_script(folder, change, study=SCRIPT):
    def adjust(cell, outcome):
        outcome.metrics = {"f1": 80 + cell.settings["seed"] / 10, "auc": 90.0}
        if (cell.settings["backbone"], cell.settings["seed"]) == (50, 1):
            change(outcome.metrics)

    plan = write_study(folder, study, scores="backbone,device,f1,auc\n18,cpu,80,90\n50,cpu,80,90\n")
    fabricate(folder / "runs", plan, adjust=adjust)
    return repro.load(folder / "study.yaml", artifacts=folder / "runs").verify()


def test_a_scripts_metrics_are_judged_by_its_own_keys(tmp_path):
    checks = verify_script(tmp_path, lambda metrics: None)
    assert exit_status(checks) == 0
    assert (checks[1].key, checks[1].seeds) == ({"backbone": 50, "device": "cpu"}, 3)


@pytest.mark.parametrize(
    ("change", "column", "reason"),
    [
        (lambda metrics: metrics.pop("f1"), "f1", "a cell did not report 'f1'"),
        (lambda metrics: metrics.update(f1=math.nan), "f1", "'f1' is not a number in a cell"),
        (lambda metrics: metrics.update(auc=-math.inf), "auc", "'auc' is not a number in a cell"),
    ],
)
def test_a_missing_or_malformed_metric_is_named_and_spoils_only_its_value(tmp_path, change, column, reason):
    (check,) = (check for check in verify_script(tmp_path, change) if check.verdict != "pass")
    assert (check.verdict, check.key["backbone"], check.column, check.reason) == ("fail", 50, column, reason)


def test_a_metric_that_no_run_reports_is_named(tmp_path):
    checks = verify_script(tmp_path, lambda metrics: None, SCRIPT.replace("f1: f1", "f1: f2"))
    assert checks[0].verdict == "fail" and "did not report 'f2'" in checks[0].reason


PAPER = """
name: paper
tables:
  top1: {keys: [method, dataset, epochs], reference: top1.csv}
  best:
    sql: SELECT dataset, max(accuracy) - min(accuracy) AS lead,
      arg_max(method, accuracy) AS winner FROM top1 GROUP BY ALL
    keys: [dataset]
claims:
  derived: {text: t, sql: "SELECT winner = 'dino' AS holds FROM best WHERE dataset = 'cifar-100'"}
  wins: {text: t, where: {dataset: cifar-100},
    sql: "SELECT arg_max(method, accuracy) = 'dino' AS holds FROM top1"}
  spelt: {text: t, sql: "SELECT max(accuracy) AS value FROM top1 WHERE method = 'DINO' AND epochs = 300",
    claimed: 77.3}
  rounded: {text: t, where: {dataset: CIFAR-100}, sql: SELECT lead AS value FROM best, claimed: 2.2}
  wrong: {text: t, where: {dataset: CIFAR-100}, sql: SELECT lead AS value FROM best, claimed: 2.3}
"""
TOP1 = """| Method | Dataset | Epochs | Accuracy (%) |
|---|---|---|---|
| DINO | CIFAR-100 | 300 | **77.3** ± 0.2 |
| MoCo v3 | CIFAR-100 | 300 | 75.2 |
| MoCo v3 | 101 | 100 | 80.1 |
"""


def test_a_paper_is_audited_with_any_key_values_and_no_experiment(tmp_path):
    assert check_study(write_study(tmp_path, PAPER, top1=TOP1)).unmatched_rows() == []
    paper = repro.load(tmp_path / "study.yaml", artifacts=tmp_path)
    assert [check.verdict for check in paper.audit()] == [*["pass"] * 4, "fail"]
    assert paper.verify() == [] and "only `repro audit` reads it" in paper.unchecked()[0]
    assert paper.query("SELECT max(accuracy) AS best FROM top1").to_pylist() == [{"best": 80.1}]
    first = paper.table("top1").to_pylist()[0]
    assert (first["method"], first["accuracy"], first["accuracy_printed_spread"]) == ("DINO", None, 0.2)


def test_a_table_needs_sql_or_a_reference(tmp_path):
    with pytest.raises(InputError, match="needs an experiment"):
        check_study(write_study(tmp_path, PAPER.replace(", reference: top1.csv", "")))


@pytest.mark.parametrize(
    "table",
    [
        "columns: {f1: f1, spent: train_time}",
        "columns: {f1: f1, spent: seconds}",
        "columns: {f1: f1, spent: timeToTrain}",
        "columns: {f1: f1, spent: SELECT value FROM metrics WHERE metric LIKE 'train%'}",
        "sql: SELECT backbone, f1, train_time AS spent FROM (PIVOT (SELECT backbone, metric, value "
        "FROM results JOIN metrics USING (cell_id)) ON metric IN ('f1', 'train_time') "
        "USING avg(value))",
    ],
)
def test_a_scripts_own_time_follows_the_rules_for_energy_though_all_of_it_is_warm_up(tmp_path, table):
    def adjust(cell, outcome):
        outcome.metrics = {"f1": 80.0, "train_time": 100.0, "seconds": 100.0, "timeToTrain": 100.0}
        outcome.edit_energy = lambda row: row.update(warmup=True, shared=True)

    study = f"{SCRIPT.partition('  scores:')[0]}  t:\n    keys: [backbone]\n    {table}\n"
    fabricate(tmp_path / "runs", write_study(tmp_path, study), adjust=adjust)
    row = repro.load(tmp_path / "study.yaml", artifacts=tmp_path / "runs").table("t").to_pylist()[0]
    assert (row["f1_status"], row["spent"], row["spent_status"]) == ("ok", 100, "not_comparable")


def test_seeds_of_a_script_from_two_environments_are_not_pooled_in_silence(tmp_path):
    def adjust(cell, outcome):
        outcome.metrics = {"f1": 80.0, "auc": 90.0}
        outcome.record["packages"] = json.dumps(
            {"numpy": "1" if cell.settings["seed"] else "2", "scipy": "1"}
        )

    plan = write_study(tmp_path, SCRIPT, scores="backbone,device,f1,auc\n18,cpu,80,90\n")
    fabricate(tmp_path / "runs", plan, adjust=adjust)
    results = repro.load(tmp_path / "study.yaml", artifacts=tmp_path / "runs")
    assert results.verify()[0].reason.endswith("its cells ran with different versions of numpy")
    assert results.table("scores")["joules_status"].to_pylist() == ["not_comparable"] * 2


def test_a_scripts_own_joules_are_not_called_measured_and_a_grid_may_mix_numbers_and_words(tmp_path):
    study = f"{SCRIPT.partition('  scores:')[0]}  t: {{keys: backbone, columns: COLUMNS}}\n"
    study = study.replace("[18, 50]", "[18, auto]").replace("COLUMNS", "{own: kwh, ours: total_joules}")
    fabricate(
        tmp_path,
        write_study(tmp_path, study),
        adjust=lambda c, o: o.metrics.update(kwh=2.0, total_joules=1.0),
    )
    row = repro.load(tmp_path / "study.yaml", artifacts=tmp_path).table("t").to_pylist()[0]
    assert (row["backbone"], row["own"]) == ("18", 2) and row["ours"] > 1000
    assert row["own_basis"].startswith("as the script reported it") and "nvml" in row["ours_basis"]
