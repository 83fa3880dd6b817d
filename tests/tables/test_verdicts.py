import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.results import Results
from repro.tables.lineage import trace
from repro.verdicts.checks import exit_status, within
from repro.verdicts.comparisons import rank_correlation
from tests.tables.fabricate import fabricate
from tests.tables.studies import ACCURACY, AS_PRINTED, EXPERIMENTS, MINI, scoring, write_study


def verify(folder, plan, cells=None, adjust=AS_PRINTED, only=()):
    return Results(fabricate(folder / "runs", plan, cells, adjust), folder / "runs").verify(only)


def verdicts(checks):
    return [check.verdict for check in checks]


@pytest.mark.parametrize(
    ("simclr", "verdict", "status"),
    [(62.4, "pass", 0), (64.4, "pass", 0), (60.4, "pass", 0), (64.5, "fail", 1), (math.nan, "fail", 1)],
)
def test_a_value_passes_up_to_its_tolerance(tmp_path, simclr, verdict, status):
    checks = verify(tmp_path, write_study(tmp_path), adjust=scoring(simclr=simclr, moco=70.0))
    assert (checks[0].key, checks[0].reference, checks[0].verdict) == ({"method": "simclr"}, 62.4, verdict)
    assert exit_status(checks) == status


@given(st.integers(0, 10_000), st.integers(1, 500))
def test_binary_rounding_never_decides(hundredths, margin):
    assert within((hundredths + margin) / 100, hundredths / 100, margin / 100)
    assert not within((hundredths + margin + 0.001) / 100, hundredths / 100, margin / 100)


def test_one_missing_seed_leaves_its_row_and_the_claim_not_run(tmp_path):
    plan = write_study(tmp_path)
    checks = verify(tmp_path, plan, plan.cells[1:])
    assert verdicts(checks) == ["not_run", "pass", "not_run"]
    assert checks[0].measured is None
    assert exit_status(checks) == 3


def test_a_seed_with_no_value_spoils_the_mean_and_the_claim(tmp_path):
    def diverge(cell, outcome):
        AS_PRINTED(cell, outcome)
        if (cell.settings["method"], cell.settings["seed"]) == ("moco", 1):
            outcome.record |= {"accuracy": math.nan, "vci": None, "status": "diverged"}

    plan = write_study(tmp_path, MINI.replace("accuracy: accuracy", "accuracy: vci * 0 + 70"))
    checks = verify(tmp_path, plan, adjust=diverge)
    assert verdicts(checks)[1:] == ["fail", "fail"]
    assert "1 of 2 cells diverged" in checks[1].reason


def test_a_reference_row_with_no_cell_is_not_run(tmp_path):
    plan = write_study(tmp_path, accuracy=ACCURACY + "byol,80\n")
    assert verdicts(verify(tmp_path, plan)) == ["pass", "pass", "not_run", "not_run"]
    assert len(trace(plan).required_cells()) == 2


def test_no_checks_is_incomplete(tmp_path):
    assert exit_status(verify(tmp_path, write_study(tmp_path, EXPERIMENTS))) == 3


@pytest.mark.parametrize(
    ("override", "verdict"),
    [
        ("pipeline=reference", "pass"),
        ("precision=fp32", "pass"),
        ("seed=7", "not_comparable"),
        ("epochs=1", "not_comparable"),
    ],
)
def test_an_override_is_named(tmp_path, override, verdict):
    checks = verify(tmp_path, write_study(tmp_path, overrides=[override]))
    assert set(verdicts(checks)) == {verdict}
    assert all(override in check.reason and check.measured for check in checks)


def test_smoke_runs_are_not_comparable(tmp_path):
    assert set(verdicts(verify(tmp_path, write_study(tmp_path, smoke=True)))) == {"not_comparable"}


def test_only_judges_the_selected_cells(tmp_path):
    plan = write_study(tmp_path)
    checks = verify(tmp_path, plan, plan.select(["method=moco"]), only=["method=moco"])
    assert [(check.key, check.verdict) for check in checks] == [({"method": "moco"}, "pass")]


def test_settlements_follow_the_declared_lineage(tmp_path):
    plan = write_study(tmp_path)
    simclr, moco = ({cell.id for cell in plan.select([f"method={name}"])} for name in ("simclr", "moco"))
    assert trace(plan).required_cells() == [simclr, moco, simclr | moco]


