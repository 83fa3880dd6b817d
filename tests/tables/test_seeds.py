"""Intervals over seeds, and verdicts that meet their noise."""

import numpy as np
import pytest
from scipy import stats

from repro.results import Results
from repro.tables.comparability import Comparability
from repro.tables.compute import Entry, Sample
from repro.verdicts.checks import exit_status, rank_correlation
from repro.verdicts.seeds import differ, draw, mean_interval
from tests.tables.fabricate import fabricate
from tests.tables.studies import MINI, write_study

THREE_SEEDS = MINI.replace("seed: [0, 1]", "seed: [0, 1, 2]")
CLOSE = {"simclr": [58.4, 63.8, 61.1], "moco": [62.4, 60.6, 64.2]}  # 61.1 ± 2.7 and 62.4 ± 1.8
# MoCo is ahead on each seed, as one of two equal methods is in an eighth of studies.
IN_STEP = {"simclr": [58.4, 63.8, 61.1], "moco": [59.4, 63.9, 64.2]}
APART = {"simclr": [58.4, 59.1, 58.0], "moco": [72.4, 71.6, 72.9]}
# The same claim, over tables of several shapes.
SHAPES = """
  by_seed: {sql: "SELECT method, seed, accuracy FROM results", keys: [method, seed]}
  repeated: {sql: "SELECT method, accuracy FROM results", keys: [method]}
  keyless: {sql: "SELECT method, avg(accuracy) AS accuracy FROM results GROUP BY method"}
  derived: {sql: "SELECT method, avg(accuracy) AS accuracy FROM by_seed GROUP BY method", keys: [method]}
  long:
    sql: SELECT method, avg(value) AS accuracy FROM results JOIN metrics USING (cell_id)
      WHERE metric = 'accuracy' GROUP BY ALL
    keys: [method]
  lead: {sql: "SELECT sum(if(method = 'moco', accuracy, -accuracy)) / 3 AS points FROM results"}
  winner: {sql: "SELECT arg_max(method, accuracy) AS best FROM accuracy"}
  places: {sql: "SELECT method, rank() OVER (ORDER BY avg(accuracy) DESC) AS place FROM results GROUP BY 1",
    keys: [method]}
claims:
  first: {text: t, where: {method: moco}, sql: SELECT place = 1 AS holds FROM places}
  gains: {text: t, sql: SELECT points > 0 AS holds FROM lead}
  wins: {text: t, sql: SELECT best = 'moco' AS holds FROM winner}
  count: {text: t, sql: "SELECT count(*) AS value FROM accuracy a, accuracy b
    WHERE a.accuracy > b.accuracy AND a.method = 'moco'", claimed: 1}
""" + "".join(
    f"  {table}: {{text: t, sql: \"SELECT avg(accuracy) FILTER (method = 'moco') > "
    f"avg(accuracy) FILTER (method = 'simclr') AS holds FROM {table}\"}}\n"
    for table in ("by_seed", "repeated", "keyless", "derived", "long")
)


def results(folder, scores, study=THREE_SEEDS, **references):
    def adjust(cell, outcome):
        outcome.record["accuracy"] = scores[cell.settings["method"]][cell.settings["seed"]]

    plan = fabricate(folder / "runs", write_study(folder, study, **references), adjust=adjust)
    return Results(plan, folder / "runs")


def test_a_mean_gets_students_interval_and_a_sum_its_multiple(tmp_path):
    columns = "AS accuracy, sum(accuracy) AS total, stddev_pop(accuracy) AS sd, max(parameters) AS size"
    found = results(tmp_path, CLOSE, THREE_SEEDS.replace("AS accuracy", columns))
    row = found.table("accuracy").to_pylist()[0]
    expected = stats.ttest_1samp(CLOSE["simclr"], 0).confidence_interval()
    assert (row["accuracy_seeds"], row["accuracy_low"], row["accuracy_high"]) == pytest.approx((3, *expected))
    assert (row["total_low"], row["total_high"]) == pytest.approx([3 * end for end in expected])
    assert (row["sd_low"], row["size_low"]) == (None, row["size"])
    assert mean_interval(CLOSE["simclr"]) == pytest.approx(expected)


@pytest.mark.parametrize(("printed", "verdict"), [(63.0, "pass"), (69.7, "inconclusive"), (69.9, "fail")])
def test_a_miss_is_inconclusive_while_its_interval_reaches_the_tolerance(tmp_path, printed, verdict):
    check = results(tmp_path, CLOSE, accuracy=f"method,accuracy\nsimclr,{printed}\n").verify()[0]
    assert (check.verdict, check.seeds, check.interval[1]) == (verdict, 3, pytest.approx(67.807, abs=1e-3))
    assert exit_status([check]) == {"pass": 0, "inconclusive": 3, "fail": 1}[verdict]


