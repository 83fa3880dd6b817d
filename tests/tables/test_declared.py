"""Tables that declare their values."""

import math
import re
import statistics

import pytest
from scipy import stats

from repro.errors import InputError
from repro.results import Results
from repro.store.attempts import Attempt, new_folder
from repro.tables.names import is_cost
from tests.tables.studies import APART, CLOSE, MEANS, column, leads, scored_study, verdicts

PROBE = {"probe": {"kind": "linear"}, "shape": {"kind": "geometry"}}


def table(**columns):
    return {"keys": "method", "columns": columns}


def printed(tolerance, **values):
    """The keywords that set a table `t` against printed accuracies."""
    text = "method,accuracy\n" + "".join(f"{method},{value}\n" for method, value in values.items())
    return {"reference": "t.csv", "tolerance": {"accuracy": tolerance}}, {"t": text}


def test_a_value_sees_settings_totals_params_and_only_its_own_cells_rows(tmp_path):
    columns = table(
        accuracy=None,
        scaled="accuracy * factor + epochs",
        kj="epoch_joules / 1000",
        mine="SELECT count(DISTINCT cell_id) FROM epochs",
        last="(SELECT e.accuracy FROM epochs e WHERE epoch = cell.epochs)",
        word="upper(method)",
        truth="accuracy > 70",
    )
    results = scored_study(
        tmp_path,
        APART,
        {"t": columns},
        params={"factor": 2},
        change=lambda c, o: setattr(o, "train_seconds", 10),
    )
    moco, mean = results.table("t").to_pylist()[1], statistics.mean(APART["moco"])
    expected = {
        "accuracy": mean,
        "scaled": 2 * mean + 2,
        "kj": 2,
        "mine": 1,
        "last": mean,
        "word": "MOCO",
        "truth": True,
    }
    assert {name: moco[name] for name in expected} == pytest.approx(expected)
    assert results.tables.get("t").energy == {"kj"}


def test_cells_that_disagree_on_a_word_give_no_value(tmp_path):
    results = scored_study(tmp_path, CLOSE, {"t": table(high="accuracy > 60")})
    assert (column(results, "t", "high"), column(results, "t", "high_status")) == (
        [None, True],
        ["not_comparable", "ok"],
    )


def test_a_column_reads_its_own_experiments_and_is_blank_where_they_have_no_cell(tmp_path):
    results = scored_study(tmp_path, APART, {"t": table(accuracy={"from": "moco"})}, {"leads": leads("t")})
    assert [row.entries["accuracy"].blank for row in results.tables.get("t").rows] == [True, False]
    assert verdicts(results) == {"leads": "not_run"}


def test_an_evaluation_gives_its_own_metrics_and_never_the_cells(tmp_path):
    def lose(cell, outcome):
        if (cell.settings["method"], cell.settings["seed"]) == ("simclr", 1):
            del outcome.evaluations["probe"]

    tables = {
        "wide": table(knn="accuracy", probe={"value": "accuracy", "evaluation": "probe"}),
        "long": {"keys": ["method", "evaluation"], "columns": {"accuracy": None, "joules": None}},
    }
    results = scored_study(tmp_path, APART, tables, change=lose, evaluations=PROBE)
    assert column(results, "wide", "knn") == pytest.approx([58.5, 72.3])
    assert column(results, "wide", "probe") == [None, pytest.approx(77.3)]
    assert column(results, "long", "evaluation") == ["probe", "shape"] * 2
    assert column(results, "long", "accuracy") == [None, None, pytest.approx(77.3), None]
    assert column(results, "long", "joules") == [None, 2000, 2000, 2000]


