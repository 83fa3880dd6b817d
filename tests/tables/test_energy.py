import re

import pytest

from repro.render.layout import lay_out
from repro.render.terminal import as_text
from repro.results import Results
from repro.study.tables import Column
from repro.tables.evidence import Evidence, Metering, energy_origin
from tests.tables.fabricate import CPU_HOST, fabricate
from tests.tables.studies import EXPERIMENTS, write_study

STUDY = f"""{EXPERIMENTS}
requires: gpu
grams_co2e_per_kwh: 360
tables:
  cost:
    columns:
      accuracy: accuracy
      joules: {{value: SELECT sum(joules) FROM energy WHERE phase = 'train' AND NOT warmup AND in_total}}
    keys: [method]
    reference: cost.csv
    tolerance:
      accuracy: {{abs: 2}}
      joules: {{ratio_to: {{method: simclr}}, rel: 20%, rank: 0.8}}
  overall:
    sql: SELECT sum(joules) AS everything FROM cost
claims:
  dearer: {{text: t, sql: "SELECT arg_max(method, joules) = 'moco' AS holds FROM cost"}}
  learns: {{text: t, sql: SELECT min(accuracy) > 50 AS holds FROM cost}}
"""
COST = "method,accuracy,joules\nsimclr,60,1\nmoco,60,2\n"


def adjusting(change, seeds=(1,)):
    """`change` is applied to MoCo's cells with these seeds."""

    def adjust(cell, outcome):
        moco = cell.settings["method"] == "moco"
        outcome.record["accuracy"], outcome.train_seconds = 60.0, 20.0 if moco else 10.0
        if moco and cell.settings["seed"] in seeds:
            change(outcome)

    return adjust


def results(folder, change=lambda outcome: None, overrides=(), seeds=(1,)):
    plan = write_study(folder, STUDY, overrides, cost=COST)
    return Results(fabricate(folder / "runs", plan, adjust=adjusting(change, seeds)), folder / "runs")


def editing(condition, **values):
    def change(outcome):
        outcome.edit_energy = lambda row: row.update(values) if condition(row) else None

    return change


def energy_checks(found):
    checks = found.verify()
    assert [check.verdict for check in (*checks[:2], checks[5])] == ["pass"] * 3
    return checks[2:5]


def test_ratios_and_ranks_carry_across_units_and_name_their_meters(tmp_path):
    ratio, rank, claim = energy_checks(results(tmp_path))
    assert (ratio.key, ratio.reference, ratio.measured, rank.measured) == ({"method": "moco"}, 2, 2, 1)
    for check in (ratio, rank, claim):
        assert check.verdict == "pass"
        assert "gpu measured by nvml_counter, ram modelled by codecarbon_ram" in check.reason


def test_a_reversed_order_fails(tmp_path):
    found = results(tmp_path, lambda outcome: vars(outcome).update(train_seconds=6.0), seeds=(0, 1))
    assert [check.verdict for check in energy_checks(found)] == ["fail"] * 3


@pytest.mark.parametrize(
    ("change", "why", "withheld"),
    [
        (lambda outcome: outcome.record.update(hardware="Other"), "different hardware", True),
        (editing(lambda row: row["epoch"] == 2, hardware="Other"), "different hardware", True),
        (editing(lambda row: row["component"] == "gpu", source="nvml_polled"), "different sources", False),
        (editing(lambda row: row["epoch"] == 2, shared=True), "shared", False),
        (lambda outcome: vars(outcome).update(components=CPU_HOST), "no GPU counter", False),
        (lambda outcome: vars(outcome).update(train_seconds=1.0), "under 5 s", False),
        (editing(lambda row: row["epoch"] == 2 and row["component"] == "gpu", joules=None), "unknown", True),
    ],
)
def test_energy_that_is_not_comparable_leaves_accuracy_alone(tmp_path, change, why, withheld):
    found = results(tmp_path, change)
    for check in energy_checks(found):
        assert check.verdict == "not_comparable"
        assert why in check.reason
    assert (found.tables.get("cost").rows[1].entries["joules"].value is None) == withheld
    assert (found.tables.get("overall").rows[0].entries["everything"].value is None) == withheld


def test_a_cell_with_no_steady_epoch_is_not_left_out_of_the_mean(tmp_path):
    for check in energy_checks(results(tmp_path, editing(lambda row: True, warmup=True))):
        assert check.verdict == "not_comparable" and "all its epochs are warm-up" in check.reason


def test_rows_on_different_hardware_are_shown_but_not_compared(tmp_path):
    found = results(tmp_path, lambda outcome: outcome.record.update(hardware="Other"), seeds=(0, 1))
    assert {(check.verdict, check.measured) for check in energy_checks(found)} == {("not_comparable", None)}
    text = as_text(lay_out(found.tables.get("cost")))
    assert "4000" in text and "Rows ran on different hardware" in text and "partly modelled" in text


