"""What is stale, partial, broken or unlike never passes, and no check vanishes."""

import json
import math

import pytest

from repro.results import Results, load
from repro.tables.lineage import trace
from repro.validation import check_study
from repro.verdicts.checks import exit_status
from tests.tables.fabricate import fabricate
from tests.tables.studies import ACCURACY, AS_PRINTED, EXPERIMENTS, MINI, scored_study, write_study

MORE = MINI.replace(
    "claims:\n",
    """  gain:
    sql: SELECT method, accuracy - (SELECT accuracy FROM accuracy WHERE method = 'simclr') AS gain
      FROM accuracy
    keys: [method]
    reference: gain.csv
    tolerance: {gain: {abs: 0.5}}
  cost:
    columns: {joules: train_joules, time: SELECT avg(seconds) FROM epochs, vci: vci}
    keys: [method]
  worst: {sql: "SELECT arg_max(method, vci) AS method FROM cost"}
claims:
  cheaper: {text: t, sql: "SELECT arg_min(method, joules) = 'moco' AS holds FROM cost"}
  quicker: {text: t, sql: "SELECT arg_min(method, time) = 'moco' AS holds FROM cost"}
  low_vci: {text: t, sql: SELECT max(vci) < 0.6 AS holds FROM cost}
  worst_vci: {text: t, sql: SELECT method = 'simclr' AS holds FROM worst}
""",
)
GAIN = "method,gain\nmoco,7.6\n"
OLD_VCI = json.dumps(dict.fromkeys(("accuracy", "best_accuracy", "alignment", "uniformity", "vci"), 1))


def agreeing(cell, outcome):
    AS_PRINTED(cell, outcome)
    outcome.record["packages"] = '{"torch": "2.14"}'
    moco = cell.settings["method"] == "moco"
    outcome.train_seconds, outcome.record["vci"] = (10, 0.4) if moco else (20, 0.5)


def verdicts(checks):
    return {check.claim or f"{check.table} {check.key['method']}": check.verdict for check in checks}


def not_passed(folder, change=None, study=MORE, seeds=(1,), cells=slice(None)):
    """The checks that no longer pass once `change` is made to SimCLR's cells with these seeds."""

    def adjust(cell, outcome):
        agreeing(cell, outcome)
        if change and cell.settings["method"] == "simclr" and cell.settings["seed"] in seeds:
            outcome.record |= change

    plan = write_study(folder, study, gain=GAIN)
    checks = Results(fabricate(folder / "runs", plan, plan.cells[cells], adjust), folder / "runs").verify()
    assert len(checks) == 8
    return {name: verdict for name, verdict in verdicts(checks).items() if verdict != "pass"}


def test_the_study_passes_when_nothing_is_wrong(tmp_path):
    assert not_passed(tmp_path) == {}


def test_sql_that_reads_another_row_waits_for_it(tmp_path):
    waiting = not_passed(tmp_path, cells=slice(1, None))
    assert waiting["gain moco"] == "not_run" and "accuracy moco" not in waiting


def test_a_diverged_cell_matches_its_printed_value_and_wins_nothing(tmp_path):
    found = not_passed(tmp_path, {"status": "diverged", "epochs_done": 1}, seeds=(0, 1))
    names = ["cheaper", "quicker", "low_vci", "worst_vci", "moco_leads"]
    assert found == dict.fromkeys(names, "not_comparable")


def test_a_diverged_cell_that_kept_stepping_keeps_its_energy(tmp_path):
    assert {"cheaper", "quicker"}.isdisjoint(not_passed(tmp_path, {"status": "diverged"}))


def test_nan_neither_ranks_above_a_number_nor_hides_below_one(tmp_path):
    assert not_passed(tmp_path, {"vci": math.nan}, seeds=(0, 1)) == {"low_vci": "fail", "worst_vci": "fail"}


@pytest.mark.parametrize(
    "change",
    [
        {"power_limit_watts": 100.0},
        {"compiled": True},
        {"precision_used": "bf16"},
        {"packages": '{"torch": "2.11"}'},
    ],
)
def test_energy_and_time_under_other_conditions_are_not_compared(tmp_path, change):
    found = not_passed(tmp_path, change, seeds=(0, 1))
    assert found == {"cheaper": "not_comparable", "quicker": "not_comparable"}


def test_a_study_may_compare_precisions_on_purpose(tmp_path):
    study = MORE + "rules: [{when: {method: simclr}, set: {precision: bf16}}]\n"
    assert not_passed(tmp_path, {"precision_used": "bf16"}, study, seeds=(0, 1)) == {}