@pytest.mark.parametrize("value", ["accuracy", "greatest(accuracy, 0)", "if(accuracy > 0, 70, 70)"])
@pytest.mark.parametrize("damage", [math.nan, math.inf, None])
def test_a_number_that_is_none_withholds_its_value_and_no_other(tmp_path, value, damage):
    def change(cell, outcome):
        if (cell.settings["method"], cell.settings["seed"]) == ("simclr", 2):
            outcome.record["accuracy"] = damage

    results = scored_study(tmp_path, APART, {"t": table(a=value, vci=None)}, change=change)
    assert (column(results, "t", "a_status"), column(results, "t", "vci_status")) == (
        ["missing", "ok"],
        ["ok"] * 2,
    )
    assert column(results, "t", "a")[0] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "cells that differ in 'lr'"),
        ({"keys": ["method", "lr"], "columns": {"a": "acuracy"}}, '"accuracy"'),
        ({"keys": ["method", "lr"], "columns": {"a": "max(accuracy)"}}, "no aggregate"),
        ({"keys": ["method", "lr"], "columns": {"a": "(FROM read_csv('x'))"}}, "not allowed"),
        ({"keys": ["method", "lr"], "columns": {"lr": "lr"}}, "the same name"),
        ({"keys": ["method", "rate"]}, "'rate' is not a setting"),
        ({"mean_over": "seed"}, "other than the seed"),
        (
            {"mean_over": "lr", "columns": {"a": {"value": "accuracy", "evaluation": "prob"}}},
            "Did you mean 'probe'",
        ),
        (
            {"mean_over": "lr", "columns": {"a": {"value": "accuracy", "evaluation": "shape"}}},
            "gives this value",
        ),
        ({"mean_over": "lr", "columns": {"a": {"value": "method", "over_seeds": "std"}}}, "needs a number"),
        ({"best_of": {"settings": "lr", "by": "method"}}, "needs a number"),
        ({"sql": "FROM results"}, "a table with `sql` takes none"),
        ({"where": {"method": "moco"}}, "`where` needs `sql`"),
    ],
)
def test_a_faulty_declaration_is_refused_with_its_place(tmp_path, change, message):
    with pytest.raises(InputError, match=rf"(?s)study\.yaml:1.*{re.escape(message)}"):
        scored_study(
            tmp_path,
            APART,
            {"t": MEANS | change},
            grid={"lr": [0.1, 0.2]},
            evaluations=PROBE,
            ran=lambda c: False,
        )


def sweep(folder, change=lambda cell, outcome: None, ran=lambda cell: True, **more):
    """The rate 0.1 is best on validation, 0.01 on test, and 10 diverges on one seed."""

    def adjust(cell, outcome):
        lr, seed = cell.settings["lr"], cell.settings["seed"]
        outcome.record["validation_accuracy"] = {0.01: 60, 0.1: 70, 10: 99}[lr] + seed
        outcome.record["accuracy"] += {0.01: 9, 0.1: 0, 10: 20}[lr]
        if (lr, seed) == (10, 2):
            outcome.record |= {"status": "diverged", "validation_accuracy": math.nan}
        change(cell, outcome)

    tuned = table(lr="lr", accuracy="accuracy") | {
        "best_of": {"settings": "lr", "by": "validation_accuracy"} | more
    }
    tuned |= {"reference": "t.csv", "tolerance": {"accuracy": {"abs": 2}}}
    claims = {"leads": leads("t"), "rate": "SELECT max(lr) = 0.1 AS holds FROM t"}
    references = {"t": "method,lr,accuracy\nsimclr,0.3,58.5\nmoco,0.1,72.3\n"}
    return scored_study(
        folder, APART, {"t": tuned}, claims, adjust, ran, references, grid={"lr": [0.01, 0.1, 10]}
    )


def test_best_of_reports_the_winner_and_a_diverged_rate_only_loses(tmp_path):
    results = sweep(tmp_path)
    assert (column(results, "t", "lr"), column(results, "t", "lr_low")) == ([0.1, 0.1], [None, None])
    assert verdicts(results) == {
        "t simclr": "pass",
        "t moco": "pass",
        "leads": "pass",
        "rate": "not_comparable",
    }
    assert "a choice is not judged" in results.unchecked()[0]


