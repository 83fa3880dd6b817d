"""The figures that a study declares, from its measured tables."""

import math
from collections.abc import Sequence
from typing import Any

from repro.english import count, listed
from repro.errors import InputError
from repro.render.layout import remarks
from repro.render.wording import assumptions, brief, seeds_note
from repro.report.chart import Chart, Panel, Style, Trace, Wording
from repro.results import Results
from repro.study.figures import Figure
from repro.tables.database import is_numeric
from repro.tables.evidence import Status, energy_origin
from repro.tables.queries import NO_MEAN, SEVERAL_ROWS
from repro.tables.values import Entry, Row, undefined

# The hardware, meters and conditions, and the pipeline, behind an energy value.
Meter = tuple[str, str]
MAX_GROUPS = 100


def declared_charts(results: Results) -> list[Chart]:
    """A figure whose energy comes from several machines, meters or pipelines is drawn once for each."""
    charts = []
    for name, figure in results.plan.study.figures.items():
        drawings = [Drawing(results, figure, None)]
        if (groups := drawings[0].group_count()) > MAX_GROUPS:
            raise InputError(
                f"{results.plan.places[f'figures.{name}']}: figure '{name}' has {groups:,} bars, series or "
                f"names on an axis; the limit is {MAX_GROUPS}. Aggregate its table."
            )
        if meters := drawings[0].meters():
            drawings = [Drawing(results, figure, meter) for meter in meters]
        for number, drawing in enumerate(drawings, 1):
            chart = drawing.chart(name)
            if len(drawings) > 1:
                chart.title += f" ({number} of {len(drawings)})"
                chart.notes.append("Energy from other hardware, meters or pipelines is drawn apart.")
            charts.append(chart)
    return charts


