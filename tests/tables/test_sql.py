"""Tables that have SQL: over the views, and over tables alone."""

import math

import pytest

from repro.errors import InputError
from tests.tables.studies import APART, CLOSE, IN_STEP, MEANS, column, leads, scored_study, verdicts

MEAN = "SELECT method, avg(accuracy) AS accuracy FROM results GROUP BY method"
BY_SEED = {"keys": ["method", "seed"], "columns": {"accuracy": "accuracy"}}


def of_moco(seed, change):
    def adjust(cell, outcome):
        if (cell.settings["method"], cell.settings["seed"]) == ("moco", seed):
            change(outcome)

    return adjust


@pytest.mark.parametrize(
    "sql",
    [
        MEAN.replace("avg(accuracy)", "max(accuracy)"),
        MEAN.replace("avg(accuracy)", "sum(accuracy)"),
        MEAN.replace("avg(accuracy)", "round(avg(accuracy))"),
        MEAN.replace("avg(accuracy)", "stddev(accuracy)"),
        MEAN.replace("GROUP", "WHERE seed = 2 GROUP"),
        MEAN.replace("GROUP", "WHERE seed <> 1 GROUP"),
        f"{MEAN} HAVING count(*) = 3",
        f"{MEAN} HAVING avg(accuracy) > 70",
        f"{MEAN} QUALIFY rank() OVER (ORDER BY avg(accuracy) DESC) = 1",
        "SELECT method, accuracy FROM results",
        "SELECT upper(method) AS method, avg(accuracy) AS accuracy FROM results GROUP BY 1",
    ],
)
def test_a_column_that_is_no_mean_over_seeds_is_not_judged_here_or_further_on(tmp_path, sql):
    tables = {
        "t": sql,
        "later": "FROM t",
        "joined": "SELECT DISTINCT method, t.accuracy FROM t JOIN results USING (method)",
    }
    results = scored_study(tmp_path, APART, tables, {name: leads(name) for name in tables})
    assert verdicts(results) == dict.fromkeys(tables, "not_comparable")


def test_such_a_column_is_shown_with_how_to_declare_it(tmp_path):
    results = scored_study(tmp_path, APART, {"t": MEAN.replace("avg", "max")}, {"t": leads("t")})
    assert column(results, "t", "accuracy") == [59.1, 72.9]
    assert "Declare the column with `value`" in results.verify()[0].reason


def test_a_comparison_paired_by_seed_has_the_noise_of_its_differences(tmp_path):
    scores = {"simclr": [50, 60, 70], "moco": [51, 61.1, 71.2]}
    paired = {
        "sql": "SELECT avg(m.accuracy - s.accuracy) AS gain FROM results m JOIN results s USING (seed) "
        "WHERE m.method = 'moco' AND s.method = 'simclr'"
    }
    claims = {"paired": "SELECT gain > 0 AS holds FROM paired", "apart": leads("t")}
    results = scored_study(tmp_path, scores, {"paired": paired, "t": MEAN}, claims)
    assert verdicts(results) == {"paired": "pass", "apart": "inconclusive"}
    assert column(results, "paired", "gain_low") == pytest.approx([0.8516], abs=1e-4)


def test_a_column_is_computed_from_its_own_experiments_and_needs_them_all(tmp_path):
    overall = {
        "sql": "SELECT avg(accuracy) AS own, avg(accuracy) AS every FROM results",
        "columns": {"own": {"from": "moco"}},
    }
    results = scored_study(
        tmp_path, APART, {"overall": overall, "t": MEAN}, ran=lambda c: c.settings["method"] == "moco"
    )
    assert column(results, "overall", "own") == pytest.approx([72.3])
    assert column(results, "overall", "every_status") == ["not_run"]
    assert column(results, "t", "accuracy_status") == ["not_run"] * 2


def unknown_joule(outcome):
    outcome.edit_energy = lambda row: row.update(joules=None) if row["component"] == "gpu" else None


