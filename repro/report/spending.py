"""Accuracy against the joules spent so far, as training goes on."""

from collections.abc import Mapping

import numpy as np

from repro.english import count, listed
from repro.render.layout import evidence_notes
from repro.render.wording import unit_for
from repro.report.chart import Chart
from repro.report.curves import NO_POINTS, Curves, Points, curve_charts, epoch_axes, trained_groups
from repro.results import Results
from repro.study.evaluations import FINAL
from repro.study.plan import Cell
from repro.study.settings import JOULES
from repro.tables.assessment import meterings
from repro.tables.energy import WITH_IN_TOTAL, batches
from repro.tables.evidence import Evidence, energy_origin
from repro.tables.planning import PLAIN

LINES_IN_A_PANEL = 12
# The final metrics come after the last accuracy. Once a reading is unknown, so is every later sum.
_SPENT = f"""
    SELECT cell_id, list(epoch), list(joules) FROM (
        SELECT cell_id, epoch, coalesce(strict_sum(joules), 'NaN') AS joules FROM ({WITH_IN_TOTAL})
        WHERE in_total AND phase IN ('startup', 'train', 'eval', 'checkpoint') GROUP BY ALL
    ) GROUP BY cell_id
"""


def _against_joules(results: Results, stored: Mapping[str, Curves]) -> dict[str, Points]:
    """Each cell's accuracy against the joules spent by then, where both are known."""
    cells, found = results.stored.cells, {}
    scores = {cell: own.get(epoch_axes(cells[cell], "accuracy"), NO_POINTS) for cell, own in stored.items()}
    scored = [results.attempts[cell] for cell, points in scores.items() if len(points.at)]
    for _, table in batches(scored, "energy"):
        for cell, epochs, joules in results.tables.database.run_on(table, _SPENT):
            order, score = np.argsort(epochs), scores[cell]
            spent = Points.of(np.array(epochs)[order], np.array(joules)[order].cumsum())
            at, in_spent, in_score = np.intersect1d(spent.at, score.at, return_indices=True)
            if len(at):
                found[cell] = Points(at, spent.y[in_spent], score.y[in_score])
    return found


def energy_curves(results: Results, stored: Mapping[str, Curves]) -> list[Chart]:
    """One chart for each data set, machine and pipeline, since joules do not compare across them."""
    measurements, spent = results.tables.measurements, _against_joules(results, stored)
    measurements.read_energy(spent)
    charts = []
    for name, cells in trained_groups(results):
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


def _charts(results: Results, spent: Mapping[str, Points], meter: Evidence, blank: Chart) -> list[Chart]:
    cells = [results.stored.cells[cell] for cell in spent]
    unit = unit_for(max(own.x.max() for own in spent.values()))
    x_label = f"Energy spent ({unit}, {energy_origin([(PLAIN, meter)])})" + "*" * bool(meter.incomparable)
    y_label = epoch_axes(cells[0], "accuracy")[0]
    if conditions := sorted(meter.conditions):
        blank.notes.append(f"Conditions: {listed(conditions)}.")
    if not cells[0].command:
        blank.notes.append(f"Pipeline: {cells[0].settings['pipeline']}.")
    curves = {
        c: {(y_label, x_label): Points(own.at, own.x / JOULES[unit], own.y)} for c, own in spent.items()
    }
    few = len(results.lineage.configurations.group(cells)) <= LINES_IN_A_PANEL
    return list(curve_charts(results, curves, blank, together=few))