def test_no_verdict_rests_on_an_optional_experiment(tmp_path):
    plan = write_study(tmp_path, MINI.replace("  main:\n", "  other:\n  main:\n    optional: true\n"))
    assert verify(tmp_path, plan, []) == trace(plan).required_cells() == []


@pytest.mark.parametrize(
    ("digits", "value", "verdict"),
    [("true", 62.44, "pass"), ("true", 62.46, "fail"), ("0", 61.6, "pass"), ("2", 62.41, "fail")],
)
def test_digits(tmp_path, digits, value, verdict):
    plan = write_study(tmp_path, MINI.replace("abs: 2.0", f"digits: {digits}"))
    assert verify(tmp_path, plan, adjust=scoring(simclr=value, moco=70.0))[0].verdict == verdict


def test_rank_correlation_averages_ties():
    assert rank_correlation([1, 2, 2, 4], [10, 30, 20, 40]) == pytest.approx(3 / math.sqrt(10))
    assert math.isnan(rank_correlation([1, 1], [1, 2]))


def test_a_contradicted_claim_is_shown_but_does_not_decide(tmp_path):
    checks = verify(tmp_path, write_study(tmp_path, MINI.replace("= 'moco'", "= 'simclr'")))
    assert (checks[2].verdict, checks[2].audit, exit_status(checks)) == ("fail", "fail", 0)


@pytest.mark.parametrize("holds", ["accuracy > 0", "max(accuracy) FILTER (method = 'MoCo') > 0"])
def test_sql_that_gives_no_answer_fails_and_is_not_blamed_on_the_paper(tmp_path, holds):
    claim = f'  broken: {{text: t, sql: "SELECT {holds} AS holds FROM accuracy"}}\n'
    checks = verify(tmp_path, write_study(tmp_path, MINI + claim))
    assert (checks[-1].verdict, checks[-1].decides, exit_status(checks)) == ("fail", True, 1)


def test_a_claim_with_nothing_printed_is_judged_by_verify_alone(tmp_path):
    plan = write_study(tmp_path, MINI.replace("reference: accuracy.csv", ""))
    assert verdicts(Results(plan, tmp_path).audit()) == ["not_run"]
    assert exit_status(verify(tmp_path, plan)) == 0
    assert exit_status(verify(tmp_path / "other", plan, adjust=scoring(simclr=50.0, moco=40.0))) == 1


def test_a_claim_sees_and_needs_only_the_rows_of_its_where(tmp_path):
    claim = (
        "  one: {text: t, where: {method: MoCo}, sql: SELECT count(*) AS value FROM accuracy, claimed: 1}\n"
    )
    plan = write_study(tmp_path, MINI + claim)
    assert verify(tmp_path, plan, plan.select(["method=moco"]))[-1].verdict == "pass"
    assert verify(tmp_path, plan)[-1].verdict == "pass"


DERIVED = MINI.replace(
    "claims:",
    """  doubled:
    sql: SELECT method, params.factor * accuracy AS twice FROM accuracy, params
    keys: [method]
params: {factor: 2}
claims:
  gap: {text: t, sql: SELECT max(twice) - min(twice) AS value FROM doubled, CLAIMED}
  constant: {text: t, sql: SELECT factor = 2 AS holds FROM params}""",
)


@pytest.mark.parametrize(
    ("claimed", "verdict"),
    [
        ("claimed: 15.2", "pass"),
        ("claimed: 15.4", "pass"),  # 0.05 of its own, and 2 x 0.05 from each of two printed values
        ("claimed: 15.5", "fail"),
        ("claimed: 16.5, about: true", "pass"),
        ("claimed: 17, about: true", "fail"),
    ],
)
def test_audit_allows_for_rounding_through_a_derived_table(tmp_path, claimed, verdict):
    gap, constant, _ = Results(write_study(tmp_path, DERIVED.replace("CLAIMED", claimed)), tmp_path).audit()
    assert (gap.verdict, gap.measured, constant.verdict) == (verdict, pytest.approx(15.2), "pass")


def test_an_overridden_param_reaches_only_what_reads_it(tmp_path):
    plan = write_study(tmp_path, DERIVED.replace("CLAIMED", "claimed: 15.2"), ["params.factor=3"])
    checks = verify(tmp_path, plan)
    assert [check.claim for check in checks] == [None, None, "gap", "moco_leads"]
    assert verdicts(checks) == ["pass", "pass", "not_comparable", "pass"]
    assert checks[2].measured == pytest.approx(22.8)