@pytest.mark.parametrize(
    ("value", "source", "change", "verdict"),
    [
        ("count(*) FILTER (total_joules > 1e9)", "results", unknown_joule, "not_comparable"),
        ("count(*) FILTER (joules > 1e9)", "energy", unknown_joule, "not_comparable"),
        ("count(*) FILTER (vci < 0)", "results", lambda o: o.record.update(vci=math.nan), "not_comparable"),
        (
            "count(*) FILTER (v < 0)",
            "(SELECT COLUMNS('vc.') AS v FROM results)",
            lambda o: o.record.update(vci=None),
            "not_comparable",
        ),
        (
            "count(*) FILTER (value < 0)",
            "metrics WHERE metric = 'vci'",
            lambda o: o.record.update(vci=None),
            "not_comparable",
        ),
        (
            "count(*) FILTER (value < 0)",
            "metrics WHERE metric = 'accuracy'",
            lambda o: o.record.update(vci=None),
            "pass",
        ),
        (
            "count(*) FILTER (value < 0)",
            "metrics WHERE evaluation = 'probe'",
            lambda o: o.evaluations.clear(),
            "not_run",
        ),
        ("count(*) FILTER (labels < 0)", "evaluations", lambda o: o.evaluations.clear(), "not_run"),
    ],
)
def test_sql_cannot_skip_a_gap_in_what_it_names(tmp_path, value, source, change, verdict):
    tables, claims = (
        {"t": {"sql": f"SELECT {value} AS n FROM {source}"}},
        {"none": "SELECT n = 0 AS holds FROM t"},
    )
    results = scored_study(
        tmp_path, APART, tables, claims, of_moco(1, change), evaluations={"probe": {"kind": "linear"}}
    )
    assert verdicts(results) == {"none": verdict}


def test_a_key_is_cast_to_its_columns_type(tmp_path):
    sql = "SELECT epochs::VARCHAR AS epochs, avg(accuracy) AS accuracy FROM results GROUP BY 1"
    results = scored_study(tmp_path, {"moco": [70, 71]}, {"t": {"sql": sql, "keys": "epochs"}})
    assert (column(results, "t", "epochs"), column(results, "t", "accuracy")) == (["2"], [70.5])


def test_a_table_named_like_a_view_is_refused(tmp_path):
    with pytest.raises(InputError, match="rename the table"):
        scored_study(tmp_path, APART, {"Metrics": MEAN})


def test_a_table_of_keys_alone_cannot_be_read(tmp_path):
    tables = {"winner": "SELECT method FROM results ORDER BY accuracy DESC LIMIT 1"}
    with pytest.raises(InputError, match="only keys"):
        scored_study(tmp_path, APART, tables, {"wins": "SELECT method = 'moco' AS holds FROM winner"})


@pytest.mark.parametrize(
    ("scores", "true", "false"),
    [
        (CLOSE, "inconclusive", "inconclusive"),
        (IN_STEP, "inconclusive", "inconclusive"),
        (APART, "pass", "fail"),
    ],
)
def test_a_lead_must_exceed_the_noise_whatever_it_passes_through(tmp_path, scores, true, false):
    tables = {
        "t": MEANS,
        "views": MEAN,
        "seeds": BY_SEED,
        "means": "SELECT method, avg(accuracy) AS accuracy FROM seeds GROUP BY method",
        "gains": "SELECT method, accuracy - (SELECT accuracy FROM t WHERE method = 'simclr') AS accuracy "
        "FROM t",
        "twice": "SELECT method, 2 * accuracy AS accuracy FROM gains",
        "places": "SELECT method, -rank() OVER (ORDER BY accuracy DESC) AS accuracy FROM t",
    }
    claims = {name: leads(name) for name in tables} | {
        f"not {name}": leads(name, "simclr", "moco") for name in tables
    }
    claims |= {"wins": "SELECT best = 'moco' AS holds FROM winner"}
    tables |= {"winner": {"sql": "SELECT arg_max(method, accuracy) AS best FROM t"}}
    found = verdicts(scored_study(tmp_path, scores, tables, claims))
    assert found == {name: false if name.startswith("not ") else true for name in claims}


def test_a_gain_has_the_noise_of_all_its_baselines_seeds(tmp_path):
    scores = {"simclr": [90.0, 90.2, 89.9, 90.1, 70.0], "moco": [88.0, 88.1, 88.0]}
    gains = "SELECT method, accuracy - (SELECT accuracy FROM t WHERE method = 'simclr') AS gain FROM t"
    claims = {"gain": {"sql": "SELECT gain > 0 AS holds FROM gains", "where": {"method": "moco"}}}
    results = scored_study(tmp_path, scores, {"t": MEANS, "gains": gains}, claims)
    base, moco = results.table("gains").to_pylist()
    assert (base["gain"], base["gain_low"], moco["gain_seeds"]) == (0, None, 3)
    assert (moco["gain_low"], moco["gain_high"]) == pytest.approx((-9.1, 13.1), abs=2)
    assert verdicts(results) == {"gain": "inconclusive"}


def test_a_derived_table_needs_every_row_that_its_own_where_keeps(tmp_path):
    tables = {
        "t": MEANS,
        "every": "FROM t",
        "one": {"sql": "FROM t", "keys": "method", "where": {"method": "moco"}},
    }
    claims = {
        n: {"sql": f"SELECT accuracy > 70 AS holds FROM {n}", "where": {"method": "moco"}} for n in tables
    }
    results = scored_study(
        tmp_path, APART, tables, claims, ran=lambda cell: cell.settings["method"] == "moco"
    )
    assert verdicts(results) == {"t": "pass", "every": "not_run", "one": "pass"}
    assert column(results, "one", "method") == ["moco"]


