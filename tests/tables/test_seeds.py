"""Intervals over seeds, and verdicts that meet their noise."""

import numpy as np
import pytest
from scipy import stats

from repro.tables.seeds import differ, draws_of, noise_of_mean
from repro.verdicts.checks import exit_status
from repro.verdicts.comparisons import rank_correlation
from tests.tables.studies import APART, CLOSE, MEANS, leads, scored_study, verdicts


def against(folder, scores, tolerance, printed, claims=None):
    table = MEANS | {"reference": "t.csv", "tolerance": {"accuracy": tolerance}}
    return scored_study(
        folder, scores, {"t": table}, claims, references={"t": f"method,accuracy\n{printed}\n"}
    )


def test_a_mean_gets_students_interval(tmp_path):
    row = scored_study(tmp_path, CLOSE, {"t": MEANS}).table("t").to_pylist()[0]
    expected = stats.ttest_1samp(CLOSE["simclr"], 0).confidence_interval()
    assert (row["accuracy_seeds"], row["accuracy_low"], row["accuracy_high"]) == pytest.approx((3, *expected))


@pytest.mark.parametrize(("printed", "verdict"), [(63.0, "pass"), (69.7, "inconclusive"), (69.9, "fail")])
def test_a_miss_is_inconclusive_while_its_interval_reaches_the_tolerance(tmp_path, printed, verdict):
    (check,) = against(tmp_path, CLOSE, {"abs": 2}, f"simclr,{printed}").verify()
    assert (check.verdict, check.seeds, check.interval[1]) == (verdict, 3, pytest.approx(67.807, abs=1e-3))
    assert exit_status([check]) == {"pass": 0, "inconclusive": 3, "fail": 1}[verdict]


@pytest.mark.parametrize(("printed", "verdict"), [(70, "inconclusive"), (100, "inconclusive"), (140, "fail")])
def test_a_value_whose_standard_error_exceeds_its_tolerance_cannot_pass(tmp_path, printed, verdict):
    assert verdicts(against(tmp_path, {"moco": [45, 95, 71]}, {"abs": 2}, f"moco,{printed}")) == {
        "t moco": verdict
    }


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [(APART, "pass"), ({"simclr": [48.5, 58.5, 68.5], "moco": APART["moco"]}, "inconclusive")],
)
def test_nor_can_such_a_ratio(tmp_path, scores, verdict):
    results = against(
        tmp_path, scores, {"ratio_to": {"method": "simclr"}, "rel": 0.05}, "simclr,58.5\nmoco,72.3"
    )
    assert verdicts(results) == {"t moco": verdict}


def test_ratios_and_ranks_have_intervals_too(tmp_path):
    tolerance = {"ratio_to": {"method": "simclr"}, "rel": 0.02, "rank": 0.8}
    ratio, rank = against(tmp_path, CLOSE, tolerance, "simclr,62\nmoco,60").verify()
    assert (ratio.verdict, rank.verdict) == ("inconclusive", "inconclusive")
    assert ratio.interval[0] < 60 / 62 < ratio.measured < ratio.interval[1]


@pytest.mark.parametrize(
    ("seeds", "remark"), [(1, "one seed"), (5, "the seeds give one and the same number")]
)
def test_one_seed_and_seeds_that_change_nothing_are_judged_as_one_and_say_so(tmp_path, seeds, remark):
    scores = {"simclr": [80.137] * seeds, "moco": [80.147] * seeds}
    checks = against(tmp_path, scores, {"abs": 2}, "simclr,70\nmoco,80", {"leads": leads("t")}).verify()
    assert [check.verdict for check in checks] == ["fail", "pass", "pass"]
    assert all(check.seeds == 1 and not check.interval and remark in check.reason for check in checks)


