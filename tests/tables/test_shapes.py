"""No shape of SQL hides a chosen seed, a NaN, a missing cell or the seeds' noise."""

import json
import math

import pyarrow.parquet as pq
import pytest

from repro.errors import InputError
from repro.results import Results
from repro.store.parquet import SCHEMAS, write_rows
from tests.tables.fabricate import fabricate
from tests.tables.studies import write_study

CLOSE = {"simclr": [58.4, 63.8, 61.1], "moco": [64.2, 60.6, 62.4]}
IN_STEP = {"simclr": [58.4, 63.8, 61.1], "moco": [59.4, 63.9, 64.2]}
APART = {"simclr": [58.4, 59.1, 58.0], "moco": [72.4, 71.6, 72.9]}
MEAN = "SELECT method, avg(accuracy) AS accuracy FROM results GROUP BY method"
WINNER = f"{MEAN} QUALIFY rank() OVER (ORDER BY avg(accuracy) DESC) = 1"


def leads(table, first="moco", second="simclr"):
    return (
        f"SELECT avg(accuracy) FILTER (method = '{first}') > avg(accuracy) FILTER (method = '{second}') "
        f"AS holds FROM {table}"
    )


def study(folder, scores, tables, claims, ran=lambda settings: True):
    """A table given as text has the key `method`. MoCo has the higher learning rate."""

    def adjust(cell, outcome):
        outcome.record["accuracy"] = scores[cell.settings["method"]][cell.settings["seed"]]

    text = {
        "name": "shapes",
        "defaults": {"dataset": "digits", "epochs": 2, "lr": 0.1, "eval_every": 1},
        "rules": [{"when": {"method": "moco"}, "set": {"lr": 0.2}}],
        "experiments": {"main": {"grid": {"method": list(scores), "seed": [0, 1, 2]}}},
        "tables": {n: {"sql": t, "keys": "method"} if isinstance(t, str) else t for n, t in tables.items()},
        "claims": {n: {"text": n} | ({"sql": c} if isinstance(c, str) else c) for n, c in claims.items()},
    }
    plan = write_study(folder, json.dumps(text))
    cells = [cell for cell in plan.cells if ran(cell.settings)]
    return Results(fabricate(folder / "runs", plan, cells, adjust), folder / "runs")


def verdicts(results):
    return {check.claim: check.verdict for check in results.verify()}


def test_one_chosen_seed_stands_for_no_mean_wherever_it_is_chosen(tmp_path):
    tables = {
        "chosen": f"SELECT method, accuracy, (SELECT avg(accuracy) FROM ({MEAN}) m) AS mean "
        "FROM results WHERE seed = 0",
        "later": "SELECT method, accuracy FROM chosen",
        "last": "FROM later",
        "seeds": {"sql": "SELECT method, seed, accuracy FROM results", "keys": ["method", "seed"]},
    }
    claims = {
        "later": leads("later"),
        "last": leads("last"),
        "in_sql": leads("seeds WHERE seed = 0"),
        "in_where": {"sql": leads("seeds"), "where": {"seed": [0, 2]}},
        "all_seeds": leads("seeds"),
        "about_one_run": {"sql": leads("seeds"), "where": {"seed": 2}},
    }
    expected = dict.fromkeys(claims, "not_comparable") | {"all_seeds": "pass", "about_one_run": "pass"}
    assert verdicts(study(tmp_path, APART, tables, claims)) == expected


@pytest.mark.parametrize(
    "choice",
    [
        "WHERE seed = 0",
        "WHERE seed <> 1",
        "WHERE seed = (SELECT arg_max(seed, accuracy) FROM results)",
        "QUALIFY row_number() OVER (PARTITION BY method ORDER BY accuracy DESC) = 1",
        "ORDER BY seed LIMIT 2",
    ],
)
def test_a_table_with_a_row_for_each_seed_cannot_choose_among_them(tmp_path, choice):
    tables = {
        "seeds": {"sql": f"SELECT method, seed, accuracy FROM results {choice}", "keys": ["method", "seed"]},
        "means": "SELECT method, avg(accuracy) AS accuracy FROM seeds GROUP BY method",
    }
    found = verdicts(study(tmp_path, APART, tables, {name: leads(name) for name in tables}))
    assert found == dict.fromkeys(tables, "not_comparable")


