"""Accuracy against the joules spent so far, as training goes on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from repro.english import count, listed
from repro.render.wording import seeds_note, unit_for
from repro.report.chart import Chart, Panel, Style, Trace, Wording
from repro.report.curves import (
    by_epoch,
    common_settings,
    distinguishing,
    family,
    mean_trace,
    seed_groups,
    trained_groups,
)
from repro.results import Results
from repro.study.evaluations import FINAL
from repro.study.plan import Cell
from repro.study.settings import JOULES
from repro.tables.assessment import meterings
from repro.tables.evidence import Evidence, energy_origin
from repro.tables.planning import PLAIN

LINES_IN_A_CHART = 20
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


@dataclass(frozen=True)
class Line:
    """The seeds of one setting that were metered alike."""

    cell: Cell
    seeds: int
    trace: Trace
    evidence: Evidence


def _metered(results: Results, cells: Iterable[str]) -> Evidence:
    return Evidence(
        meterings=frozenset(
            m for cell in cells for m in meterings(results.tables.measurements, cell, [FINAL])
        )
    )


def energy_curves(results: Results) -> list[Chart]:
    """One chart for each data set, machine and pipeline, since joules do not compare across them."""
    groups = list(trained_groups(results))
    spent: dict[str, dict[float, float]] = {}
    for cell, epoch, joules in results.select(_SPENT).rows if groups else ():
        spent.setdefault(cell, {})[epoch] = joules
    results.tables.measurements.read_energy(spent)
    charts = []
    for name, cells in groups:
        alike: dict[object, list[str]] = {}
        for cell in cells:
            if cell.id in spent and len((meter := _metered(results, [cell.id])).hardware) == 1:
                conditions = (meter.hardware, meter.sources, meter.conditions)
                key = (conditions, cell.settings.get("dataset"), cell.settings.get("pipeline"))
                alike.setdefault(key, []).append(cell.id)
        names = distinguishing([cells])
        notes = (
            []
            if cells[0].command
            else common_settings(Wording(results.plan), {family(c): c for c in cells}, names)
        )
        if left_out := len(cells) - sum(map(len, alike.values())):
            notes.append(
                f"Not drawn: {count(left_out, 'cell')} with no accuracy at a known energy on one machine."
            )
        for members in alike.values():
            lines = list(_lines(results, members, spent))
            for start in range(0, len(lines), LINES_IN_A_CHART):
                charts.append(_chart(results, name, lines[start : start + LINES_IN_A_CHART], names))
                charts[-1].notes += notes
    for number, chart in enumerate(charts if len(charts) > 1 else (), 1):
        chart.title += f" ({number} of {len(charts)})"
    return charts


def _lines(
    results: Results, cells: Sequence[str], spent: Mapping[str, Mapping[float, float]]
) -> Iterator[Line]:
    for group in seed_groups(results, cells):
        seeds = []
        for cell in group:
            accuracies = by_epoch(results.attempts[cell].table("epochs"), "accuracy")
            seeds.append({e: (spent[cell][e], value) for e, value in accuracies.items() if e in spent[cell]})
        if trace := mean_trace(Style(), seeds):
            yield Line(results.stored.cells[group[0]], len(group), trace, _metered(results, group))


def _chart(results: Results, experiment: str, lines: Sequence[Line], names: Sequence[str]) -> Chart:
    words, first, meter = Wording(results.plan), lines[0].cell, lines[0].evidence
    if not first.command:  # the legend begins with the method, and the title gives the other two
        names = [name for name in names if name not in ("method", "dataset", "pipeline")]
    most = max(line.trace.x[-1] for line in lines)
    unit = unit_for(most)
    panel = Panel(
        x_label=f"Energy spent ({unit}, {energy_origin([(PLAIN, meter)])})",
        y_label="Accuracy, as the script reported it" if first.command else "kNN accuracy (%)",
        x_from_zero=True,
    )
    chart = Chart(f"spending {experiment}".strip(), "Accuracy against energy spent", panels=[panel])
    for index, line in enumerate(lines):
        style, trace = Style(index, index, 0), line.trace
        doubtful = [bool(line.evidence.incomparable)] * len(trace.x)
        panel.traces.append(
            replace(trace, style=style, x=[x / JOULES[unit] for x in trace.x], doubtful=doubtful)
        )
        settings = [("method", family(line.cell)), *((name, line.cell.settings.get(name)) for name in names)]
        chart.legend.append((words.setting(settings), style))
    if not first.command:
        dataset = words.value("dataset", first.settings["dataset"])
        chart.title += f" on {dataset}, in the {first.settings['pipeline']} pipeline"
    if experiment:
        chart.title += f", for the experiment “{experiment}”"
    chart.notes = [
        "The energy is all that a run had used by then, with its start-up and its scoring.",
        *seeds_note((line.seeds for line in lines), "A line is a mean, and its band shows"),
        f"Meters: {meter.meters_and_hardware}.",
    ]
    if meter.conditions:
        chart.notes.append(f"Conditions: {listed(sorted(meter.conditions))}.")
    if reasons := dict.fromkeys(text for line in lines for text in line.evidence.incomparable):
        chart.notes.append(f"Not comparable (open markers): {'; '.join(reasons)}.")
    return chart