@pytest.mark.parametrize(("scores", "verdict"), [(CLOSE, "inconclusive"), (APART, "pass")])
def test_sql_that_cannot_be_run_on_all_draws_at_once_is_run_on_each(tmp_path, monkeypatch, scores, verdict):
    monkeypatch.setattr("repro.tables.inputs.MAX_ROWS", 100)
    claims = {"leads": leads("t POSITIONAL JOIN range(2)")}
    assert verdicts(scored_study(tmp_path, scores, {"t": MEANS}, claims)) == {"leads": verdict}


def measured(values, cells):
    return float(np.mean(values)), noise_of_mean(list(values), cells)


def passes(first, second, cells=(["first"], ["second"])):
    """Whether "the first beats the second" passes, by the draws that a claim's SQL is given."""
    one, other = draws_of([measured(first, cells[0]), measured(second, cells[1])])
    return np.mean(one > other) >= 0.95


@pytest.mark.parametrize(
    ("seeds", "spread", "lead", "least", "most"),
    [
        ((3, 3), 1, 0, 0, 0.07),
        ((5, 5), 1, 0, 0, 0.07),
        ((3, 5), 1, 0, 0, 0.07),
        ((3, 10), 5, 0, 0, 0.07),
        ((10, 3), 5, 0, 0, 0.07),
        ((5, 5), 1, 3, 0.85, 1),
        ((3, 5), 1, 3, 0.7, 1),
    ],
)
def test_by_simulation_noise_seldom_passes_and_a_real_lead_does(seeds, spread, lead, least, most):
    chance = np.random.default_rng(seeds)
    studies = zip(
        spread * chance.standard_normal((1000, seeds[0])),
        chance.standard_normal((1000, seeds[1])),
        strict=True,
    )
    assert least <= np.mean([passes(first + lead, second) for first, second in studies]) <= most


@pytest.mark.parametrize(("lead", "least", "most"), [(0, 0, 0.07), (3, 0.7, 1)])
def test_verify_has_those_error_rates_through_a_derived_table_with_unequal_seeds(tmp_path, lead, least, most):
    """One study holds 100 comparisons, each of a method with three seeds and a baseline with five."""
    trials, chance = 100, np.random.default_rng(lead)
    scores = {"moco": chance.normal(60 + lead, 1, (trials, 3)), "simclr": chance.normal(60, 1, (trials, 5))}
    # A file for each cell would take a minute, so the cells' numbers come from a list in the value.
    columns = {
        f"trial{n}": f"if(method = 'moco', {scores['moco'][n].tolist()}, "
        f"{scores['simclr'][n].tolist()})[seed + 1]"
        for n in range(trials)
    }
    gains = ", ".join(f"m.{name} - s.{name} AS {name}" for name in columns)
    tables = {
        "t": {"keys": "method", "columns": columns},
        "gains": {"sql": f"SELECT {gains} FROM t m, t s WHERE m.method = 'moco' AND s.method = 'simclr'"},
    }
    claims = {f"trial{n}": f"SELECT trial{n} > 0 AS holds FROM gains" for n in range(10)}
    results = scored_study(tmp_path, {"moco": [0] * 3, "simclr": [0] * 5}, tables, claims)
    (row,) = results.tables.get("gains").rows
    passed = [np.mean(entry.noise.draws() > 0) >= 0.95 for entry in row.entries.values()]
    assert least <= np.mean(passed) <= most
    assert [verdict == "pass" for verdict in verdicts(results).values()] == passed[:10]
    cells = [results.tables.get("t").by_key[method,].entries["trial0"].cells for method in scores]
    assert passed == [passes(one, other, cells) for one, other in zip(*scores.values(), strict=True)]


def test_advice_tells_two_means_apart_as_a_claim_does():
    assert differ(measured(APART["moco"], "a"), measured(APART["simclr"], "b"))
    assert not differ(measured(CLOSE["moco"], "a"), measured(CLOSE["simclr"], "b"))


def test_rank_correlation_is_scipys():
    values = np.random.default_rng(0).integers(0, 5, (9, 20))
    expected = [stats.spearmanr(column, values[:, 0]).statistic for column in values.T]
    assert rank_correlation(values, values[:, 0]) == pytest.approx(expected)