@pytest.mark.parametrize(
    ("scores", "true", "false"),
    [
        (CLOSE, "inconclusive", "inconclusive"),
        (IN_STEP, "inconclusive", "inconclusive"),
        (APART, "pass", "fail"),
    ],
)
def test_a_chosen_number_or_a_spread_meets_the_noise(tmp_path, scores, true, false):
    tables = {
        "places": "SELECT method, rank() OVER (ORDER BY avg(accuracy) DESC) AS place FROM results GROUP BY 1",
        "rate": {
            "sql": "SELECT arg_max(lr, a) AS best FROM (SELECT lr, avg(accuracy) a FROM results GROUP BY 1)"
        },
        "bound": "SELECT method, avg(accuracy) - stddev(accuracy) / 9 AS accuracy FROM results GROUP BY 1",
    }
    holding = {
        "not_last": "SELECT place <> 2 AS holds FROM places WHERE method = 'moco'",
        "high_rate": "SELECT best = 0.2 AS holds FROM rate",
        "bound": leads("bound"),
    }
    failing = {
        "first": "SELECT place = 1 AS holds FROM places WHERE method = 'simclr'",
        "low_rate": "SELECT best = 0.1 AS holds FROM rate",
    }
    expected = dict.fromkeys(holding, true) | dict.fromkeys(failing, false)
    assert verdicts(study(tmp_path, scores, tables, holding | failing)) == expected


def test_a_value_that_needs_every_seed_decides_no_claim(tmp_path):
    tables = {"whole": f"{MEAN} HAVING count(*) = 3", "later": "FROM whole"}
    found = verdicts(study(tmp_path, CLOSE, tables, {name: leads(name) for name in tables}))
    assert found == {"whole": "inconclusive", "later": "inconclusive"}


@pytest.mark.parametrize(
    ("scores", "methods", "verdict"),
    [
        (APART, ("simclr", "moco"), "pass"),
        (IN_STEP, ("simclr", "moco"), "inconclusive"),
        (APART, ("moco",), "not_run"),
    ],
)
def test_a_table_of_winners_needs_the_losers_and_a_clear_lead(tmp_path, scores, methods, verdict):
    size = "SELECT method, max(parameters) AS size FROM results WHERE method IN (SELECT method FROM winner)"
    tables = {"winner": WINNER, "size": f"{size} GROUP BY 1"}
    claims = {
        "wins": "SELECT method = 'moco' AS holds FROM winner",
        "stays": {"sql": "SELECT count(*) = 1 AS holds FROM size", "where": {"method": "moco"}},
        "goes": {"sql": "SELECT count(*) = 0 AS holds FROM size", "where": {"method": "simclr"}},
    }
    results = study(tmp_path, scores, tables, claims, lambda settings: settings["method"] in methods)
    assert verdicts(results) == dict.fromkeys(claims, verdict)


def test_a_winner_that_is_only_a_key_is_refused(tmp_path):
    tables = {"winner": "SELECT method FROM results ORDER BY accuracy DESC LIMIT 1"}
    with pytest.raises(InputError, match="also give the value that it chooses by"):
        study(tmp_path, APART, tables, {"wins": "SELECT method = 'moco' AS holds FROM winner"})


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT v.method, avg(accuracy) AS accuracy FROM (VALUES ('moco', 'simclr')) v(method, base) "
        "JOIN results r ON r.method = base GROUP BY 1",
        "SELECT DISTINCT method, (SELECT avg(accuracy) FROM results WHERE method = method) AS accuracy "
        "FROM results",
    ],
)
def test_a_row_that_is_named_apart_from_its_cells_needs_them_all(tmp_path, sql):
    claims = {"good": {"sql": "SELECT accuracy > 0 AS holds FROM t", "where": {"method": "moco"}}}
    results = study(tmp_path, APART, {"t": sql}, claims, lambda s: s["method"] == "moco" or s["seed"] == 0)
    assert verdicts(results) == {"good": "not_run"}


def test_a_nan_that_an_earlier_table_made_ranks_above_nothing(tmp_path):
    tables = {
        "ratio": "SELECT method, avg((accuracy - 60) / (accuracy - 60)) AS r FROM results GROUP BY 1",
        "best": {
            "sql": "SELECT arg_max(method, r) AS best, max(r) FILTER (method = 'simclr') AS own FROM ratio"
        },
    }
    claims = {"best": "SELECT best = 'moco' AS holds FROM best", "own": "SELECT own = 1 AS holds FROM best"}
    results = study(tmp_path, {"simclr": [70] * 3, "moco": [60] * 3}, tables, claims)
    assert verdicts(results) == {"best": "fail", "own": "pass"}


def test_an_epochs_nan_ranks_above_nothing(tmp_path):
    best = "SELECT arg_max(method, e.accuracy) AS best FROM results JOIN epochs e USING (cell_id)"
    claims = {"best": "SELECT best = 'simclr' AS holds FROM best"}
    results = study(tmp_path, APART, {"best": {"sql": best}}, claims)
    for path in tmp_path.glob("runs/cells/*simclr*/*/epochs.parquet"):
        first, last = pq.read_table(path).to_pylist()
        write_rows(path, [first | {"accuracy": math.nan}, last], SCHEMAS["epochs"])
    (check,) = results.verify()
    assert (check.verdict, check.reason) == ("fail", "'accuracy' is not a number in a cell behind it")
