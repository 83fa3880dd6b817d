import math

import pytest

from repro.errors import InputError
from repro.report.declared import declared_charts
from repro.report.drawing import draw
from repro.report.pareto import pareto_charts
from repro.results import Results
from tests.report.pages import PRINTED, STUDY, by_share, energy_curves, learning_curves
from tests.tables.fabricate import CPU_HOST, fabricate
from tests.tables.studies import EXPERIMENTS, repro, write_study


def findings_of(folder, adjust=lambda cell, outcome: None, without=None, text=STUDY):
    plan = write_study(folder, text, accuracy=PRINTED)
    cells = [cell for cell in plan.cells if (cell.settings["method"], cell.settings["fraction"]) != without]
    plan = fabricate(folder, plan, cells, lambda *pair: (by_share(*pair), adjust(*pair)))
    return Results(plan, folder)


def test_figures_hold_measured_values_and_leave_gaps(tmp_path):
    lines, bars = declared_charts(findings_of(tmp_path, without=("moco", 0.2)))
    simclr, moco = lines.panels[0].traces
    assert (simclr.x, simclr.y) == ([0.2, 0.5, 1.0], [60, 67.5, 80])
    assert moco.y == pytest.approx([math.nan, 69.5, 82], nan_ok=True)  # not the printed 63
    assert lines.panels[1].y_label == "Train (partly modelled)"
    assert any(note.startswith("Not run") for note in lines.notes)
    (panel,) = bars.panels
    texts = {panel.categories[place]: text for place, _, text in panel.texts}
    assert (texts["MoCo, 20% data"], texts["MoCo, 100% data"]) == ("not run", "41,200")


def test_energy_from_another_machine_is_drawn_apart(tmp_path):
    def elsewhere(cell, outcome):
        if cell.settings["method"] == "moco":
            outcome.record["hardware"], outcome.components = "A laptop", CPU_HOST

    results = findings_of(tmp_path, elsewhere)
    here, there, *bars = declared_charts(results)
    assert [trace.y for trace in here.panels[1].traces] == [[8000, 20_000, 40_000]]
    assert [trace.y for trace in there.panels[1].traces] == [[2000, 5000, 10_000]]
    assert there.panels[1].y_label == "Train (modelled)"
    assert [len(chart.panels[0].traces[0].y) for chart in bars] == [3, 3]
    assert [len(chart.panels[0].traces) for chart in energy_curves(results)] == [3, 3]
    assert [len(chart.panels[0].traces) for chart in pareto_charts(results)] == [3, 3]


def test_points_and_bars_carry_the_seeds_intervals(tmp_path):
    def by_seed(cell, outcome):
        outcome.record["accuracy"] += cell.settings["seed"]
        outcome.train_seconds += cell.settings["seed"]

    results = findings_of(tmp_path, by_seed, text=STUDY.replace("1.0]}", "1.0], seed: [0, 1, 2]}", 1))
    lines, bars = declared_charts(results)
    half = 4.3027 / math.sqrt(3)  # Student's t with two degrees of freedom, for a deviation of 1
    assert lines.panels[0].traces[0].intervals[0] == pytest.approx((61 - half, 61 + half), abs=1e-3)
    assert bars.panels[0].traces[0].intervals[0] == pytest.approx(
        (8400 - 400 * half, 8400 + 400 * half), abs=0.1
    )
    (curves,) = learning_curves(results)
    assert curves.panels[2].traces[0].intervals[-1] == pytest.approx((61 - half, 61 + half), abs=1e-3)
    assert all(any("n = 3 seeds" in note for note in chart.notes) for chart in (lines, bars, curves))


def test_accuracy_is_drawn_against_the_joules_spent_so_far(tmp_path):
    def one_lost_reading(cell, outcome):
        if cell.settings["method"] == "moco":
            outcome.edit_energy = lambda row: row.update(joules=None) if row["epoch"] == 2 else None

    text = STUDY.replace("epochs: 2,", "epochs: 2, eval_every: 1,")
    (chart,) = energy_curves(findings_of(tmp_path, one_lost_reading, text=text))
    simclr, moco = chart.panels[0].traces[2::3]  # on all the data
    assert dict(chart.legend)["SimCLR"].colour == simclr.style.colour != moco.style.colour
    # At 200 W: 2 s to start, then 100 s of training and 6 s of scoring an epoch.
    assert simclr.x == pytest.approx([200 * 108 / 3600, 200 * 214 / 3600])
    assert simclr.y[-1] == 80
    assert moco.x == pytest.approx([200 * 108 / 3600])
    assert chart.panels[0].x_label == "Energy spent (Wh, partly modelled)"