def test_a_mended_metric_makes_only_its_own_values_stale(tmp_path, caplog):
    found = not_passed(tmp_path, {"metric_revisions": OLD_VCI}, seeds=(0, 1))
    assert found == {"low_vci": "stale", "worst_vci": "stale"}
    stale = load(tmp_path / "study.yaml", artifacts=tmp_path / "runs").query(
        "SELECT vci FROM results WHERE list_contains(stale_metrics, 'vci')"
    )
    assert stale.to_pylist() == [{"vci": 0.5}] * 2 and "'vci'" in caplog.text


def test_a_cell_of_an_earlier_revision_is_stale_and_says_why(tmp_path):
    found = not_passed(tmp_path, {"method_revision": "0"})
    assert set(found.values()) == {"stale"} and len(found) == 7
    results = load(tmp_path / "study.yaml", artifacts=tmp_path / "runs")
    assert results.verify()[0].reason == "1 of 2 cells is stale: its method has been revised"
    assert results.table("accuracy")["accuracy_status"].to_pylist() == ["stale", "ok"]
    assert exit_status(results.verify()) == 3


OPTIONAL = (
    MINI.replace("tables:", "  extra: {set: {method: byol}, optional: true}\ntables:").replace(
        "[main]", "[main, extra]"
    )
    + """  names_it: {text: t, sql: "SELECT bool_or(method = 'byol') AS holds FROM accuracy"}
  about_it: {text: t, where: {method: byol}, sql: SELECT accuracy > 0 AS holds FROM accuracy}
"""
)


def test_an_optional_experiment_leaves_out_only_its_own_checks_and_they_are_named(tmp_path):
    plan = write_study(tmp_path, OPTIONAL, accuracy=ACCURACY + "byol,50\n")
    results = Results(fabricate(tmp_path, plan, plan.select(), AS_PRINTED), tmp_path)
    assert verdicts(results.verify()) == {
        "accuracy simclr": "pass",
        "accuracy moco": "pass",
        "moco_leads": "not_run",
        "names_it": "not_run",
    }
    assert results.unchecked() == [
        "In accuracy, only optional experiments bear on 1 printed value.",
        "The claim about_it is left out, for reading only optional experiments.",
    ]
    assert len(trace(plan).required_cells()) == 4


def test_validate_names_a_printed_row_that_matches_no_cell(tmp_path):
    (sentence,) = check_study(write_study(tmp_path, accuracy=ACCURACY + "byol,80\n")).unmatched_rows()
    assert "the row method=byol of accuracy.csv matches no cell." in sentence


def test_a_value_printed_twice_is_one_piece_of_evidence(tmp_path):
    table = MINI[MINI.index("  accuracy:\n") : MINI.index("claims:")]
    study = MINI.replace(
        "claims:", table.replace("  accuracy:\n", "  again:\n").replace("accuracy.csv", "b.csv") + "claims:"
    )
    plan = write_study(tmp_path, study, b="method,accuracy\nsimclr,62.41\nmoco,71\n")
    checks = Results(fabricate(tmp_path, plan, adjust=AS_PRINTED), tmp_path).verify()
    assert [check.repeats for check in checks] == [False, False, True, False, False]
    assert [check.kind for check in checks] == [*["accuracy"] * 4, "claims"]


def test_an_observation_is_no_contradiction(tmp_path):
    claim = "  other: {text: t, observation: true, sql: SELECT max(accuracy) > 99 AS holds FROM accuracy}\n"
    results = Results(write_study(tmp_path, MINI + claim), tmp_path)
    assert [(check.verdict, check.measured) for check in results.audit()] == [
        ("pass", True),
        ("observation", False),
    ]
    assert exit_status(results.audit()) == 0 and "other" in results.unchecked()[0]


EVALUATED = f"""{EXPERIMENTS}
evaluations:
  probe: {{kind: linear}}
  shape: {{kind: geometry}}
tables:
  scores:
    keys: [method]
    columns: {{knn: accuracy, probe: {{value: accuracy, evaluation: probe}}}}
  cost:
    keys: [method]
    columns:
      own: {{value: joules, evaluation: probe}}
      whole: {{value: joules_with_training, evaluation: probe}}
      labels: {{evaluation: probe}}
claims:
  every_score: {{text: t, sql: SELECT min(probe) > 0 AS holds FROM scores}}
"""


def evaluated(folder, change, seeds=(1,)):
    def adjust(cell, outcome):
        agreeing(cell, outcome)
        if cell.settings["method"] == "moco" and cell.settings["seed"] in seeds:
            change(outcome.evaluations)

    return Results(fabricate(folder, write_study(folder, EVALUATED), adjust=adjust), folder)