def test_best_of_can_prefer_the_lower(tmp_path):
    assert column(sweep(tmp_path, better="lower"), "t", "lr") == [0.01, 0.01]


def test_best_of_waits_for_its_losers(tmp_path):
    results = sweep(
        tmp_path,
        ran=lambda c: (c.settings["method"], c.settings["lr"], c.settings["seed"]) != ("moco", 0.01, 1),
    )
    assert column(results, "t", "accuracy_status") == ["ok", "not_run"]


def test_best_of_compares_on_the_seeds_that_all_have(tmp_path):
    """On its three seeds SimCLR has the higher mean, and on the two that MoCo has too, the lower."""
    best = {
        "columns": {"method": None, "accuracy": None},
        "best_of": {"settings": "method", "by": "accuracy"},
    }
    results = scored_study(tmp_path, {"simclr": [60, 61, 99], "moco": [62, 63]}, {"t": best})
    assert (column(results, "t", "method"), column(results, "t", "accuracy")) == (["moco"], [62.5])


def test_mean_over_averages_within_each_seed(tmp_path):
    results = scored_study(tmp_path, CLOSE, {"t": {"columns": {"accuracy": None}, "mean_over": "method"}})
    (row,) = results.table("t").to_pylist()
    expected = stats.ttest_1samp(
        list(map(statistics.mean, zip(*CLOSE.values(), strict=True))), 0
    ).confidence_interval()
    assert (row["accuracy_seeds"], row["accuracy_low"], row["accuracy_high"]) == pytest.approx((3, *expected))


def test_a_deviation_has_its_own_interval(tmp_path):
    rules, references = printed({"abs": 0.2}, moco=0.6)
    spread = table(accuracy={"value": "accuracy", "over_seeds": "std"}) | rules
    (check,) = scored_study(
        tmp_path, {"moco": [69.0, 70.0, 71.2]}, {"t": spread}, references=references
    ).verify()
    assert (check.verdict, check.measured) == ("inconclusive", pytest.approx(1.1015, abs=1e-4))
    assert check.interval == pytest.approx((0.5735, 6.923), abs=1e-3)


@pytest.mark.parametrize(
    ("seeds", "value", "claim", "spread", "remark"),
    [
        ([0], "pass", "inconclusive", "inconclusive", "1 of 3 seeds"),
        ([0, 1], "pass", "pass", "pass", "2 of 3 seeds"),
        ([0, 2], "not_run", "not_run", "not_run", "1 of 3 cells is not finished"),
        ([1], "not_run", "not_run", "not_run", "1 of 2 cells is not finished"),
    ],
)
def test_min_seeds_takes_the_first_seeds_and_skips_none(tmp_path, seeds, value, claim, spread, remark):
    rules, references = printed({"abs": 2}, moco=72)
    tables = {
        "t": MEANS | rules | {"min_seeds": 1},
        "s": table(accuracy={"value": "accuracy", "over_seeds": "std"})
        | rules
        | {"min_seeds": 1, "reference": "s.csv"},
    }
    references |= {"s": "method,accuracy\nmoco,0.6\n"}
    results = scored_study(
        tmp_path,
        APART,
        tables,
        {"leads": leads("t")},
        ran=lambda c: c.settings["seed"] in seeds,
        references=references,
    )
    assert verdicts(results) == {"t moco": value, "s moco": spread, "leads": claim}
    assert remark in results.verify()[0].reason
    assert list(map(len, results.lineage.required_cells())) == [1, 1, 2]


@pytest.mark.parametrize("status", ["failed", "running"])
def test_min_seeds_leaves_out_no_seed_that_was_tried(tmp_path, status):
    results = scored_study(
        tmp_path, APART, {"t": MEANS | {"min_seeds": 1}}, ran=lambda c: c.settings["seed"] == 0
    )
    (cell,) = results.plan.select(["method=moco", "seed=1"])
    digests = {name: results.plan.digests[subject] for name, subject in cell.subjects().items()}
    Attempt(new_folder(results.root, cell.id), cell.id, "{}", status=status, **digests).save()
    assert column(Results(results.plan, results.root), "t", "accuracy_status") == ["ok", "not_run"]