@pytest.mark.parametrize(
    ("scores", "verdict"), [(CLOSE, "inconclusive"), (IN_STEP, "inconclusive"), (APART, "pass")]
)
def test_a_lead_must_exceed_the_noise_whatever_the_shape_of_its_table(tmp_path, scores, verdict):
    checks = results(tmp_path, scores, THREE_SEEDS.replace("\nclaims:\n", SHAPES)).verify()
    claims = {check.claim: check.verdict for check in checks if check.claim}
    assert claims == dict.fromkeys(claims, verdict) and len(claims) == 10


@pytest.mark.parametrize(("scores", "verdict"), [(CLOSE, "inconclusive"), (APART, "fail")])
def test_a_claim_must_also_fail_by_more_than_the_noise(tmp_path, scores, verdict):
    assert (
        results(tmp_path, scores, THREE_SEEDS.replace("'moco'", "'simclr'")).verify()[-1].verdict == verdict
    )


@pytest.mark.parametrize(("scores", "verdict"), [(CLOSE, "inconclusive"), (APART, "pass")])
def test_sql_that_cannot_be_run_on_all_draws_at_once_is_run_on_each(tmp_path, monkeypatch, scores, verdict):
    monkeypatch.setattr("repro.verdicts.claims.DRAWS", 50)
    study = THREE_SEEDS.replace("holds FROM accuracy", "holds FROM accuracy POSITIONAL JOIN range(2)")
    assert results(tmp_path, scores, study).verify()[-1].verdict == verdict


def test_ratios_and_ranks_have_intervals_too(tmp_path):
    study = THREE_SEEDS.replace("{abs: 2.0}", "{ratio_to: {method: simclr}, rel: 0.02, rank: 0.8}")
    ratio, rank, _ = results(
        tmp_path, CLOSE, study, accuracy="method,accuracy\nsimclr,62\nmoco,60\n"
    ).verify()
    assert (ratio.verdict, rank.verdict) == ("inconclusive", "inconclusive")
    assert ratio.interval[0] < 60 / 62 < ratio.measured < ratio.interval[1]


def test_one_seed_is_judged_on_its_value_and_says_so(tmp_path):
    checks = results(tmp_path, CLOSE, MINI.replace("seed: [0, 1]", "seed: [0]")).verify()
    assert [check.verdict for check in checks] == ["fail", "fail", "pass"]
    assert all(check.seeds == 1 and not check.interval and "one seed" in check.reason for check in checks)


def test_sql_that_picks_one_seed_does_not_stand_for_the_mean(tmp_path):
    study = THREE_SEEDS.replace("FROM results", "FROM results WHERE seed = 2")
    check = results(tmp_path, CLOSE, study).verify()[0]
    assert (check.verdict, check.seeds) == ("not_comparable", 1)


def passes(first, second):
    """Whether "the first beats the second" passes, by the draws that `judge` gives to a claim's SQL."""
    samples = [Sample(source, tuple(values)) for source, values in enumerate((first, second))]
    one, other = draw([Entry(np.mean(s.values), Comparability(), sample=s) for s in samples])
    return np.mean(one > other) >= 0.95


@pytest.mark.parametrize(
    ("seeds", "lead", "least", "most"), [(3, 0, 0, 0.07), (5, 0, 0, 0.07), (5, 3, 0.85, 1)]
)
def test_by_simulation_noise_seldom_passes_and_a_real_lead_does(seeds, lead, least, most):
    studies = np.random.default_rng(seeds).standard_normal((1000, 2, seeds))
    assert least <= np.mean([passes(first + lead, second) for first, second in studies]) <= most


def test_the_simulated_rule_is_the_one_that_verify_applies(tmp_path):
    outcomes = []
    for number, (moco, simclr) in enumerate(60 + np.random.default_rng(0).standard_normal((6, 2, 3))):
        (folder := tmp_path / str(number)).mkdir()
        moco += number
        verdict = results(folder, {"moco": moco.tolist(), "simclr": simclr.tolist()}).verify()[-1].verdict
        assert (verdict == "pass") == passes(moco, simclr) == differ(moco, simclr)
        outcomes.append(verdict)
    assert {"pass", "inconclusive"} == set(outcomes)


def test_rank_correlation_is_scipys():
    values = np.random.default_rng(0).integers(0, 5, (9, 20))
    expected = [stats.spearmanr(column, values[:, 0]).statistic for column in values.T]
    assert rank_correlation(values, values[:, 0]) == pytest.approx(expected)