def test_a_bar_with_an_unknown_part_is_not_drawn(tmp_path):
    def blind(cell, outcome):
        if cell.settings["method"] == "moco":
            outcome.edit_energy = lambda row: row.update(joules=None) if row["phase"] == "eval" else None

    (panel,) = declared_charts(findings_of(tmp_path, blind))[1].panels
    assert len(panel.traces[0].y) == 3
    assert [text for _, _, text in panel.texts].count("unknown") == 3


def test_a_study_with_no_tables_has_curves_and_a_front(tmp_path):
    def by_seed(cell, outcome):
        outcome.record["accuracy"] += 4 * cell.settings["seed"]

    results = findings_of(tmp_path, by_seed, text=EXPERIMENTS)
    (curves,) = learning_curves(results)
    assert [[trace.y[-1] for trace in panel.traces] for panel in curves.panels] == [[5], [5], [62], [64]]
    (front,) = pareto_charts(results)
    # The warm-up epoch is 1.5 long, and the last one is scored.
    assert front.panels[0].front == [(pytest.approx((2.5 * 4000 + 1200) / 3600), 64)]
    assert front.numbered == ["moco, 20% data"]


def test_an_untrained_network_is_not_drawn_as_its_method(tmp_path):
    text = """
name: x
defaults: {dataset: digits, method: simclr}
experiments: {main: {exclusive: true, grid: {epochs: [0, 3]}}}
"""
    (chart,) = pareto_charts(findings_of(tmp_path, text=text))
    legend = dict(chart.legend)
    assert list(legend) == ["simclr", "untrained"]
    assert {trace.style.colour for trace in chart.panels[0].traces} == {s.colour for s in legend.values()}


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("lines: {table: scores", "lines: {table: score", "Did you mean 'scores'"),
        ("y: [accuracy,", "y: [acuracy,", "Did you mean 'accuracy'"),
        ("x: fraction", "x: fractoin", "Did you mean 'fraction'"),
        (", series: method", "", "differ in 'method'"),
        ("series: method", "panels: train", "not a key"),
        ("x: fraction", "x_scale: log, x: method", "no logarithmic scale"),
    ],
)
def test_validate_places_a_fault_in_a_figure(tmp_path, capsys, right, wrong, message):
    write_study(tmp_path, STUDY.replace(right, wrong), accuracy=PRINTED)
    done = repro(capsys, "validate", tmp_path / "study.yaml")
    assert done.status == 2
    assert "study.yaml:23: figure 'lines'" in done.err
    assert message in done.err


def test_a_figure_with_too_many_bars_is_refused(tmp_path):
    table = "tables:\n  many: {sql: 'SELECT range AS n FROM range(101)'}\n"
    figure = "figures:\n  wall: {table: many, kind: bar, x: n, y: n}\n"
    with pytest.raises(InputError, match="101 bars"):
        declared_charts(findings_of(tmp_path, text=EXPERIMENTS + table + figure))


def test_a_logarithmic_axis_says_what_it_leaves_out(tmp_path):
    def one_is_zero(cell, outcome):
        outcome.record["accuracy"] *= cell.settings["fraction"] != 0.5

    text = STUDY.replace("y: [accuracy, train]", "y: accuracy, x_scale: log, y_scale: log")
    text = text.replace("y: [train, eval]", "y: accuracy, y_scale: log")
    lines, bars = declared_charts(findings_of(tmp_path, one_is_zero, text=text))
    assert lines.panels[0].traces[0].y == pytest.approx([60, math.nan, 80], nan_ok=True)
    assert all("not on the logarithmic axis: 2 values" in chart.caption for chart in (lines, bars))
    assert b"Share of the data, log scale" in draw(lines)[0]
    assert b"not above 0" in draw(bars)[0]