def test_a_row_that_derived_sql_drops_is_named_and_nothing_passes_without_it(tmp_path):
    tables = {"t": MEANS, "low": "FROM t WHERE accuracy < 70"}
    (check,) = scored_study(
        tmp_path, APART, tables, {"best": "SELECT arg_max(method, accuracy) = 'simclr' AS holds FROM low"}
    ).verify()
    assert (check.verdict, check.reason) == ("not_comparable", "the row method=moco of 'low' is missing")


def test_a_nan_that_a_derived_table_makes_ranks_above_nothing(tmp_path):
    tables = {"t": MEANS, "ratio": "SELECT method, (accuracy - 60) / (accuracy - 60) AS r FROM t"}
    claims = {"best": "SELECT arg_max(method, r) = 'moco' AS holds FROM ratio"}
    assert verdicts(scored_study(tmp_path, {"simclr": [70], "moco": [60]}, tables, claims)) == {
        "best": "fail"
    }


def test_only_the_derived_columns_that_energy_changes_follow_its_rules(tmp_path):
    def share(outcome):
        outcome.edit_energy = lambda row: row.update(shared=True)

    tables = {
        "t": {"keys": "method", "columns": {"accuracy": None, "joules": "train_joules"}},
        "both": "SELECT method, accuracy, accuracy / joules AS worth FROM t",
    }
    results = scored_study(tmp_path, APART, tables, change=of_moco(0, share))
    assert column(results, "both", "accuracy_status") == ["ok"] * 2
    assert column(results, "both", "worth_status") == ["not_comparable"] * 2


def test_a_claim_on_a_table_keyed_by_seed_names_one_seed_or_reads_them_all(tmp_path):
    scores = {"simclr": [60, 60.1, 60.2, 59.9], "moco": [59.9, 60, 59.8, 64]}
    claims = {
        "one": {"sql": leads("seeds"), "where": {"seed": 3}},
        "some": {"sql": leads("seeds"), "where": {"seed": [0, 3]}},
        "picked": leads("seeds WHERE seed = 3"),
        "every": leads("seeds"),
    }
    results = scored_study(tmp_path, scores, {"seeds": BY_SEED}, claims)
    assert verdicts(results) == {
        "one": "pass",
        "some": "not_comparable",
        "picked": "inconclusive",
        "every": "inconclusive",
    }
    assert [check.seeds for check in results.verify()] == [1, 2, 4, 4]


def test_a_derived_table_keeps_a_rival_from_an_optional_experiment(tmp_path):
    experiments = {
        "moco": {"set": {"method": "moco"}},
        "simclr": {"set": {"method": "simclr"}, "optional": True},
    }
    tables = {
        "t": MEANS | {"from": list(experiments)},
        "d": "SELECT method, rank() OVER (ORDER BY accuracy DESC) place FROM t",
    }
    claims = {"first": {"sql": "SELECT place = 1 AS holds FROM d", "where": {"method": "moco"}}}
    results = scored_study(tmp_path, {"simclr": [95], "moco": [70]}, tables, claims, experiments=experiments)
    assert verdicts(results) == {"first": "fail"}


def test_a_derived_table_has_the_evaluations_that_it_reads_and_may_name_a_clause_like_a_view(tmp_path):
    keys = {"keys": ["method", "evaluation"]}
    tables = {"t": MEANS | keys, "d": {"sql": "WITH epochs AS (FROM t) FROM epochs"} | keys}
    results = scored_study(
        tmp_path, APART, tables, {"leads": leads("d")}, evaluations={"probe": {"kind": "linear"}}
    )
    assert (column(results, "d", "evaluation"), verdicts(results)) == (["probe"] * 2, {"leads": "pass"})


def test_a_count_of_nothing_over_energy_follows_its_rules(tmp_path):
    tables = {
        "t": {"keys": "method", "columns": {"j": "epoch_joules"}},
        "d": {"sql": "SELECT count(*) FILTER (j > 1e9) AS dear FROM t"},
    }
    share = of_moco(0, lambda outcome: setattr(outcome, "edit_energy", lambda row: row.update(shared=True)))
    results = scored_study(tmp_path, APART, tables, {"none": "SELECT dear = 0 AS holds FROM d"}, share)
    assert verdicts(results) == {"none": "not_comparable"}


def test_a_deviation_over_rows_of_seeds_has_its_noise(tmp_path):
    claims = {
        "steady": {"sql": "SELECT stddev(accuracy) < 3 AS holds FROM seeds", "where": {"method": "simclr"}}
    }
    assert verdicts(scored_study(tmp_path, CLOSE, {"seeds": BY_SEED}, claims)) == {"steady": "inconclusive"}