def statuses(results, table):
    rows = results.table(table).to_pylist()
    return [
        {name[:-7]: word for name, word in row.items() if name.endswith("_status") and word != "ok"}
        for row in rows
    ]


def test_an_evaluations_cost_is_added_to_its_training(tmp_path):
    results = evaluated(tmp_path, lambda found: found.pop("shape"))
    moco = results.table("cost").to_pylist()[1]
    # 200 W for the evaluation's 10 s, and for the run's 2 + 15 + 10 + 1 + 3 s.
    assert (moco["own"], moco["whole"], moco["labels"]) == (2000, 8200, 100)
    assert statuses(results, "cost") == statuses(results, "scores") == [{}, {}]
    assert results.verify()[0].verdict == "pass"


@pytest.mark.parametrize("seeds", [(1,), (0, 1)])
def test_only_the_values_that_need_a_missing_evaluation_are_not_run(tmp_path, seeds):
    results = evaluated(tmp_path, lambda found: found.pop("probe"), seeds)
    assert statuses(results, "scores") == [{}, {"probe": "not_run"}]
    assert statuses(results, "cost") == [{}, dict.fromkeys(["own", "whole", "labels"], "not_run")]
    (check,) = results.verify()
    assert check.verdict == "not_run" and "'probe' needs the cell trained again" in check.reason


def test_a_revised_evaluation_is_stale(tmp_path):
    results = evaluated(tmp_path, lambda found: vars(found["probe"]).update(revisions='{"linear": 0}'))
    assert statuses(results, "scores") == [{}, {"probe": "stale"}]


@pytest.mark.parametrize(("name", "spoiled"), [("probe", ["own", "whole"]), ("shape", [])])
def test_an_evaluations_energy_obeys_the_rules_for_energy(tmp_path, name, spoiled):
    results = evaluated(tmp_path, lambda found: found[name].energy[0].update(shared=True))
    assert statuses(results, "cost") == [{}, dict.fromkeys(spoiled, "not_comparable")]


@pytest.mark.parametrize(
    ("sql", "holds"),
    [
        ("SELECT method, row_number() OVER (ORDER BY joules) AS x FROM t", "arg_min(method, x) = 'simclr'"),
        ("SELECT method, if(joules > 1e6, 'over', 'within') AS x FROM t", "bool_and(x = 'within')"),
        ("SELECT method, if(joules < 1, 0, accuracy) AS x FROM t", "min(x) > 0"),
        ("SELECT method, avg(if(train_joules > 1e6, 0, 1)) AS x FROM results GROUP BY ALL", "min(x) = 1"),
    ],
)
def test_a_choice_made_by_energy_follows_the_rules_for_energy(tmp_path, sql, holds):
    def shared(cell, outcome):
        joules = 1.0 + (cell.settings["method"] == "moco")
        outcome.edit_energy = lambda row: row.update(shared=True, warmup=False, joules=joules)

    tables = {"t": {"keys": "method", "columns": {"accuracy": None, "joules": "train_joules"}}, "chosen": sql}
    tables["mixed"] = "SELECT method, accuracy, round(ln(joules))::INT AS cost FROM t ORDER BY cost"
    claims = {
        "chosen": f"SELECT {holds} AS holds FROM chosen",
        "mixed": "SELECT min(accuracy) > 0 AS holds FROM mixed",
    }
    results = scored_study(tmp_path, {"simclr": [70], "moco": [80]}, tables, claims, shared)
    assert verdicts(results.verify()) == {"chosen": "not_comparable", "mixed": "pass"}


def test_sql_over_the_views_wins_nothing_against_a_diverged_score_of_an_earlier_table(tmp_path):
    probe = {"value": "balanced_accuracy", "evaluation": "probe"}

    def adjust(cell, outcome):
        if cell.settings["method"] == "simclr":
            outcome.record["status"] = "diverged"
        outcome.evaluations["probe"].metrics[0]["metric"] = "balanced_accuracy"

    tables = {
        "t": {"keys": "method", "columns": {"b": probe}},
        "per": "SELECT method, avg(b) / avg(epochs) AS x FROM t JOIN results USING (method) GROUP BY ALL",
    }
    claims = {"leads": "SELECT arg_max(method, x) = 'moco' AS holds FROM per"}
    evaluations = {"probe": {"kind": "linear"}}
    results = scored_study(
        tmp_path, {"simclr": [10], "moco": [80]}, tables, claims, adjust, evaluations=evaluations
    )
    (check,) = results.verify()
    assert (check.verdict, check.diverged) == ("not_comparable", True)
