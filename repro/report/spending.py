"""Accuracy against the joules spent so far, as training goes on."""

from repro.english import count, listed
from repro.render.layout import evidence_notes
from repro.render.wording import unit_for
from repro.report.chart import Chart
from repro.report.curves import MEASURES, by_epoch, curve_charts, trained_groups
from repro.results import Results
from repro.study.evaluations import FINAL
from repro.study.plan import Cell
from repro.study.settings import JOULES
from repro.tables.assessment import meterings
from repro.tables.evidence import Evidence, energy_origin
from repro.tables.planning import PLAIN

LINES_IN_A_PANEL = 12
# The final metrics come after the last accuracy. Once a reading is unknown, so is every later sum.
_SPENT = """
    SELECT cell_id, epoch, spent FROM (
        SELECT cell_id, epoch, sum(sum(joules)) OVER so_far AS spent,
            bool_and(bool_and(joules IS NOT NULL)) OVER so_far AS known
        FROM energy WHERE in_total AND phase IN ('startup', 'train', 'eval', 'checkpoint')
        GROUP BY cell_id, epoch
        WINDOW so_far AS (PARTITION BY cell_id ORDER BY epoch)
    ) SEMI JOIN (FROM epochs WHERE coalesce(accuracy, validation_accuracy) IS NOT NULL) USING (cell_id, epoch)
    WHERE known
"""


def energy_curves(results: Results) -> list[Chart]:
    """One chart for each data set, machine and pipeline, since joules do not compare across them."""
    groups, measurements = list(trained_groups(results)), results.tables.measurements
    spent: dict[str, dict[float, float]] = {}
    for cell_id, epoch, joules in results.select(_SPENT).rows if groups else ():
        spent.setdefault(cell_id, {})[epoch] = joules
    measurements.read_energy(spent)
    charts = []
    for name, cells in groups:
        alike: dict[object, list[tuple[Cell, Evidence]]] = {}
        for cell in (cell for cell in cells if cell.id in spent):
            meter = Evidence(meterings=frozenset(meterings(measurements, cell.id, [FINAL])))
            if len(meter.hardware) == 1:
                key = (meter.hardware, meter.sources, meter.conditions, bool(meter.incomparable))
                settings = (cell.settings.get("dataset"), cell.settings.get("pipeline"))
                alike.setdefault((key, settings), []).append((cell, meter))
        notes = ["The energy is all that a run had used by then, with its start-up and its scoring."]
        if left_out := len(cells) - sum(map(len, alike.values())):
            notes.append(
                f"Not drawn: {count(left_out, 'cell')} with no accuracy at a known energy on one machine."
            )
        for members in alike.values():
            meter = Evidence.combined(meter for _, meter in members)
            title = "Accuracy against energy spent" + f", in the experiment “{name}”" * bool(name)
            blank = Chart(f"spending {name}", title, notes=[*notes, *evidence_notes([meter])])
            charts += _charts(results, {cell.id: spent[cell.id] for cell, _ in members}, meter, blank)
    for number, chart in enumerate(charts if len(charts) > 1 else (), 1):
        chart.title += f" ({number} of {len(charts)})"
    return charts


def _charts(
    results: Results, spent: dict[str, dict[float, float]], meter: Evidence, blank: Chart
) -> list[Chart]:
    cells = [results.stored.cells[cell] for cell in spent]
    unit = unit_for(max(max(own.values()) for own in spent.values()))
    x_label = f"Energy spent ({unit}, {energy_origin([(PLAIN, meter)])})" + "*" * bool(meter.incomparable)
    y_label = "Accuracy" if cells[0].command else MEASURES["accuracy"]
    if conditions := sorted(meter.conditions):
        blank.notes.append(f"Conditions: {listed(conditions)}.")
    if not cells[0].command:
        blank.notes.append(f"Pipeline: {cells[0].settings['pipeline']}.")
    curves = {}
    for cell, joules in spent.items():
        accuracies = by_epoch(results.attempts[cell].table("epochs"), "accuracy").items()
        points = {epoch: (joules[epoch] / JOULES[unit], y) for epoch, y in accuracies if epoch in joules}
        curves[cell] = {(y_label, x_label): points}
    few = len(results.lineage.configurations.group(cells)) <= LINES_IN_A_PANEL
    return list(curve_charts(results, curves, blank, together=few))