def test_a_row_out_of_scope_is_listed_and_decides_nothing(tmp_path):
    rules, references = printed({"abs": 2}, simclr=58, moco=72, byol=99)
    claims = {"best": "SELECT arg_max(method, accuracy) = 'moco' AS holds FROM t"}
    claims |= {"leads": {"sql": leads("t"), "where": {"method": ["simclr", "moco"]}}}
    tables = {"t": MEANS | rules | {"out_of_scope": {"method": "byol"}}}
    results = scored_study(tmp_path, APART, tables, claims, references=references)
    assert verdicts(results) == dict.fromkeys(["t simclr", "t moco", "leads"], "pass")
    assert results.unchecked() == [
        "In t, these rows are out of scope: method=byol.",
        "The claim best is left out, for reading a row that is out of scope.",
    ]
    with pytest.raises(InputError, match="only rows that the study runs"):
        scored_study(
            tmp_path,
            APART,
            {"t": MEANS | rules | {"out_of_scope": {"method": "moco"}}},
            references=references,
        )


@pytest.mark.parametrize(
    "name",
    [
        "train_time",
        "trainTime",
        "energy_kwh",
        "kWh",
        "latency_ms",
        "wall_s",
        "time/epoch",
        "J_per_image",
        "wallclock",
        "power",
    ],
)
def test_a_metric_named_for_energy_or_time_is_a_cost(name):
    assert is_cost(name)


@pytest.mark.parametrize(
    "name", ["f1", "min_loss", "sentiment", "timestep_error", "accuracy/power_drill", "h"]
)
def test_other_metrics_are_not(name):
    assert not is_cost(name)


def test_two_cells_of_one_seed_never_share_a_row(tmp_path):
    rules, experiments = [{"when": {"seed": 0}, "set": {"lr": 0.5}}], {"a": {"set": {"lr": 0.1}}, "b": {}}
    with pytest.raises(InputError, match="two cells with the seed"):
        scored_study(tmp_path, APART, {"t": MEANS}, experiments=experiments, rules=rules)


def test_best_of_drops_no_candidate_for_lacking_the_evaluation(tmp_path):
    experiments = {"a": {"set": {"lr": 0.1}, "evaluations": PROBE}, "b": {"set": {"lr": 0.2}}}
    tuned = MEANS | {"best_of": {"settings": "lr", "by": "accuracy", "evaluation": "probe"}}
    with pytest.raises(InputError, match="needs the evaluation 'probe'"):
        scored_study(tmp_path, APART, {"t": tuned}, experiments=experiments)


def test_the_first_seed_is_that_of_the_tables_own_grid(tmp_path):
    experiments = {"pilot": {"set": {"seed": 2}}, "main": {"grid": {"seed": [0, 1, 2]}}}
    tables = {"t": MEANS | {"from": "main", "min_seeds": 1}}
    results = scored_study(
        tmp_path, APART, tables, ran=lambda cell: cell.settings["seed"] == 2, experiments=experiments
    )
    assert column(results, "t", "accuracy_status") == ["not_run"]


def test_sql_that_fails_on_a_cell_fails_no_paper(tmp_path):
    claims = {"high": "SELECT min(a) > 0 AS holds FROM t"}
    (check,) = scored_study(tmp_path, APART, {"t": table(a="SELECT accuracy FROM epochs")}, claims).verify()
    assert check.verdict == "not_comparable" and "More than one row" in check.reason


def test_a_param_that_is_named_like_a_setting_must_be_told_from_it(tmp_path):
    results = scored_study(
        tmp_path, APART, {"t": table(a="params.epochs + cell.epochs")}, params={"epochs": 10}
    )
    assert column(results, "t", "a") == [12, 12]
    with pytest.raises(InputError, match="Ambiguous"):
        scored_study(tmp_path, APART, {"t": table(a="epochs")}, params={"epochs": 10})