STEADY = "SELECT sum(joules) FROM energy WHERE phase = 'train' AND NOT warmup AND in_total"


def test_an_unknown_that_a_total_does_not_include_is_harmless(tmp_path):
    unknown = editing(lambda row: row["phase"] == "startup", joules=None)
    plan = write_study(tmp_path, STUDY.replace(STEADY, "epoch_joules"), cost=COST)
    found = Results(fabricate(tmp_path / "runs", plan, adjust=adjusting(unknown)), tmp_path / "runs")
    assert {check.verdict for check in energy_checks(found)} == {"pass"}
    sql = "SELECT total_joules, co2e_grams, epoch_joules FROM results WHERE method = 'moco' ORDER BY seed"
    whole, holed = found.select(sql).rows
    assert whole == pytest.approx((11_200, 1.12, 4000))  # 200 W for 2 + 30 + 20 + 1 + 3 s
    assert holed == (None, None, 4000)
    assert found.select("SELECT strict_sum(joules) FROM energy").rows == [(None,)]


@pytest.mark.parametrize("as_sql", [False, True])
@pytest.mark.parametrize(
    ("value", "verdict"),
    [
        (STEADY, "pass"),
        (STEADY.replace("NOT warmup", "epoch > 0"), "not_comparable"),
        ("SELECT epoch_joules FROM results", "pass"),
        ("SELECT train_joules FROM results", "not_comparable"),
        ("SELECT avg(seconds) FROM epochs WHERE epoch > 1", "pass"),
        ("SELECT avg(seconds) FROM epochs WHERE epoch > 0", "not_comparable"),
    ],
)
def test_a_shared_warm_up_spoils_only_the_values_that_use_it(tmp_path, value, verdict, as_sql):
    study = STUDY.replace(STEADY, value)
    if as_sql:
        own = f"{value} {'AND' if 'WHERE' in value else 'WHERE'} cell_id = r.cell_id"
        sql = (
            f"SELECT method, avg(accuracy) AS accuracy, avg(({own})) AS joules FROM results r GROUP BY method"
        )
        study = re.sub(r"(?s)columns:.*?(?=\n    keys)", f"sql: {sql}", study)
    plan = write_study(tmp_path, study, cost=COST)
    fabricate(tmp_path / "runs", plan, adjust=adjusting(editing(lambda row: row["warmup"], shared=True)))
    found = Results(plan, tmp_path / "runs")
    assert {check.verdict for check in energy_checks(found)} == {verdict}
    assert found.tables.get("cost").rows[1].entries["joules"].value is not None


def test_another_pipeline_spoils_energy_alone(tmp_path):
    checks = energy_checks(results(tmp_path, overrides=["pipeline=reference"]))
    assert {check.verdict for check in checks} == {"not_comparable"}


def test_a_board_contains_its_parts(tmp_path):
    found = results(tmp_path, lambda outcome: outcome.components.update(board=(7.0, "ina3221", True)))
    sql = "SELECT epoch_joules, energy_measured FROM results WHERE method = 'moco' ORDER BY seed"
    assert found.select(sql).rows == [(4000, False), (140, True)]


def test_only_leaves_out_a_ratio_whose_anchor_is_neither_selected_nor_run(tmp_path):
    only = ["method=moco"]
    plan = write_study(tmp_path, STUDY, cost=COST)
    fabricate(tmp_path / "alone", plan, plan.select(only))
    assert [check.column for check in Results(plan, tmp_path / "alone").verify(only)] == ["accuracy"]
    assert [check.column for check in results(tmp_path).verify(only)] == ["accuracy", "joules"]


@pytest.mark.parametrize(
    ("component", "heading"),
    [("null", "partly modelled"), ("gpu", "measured"), ("ram", "modelled"), ("clock", "measured")],
)
def test_a_column_is_headed_by_its_own_components_source(tmp_path, component, heading):
    study = STUDY.replace("joules: {value:", f"joules: {{component: {component}, value:")
    plan = fabricate(tmp_path / "runs", write_study(tmp_path, study, cost=COST))
    assert ("", "joules", heading) in lay_out(Results(plan, tmp_path / "runs").tables.get("cost")).headings


@pytest.mark.parametrize(
    ("component", "word"), [("gpu", "not metered"), ("cpu", "modelled"), ("clock", "measured")]
)
def test_a_component_with_no_reading_is_not_called_measured(component, word):
    on_a_cpu = Evidence(
        meterings=frozenset({Metering(frozenset(), frozenset({("cpu", "model", False)}), (), ((), None), ())})
    )
    assert energy_origin([(Column(component=component), on_a_cpu)]) == word