class Drawing:
    def __init__(self, results: Results, figure: Figure, meter: Meter | None) -> None:
        self.figure, self.meter, self.words = figure, meter, Wording(results.plan)
        sheet = results.tables.get(figure.table)
        self.values, self.table, self.rows = sheet, sheet.table, sheet.rows
        self.columns = [sheet.table.columns[n] for n in figure.x + figure.y if n in sheet.table.columns]
        scales = dict.fromkeys(figure.x, figure.x_scale) | dict.fromkeys(figure.y, figure.y_scale)
        self._logarithmic = [name for name, scale in scales.items() if scale == "log"]
        self._pipelines = {
            cell.id: cell.settings["pipeline"] for cell in results.plan.cells if not cell.command
        }

    def _meter_of(self, row: Row, name: str) -> Meter | None:
        entry, column = row.entries[name], self.table.columns[name]
        if not self.values.is_energy(column) or undefined(entry.value):
            return None
        pipelines = sorted(
            {self._pipelines[cell] for cell in column.cells(row.key) if cell in self._pipelines}
        )
        # A figure that sets pipelines side by side says so itself.
        compared = "pipeline" in self.figure.x + self.figure.series + self.figure.panels
        where = entry.evidence.meters_and_hardware
        if conditions := entry.evidence.conditions:
            where += f" ({listed(sorted(conditions))})"
        return where, "" if compared else " and ".join(pipelines)

    def meters(self) -> list[Meter]:
        found = (self._meter_of(row, column.name) for row in self.rows for column in self.columns)
        return list(dict.fromkeys(filter(None, found)))

    def group_count(self) -> int:
        figure = self.figure
        named = figure.kind == "bar" or not is_numeric(self.table.types[figure.x[0]])
        return max(
            len(self._groups(self.rows, names)) for names in (figure.series, figure.x if named else ())
        )

    def _value(self, row: Row, name: str) -> Any:
        return None if self._off_scale(row, name) else self._known(row, name)

    def _off_scale(self, row: Row, name: str) -> bool:
        return name in self._logarithmic and (value := self._known(row, name)) is not None and value <= 0

    def _known(self, row: Row, name: str) -> Any:
        if name in self.table.keys:
            return row.key[self.table.keys.index(name)]
        value = row.entries[name].value
        return None if undefined(value) or self._meter_of(row, name) not in (None, self.meter) else value

    def _interval(self, row: Row, name: str) -> tuple[float, float] | None:
        drawn = name in row.entries and self._value(row, name) is not None
        return row.entries[name].interval if drawn else None

    def _groups(self, rows: Sequence[Row], names: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
        groups: dict[tuple[Any, ...], list[Row]] = {}
        for row in rows:
            groups.setdefault(tuple(self._value(row, name) for name in names), []).append(row)
        return groups

    def _phrase(self, names: Sequence[str], values: Sequence[Any]) -> str:
        return self.words.phrase(zip(names, values, strict=True))

    def _drawn(self, names: Sequence[str]) -> list[Entry]:
        return [row.entries[n] for row in self.rows for n in names if self._value(row, n) is not None]

    def _any_run(self, row: Row) -> bool:
        return not all(row.entries[y].evidence.awaited for y in self.figure.y)

    def _label(self, name: str) -> str:
        column = self.table.columns.get(name)
        return (column and column.declared.label) or self.words.name(name)

    def _axis(self, names: Sequence[str], text: str | None) -> str:
        if names[0] not in self.table.columns:
            return text or self._label(names[0])
        columns = [self.table.columns[name] for name in names]
        values = [(c.declared, entry.evidence) for c in columns for entry in self._drawn([c.name])]
        basis = (
            energy_origin(values)
            if any(self.values.is_energy(c) or c.declared.assumes for c in columns)
            else None
        )
        inside = ", ".join(filter(None, [columns[0].declared.unit, basis]))
        return (text or ("Total" if names[1:] else self._label(names[0]))) + (
            f" ({inside})" if inside else ""
        )

    def chart(self, name: str) -> Chart:
        figure = self.figure
        chart = Chart(
            name,
            figure.title or self.table.declared.title or self.words.name(name),
            figure.kind,
            axes=figure.axes,
        )
        chart.notes = list(filter(None, [figure.caption])) + self._notes()
        if not self._drawn(figure.y):
            if any(row.entries[y].evidence.status == Status.STALE for row in self.rows for y in figure.y):
                chart.absence = "Stale: its cells must be run again."
            elif not self.rows or any(map(self._any_run, self.rows)):
                chart.absence = "The finished cells give no known value to draw."
            return chart
        groups = self._groups(self.rows, figure.panels)
        orders = [list(dict.fromkeys(values)) for values in zip(*groups, strict=True)]
        groups = dict(sorted(groups.items(), key=lambda group: list(map(list.index, orders, group[0]))))
        if figure.kind == "bar":
            if len(figure.y) > 1:
                chart.legend = [(self._label(y), Style(i)) for i, y in enumerate(figure.y)]
            chart.panels = [self._bars(self._phrase(figure.panels, k), rows) for k, rows in groups.items()]
        else:
            styles = self._styles()
            run = self._groups([row for row in self.rows if self._any_run(row)], figure.series)
            chart.legend = [
                (self._phrase(figure.series, key) + ("" if key in run else " (not run)"), style)
                for key, style in styles.items()
                if key
            ]
            chart.panels = [
                self._points(self._phrase(figure.panels, key), rows, y, styles)
                for key, rows in groups.items()
                for y in figure.y
            ]
        if figure.kind != "bar" and len(figure.y) > 1:
            chart.columns = min(len(figure.y), 4)
        else:
            across = {key[-1] for key in groups} if len(figure.panels) > 1 else groups
            chart.columns = min(len(across), 4)
        return chart

    def _styles(self) -> dict[tuple[Any, ...], Style]:
        series = self.figure.series
        keys = [k for k in self._groups(self.rows, series) if not k or any(part is not None for part in k)]
        if not set(series) <= set(self.table.keys):
            keys.sort(key=str)
        methods = self.words.methods
        known = series == ("method",) and all(key[0] in methods for key in keys)
        places = [methods.index(key[0]) for key in keys] if known else range(len(keys))
        dash = 0 if self.figure.kind == "line" else None
        return {key: Style(place, place, dash) for key, place in zip(keys, places, strict=True)}

    def _points(self, title: str, rows: list[Row], y: str, styles: dict[tuple[Any, ...], Style]) -> Panel:
        figure, (x,) = self.figure, self.figure.x
        panel = Panel(title, self._axis([x], figure.x_label), self._axis([y], figure.y_label), scale=y)
        panel.x_in_per_cent = x in ("fraction", "label_fraction")
        panel.log_x, panel.log_y = x in self._logarithmic, y in self._logarithmic
        panel.y_from_zero = y in self.values.energy and not panel.log_y
        places = None
        if not is_numeric(self.table.types[x]):
            places = [value for (value,) in self._groups(self.rows, [x]) if value is not None]
            panel.categories = [self.words.value(x, value) for value in places]
        for key, members in self._groups(rows, figure.series).items():
            points = [
                (
                    float(places.index(at) if places else at),
                    math.nan if (value := self._value(row, y)) is None else float(value),
                    any(_caveats(row.entries[n]) for n in (x, y) if n in row.entries),
                    self._interval(row, y),
                    self._interval(row, x),
                )
                for row in members
                if (at := self._value(row, x)) is not None
            ]
            if key in styles and any(not math.isnan(value) for _, value, *_ in points):
                parts = zip(*sorted(points, key=lambda point: point[0]), strict=True)
                xs, ys, doubts, intervals, x_intervals = map(list, parts)
                panel.traces.append(Trace(styles[key], xs, ys, doubts, intervals, x_intervals))
        return panel

    def _bars(self, title: str, rows: list[Row]) -> Panel:
        """A bar is drawn whole or not at all, since one with a part missing would look cheap."""
        figure = self.figure
        panel = Panel(title, self._axis(figure.y, figure.y_label), figure.x_label or "", scale="bars")
        panel.log_x = figure.y_scale == "log"  # bars lie on their side
        panel.traces = [Trace(Style(index), [], []) for index in range(len(figure.y))]
        here = self._groups(rows, figure.x)
        for place, key in enumerate(self._groups(self.rows, figure.x)):
            panel.categories.append(self._phrase(figure.x, key))
            if key not in here:
                continue
            row, *twins = here[key]
            parts, entries = [self._value(row, y) for y in figure.y], [row.entries[y] for y in figure.y]
            if twins or None in parts:
                why = (
                    "not above 0" if self._off_scale(row, figure.y[0]) else _why_no_bar(entries, bool(twins))
                )
                panel.texts.append((place, 0, why))
                continue
            for trace, part, entry in zip(panel.traces, parts, entries, strict=True):
                trace.x.append(place)
                trace.y.append(part)
                trace.intervals.append(entry.interval)
            total = sum(parts)
            mark = "*" if any(_caveats(entry) for entry in entries) else ""
            panel.texts.append((place, total, (f"{total:,.0f}" if total >= 100 else f"{total:.3g}") + mark))
        return panel

    def _notes(self) -> list[str]:
        names = [column.name for column in self.columns]
        if not (drawn := self._drawn(names)):
            return []
        notes = seeds_note((entry.seeds for entry in drawn), "Whiskers show")
        for what, absent in (
            ("Stale", lambda entry: entry.evidence.status == Status.STALE),
            ("Not run", lambda entry: entry.evidence.status == Status.NOT_RUN and not entry.blank),
            ("Unknown", lambda entry: not entry.evidence.awaited and undefined(entry.value)),
        ):
            if keys := {row.key for row in self.rows if any(absent(row.entries[name]) for name in names)}:
                total = count(len({row.key for row in self.rows}), "row")
                notes.append(f"{what}, and so not drawn: values in {len(keys)} of the table's {total}.")
        if off := sum(self._off_scale(row, name) for row in self.rows for name in self._logarithmic):
            notes.append(f"Not above 0, and so not on the logarithmic axis: {count(off, 'value')}.")
        if reasons := dict.fromkeys(brief(text) for entry in drawn for text in _caveats(entry)):
            mark = "*" if self.figure.kind == "bar" else "open markers"
            notes.append(f"Not comparable ({mark}): {'; '.join(reasons)}.")
        notes += remarks(self.values, names)
        if self.meter:
            where, pipeline = self.meter
            notes.append(f"Meters: {where}." + (f" Pipeline: {pipeline}." if pipeline else ""))
        return notes + assumptions((self._label(c.name), c.declared.assumes) for c in self.columns)


def _caveats(entry: Entry) -> list[str]:
    """That a value is no mean over seeds keeps it from being judged, but says nothing against drawing it."""
    return [text for text in entry.evidence.incomparable if text not in (NO_MEAN.reason, SEVERAL_ROWS.reason)]


def _why_no_bar(entries: Sequence[Entry], duplicated: bool) -> str:
    if any(entry.evidence.status == Status.STALE for entry in entries):
        return "stale"
    if any(entry.evidence.awaited for entry in entries):
        return "not run"
    if duplicated:
        return "duplicate"
    return "unknown" if any(undefined(entry.value) for entry in entries) else "drawn apart"
