"""Learning curves: loss and accuracy by epoch, for each method or script."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import pyarrow as pa

from repro.english import count
from repro.render.wording import seeds_note
from repro.report.chart import Chart, Panel, Style, Trace, Wording
from repro.results import Results
from repro.study.plan import Cell
from repro.tables.database import plain
from repro.tables.seeds import mean, noise_of_mean

FEW_CELLS = 12
FEW_POINTS = 5
PANELS_IN_A_ROW = 4
MEASURES = {"loss": "Training loss", "accuracy": "kNN accuracy (%)"}
REPORTED = {"loss": "Loss", "accuracy": "Accuracy", "validation_accuracy": "Validation accuracy"}
BY_SCRIPT = "These are the numbers that the script reported."


def family(cell: Cell) -> str:
    """What a cell trains with: its method or, for a script, the experiment that has the command."""
    return cell.experiments[0] if cell.command else cell.settings["method"]


def distinguishing(groups: Iterable[Sequence[Cell]]) -> list[str]:
    """Settings that tell the cells of each group apart, without those that only follow from others."""
    names: list[str] = []
    values: dict[str, set[Any]] = {}
    for cells in groups:
        candidates = dict.fromkeys(name for cell in cells for name in cell.settings if name != "seed")
        for name in sorted(candidates, key=lambda name: name == "epochs"):  # a curve shows its own length
            values.setdefault(name, set()).update(plain(cell.settings.get(name)) for cell in cells)
            before = {tuple(plain(cell.settings.get(n)) for n in names) for cell in cells}
            after = {tuple(plain(cell.settings.get(n)) for n in [*names, name]) for cell in cells}
            if len(after) > len(before):
                names.append(name)
    return sorted(names, key=lambda name: -len(values[name]))


def trained_groups(results: Results) -> Iterator[tuple[str, list[Cell]]]:
    """The finished cells with epochs, by experiment. A small study is one group, which has no name.

    An experiment is left out if it adds no cell, or is a short one that only meters.
    """
    plan, attempts = results.plan, results.attempts
    trained = [cell for cell in plan.cells if cell.id in attempts and attempts[cell.id].epochs_done]
    if len(trained) <= FEW_CELLS and len({bool(cell.command) for cell in trained}) == 1:
        yield "", trained
        return
    longest = max((attempts[cell.id].epochs_done for cell in trained if not cell.exclusive), default=0)
    drawn: set[str] = set()
    for name, experiment in plan.study.experiments.items():
        cells = [cell for cell in trained if name in cell.experiments]
        brief = experiment.exclusive and all(attempts[cell.id].epochs_done < longest for cell in cells)
        if (experiment.command or not brief) and not drawn.issuperset(cell.id for cell in cells):
            drawn.update(cell.id for cell in cells)
            yield name, cells


def seed_groups(results: Results, cells: Iterable[str]) -> list[list[str]]:
    """The cells that differ only in their seed, with the groups in the order in which the cells come."""
    groups = results.lineage.configurations.group(map(results.stored.cells.__getitem__, cells))
    return [[cell.id for cell in group] for group in groups]


def mean_trace(style: Style, seeds: Sequence[Mapping[int, tuple[float, float]]]) -> Trace | None:
    """The mean of the seeds' points, at the epochs that all of them have, with its interval."""
    epochs = [e for e in seeds[0] if all(e in seed and math.isfinite(seed[e][1]) for seed in seeds)]
    if not epochs:
        return None
    if len(epochs) <= FEW_POINTS:
        style = Style(style.colour, style.marker or 0, style.dash)
    ys = [[seed[epoch][1] for seed in seeds] for epoch in epochs]
    xs = [mean([seed[epoch][0] for seed in seeds]) for epoch in epochs]
    intervals = [noise.interval if noise else None for noise in map(noise_of_mean, ys)]
    return Trace(style, xs, list(map(mean, ys)), intervals=intervals, band=True)


def by_epoch(table: pa.Table, measure: str) -> dict[int, float]:
    pairs = zip(table["epoch"].to_pylist(), table[measure].to_pylist(), strict=True)
    return {epoch: value for epoch, value in pairs if value is not None}


def learning_curves(results: Results) -> list[Chart]:
    charts = []
    for name, cells in trained_groups(results):
        tables = {cell.id: results.attempts[cell.id].table("epochs") for cell in cells}
        lines = seed_groups(results, tables)
        title = (
            f"Loss and accuracy by epoch, in the experiment “{name}”"
            if name
            else "Loss and accuracy by epoch"
        )
        planned = [
            c for c in results.plan.cells if c.settings.get("epochs") != 0 and name in ("", *c.experiments)
        ]
        notes = seeds_note(map(len, lines), "A line is a mean, and its band shows")
        if waiting := sum(cell.id not in results.attempts for cell in planned):
            notes.append(f"Not finished, and so not drawn: {waiting} of {count(len(planned), 'cell')}.")
        if diverged := sum(results.attempts[cell.id].status == "diverged" for cell in cells):
            notes.append(f"Training diverged in {count(diverged, 'cell')}, and a line ends where it did.")
        for chart in _charts(results, tables, lines):
            chart.name, chart.title = f"curves {name}".strip(), title
            chart.notes += notes
            charts.append(chart)
    return charts


def running_curves(results: Results) -> list[Chart]:
    """The epochs so far of each cell that is running or was stopped."""
    charts = []
    unfinished = {cell: attempt.epochs_so_far() for cell, attempt in results.stored.unfinished.items()}
    for scripts in (False, True):
        cells = results.stored.cells
        tables = {c: t for c, t in unfinished.items() if t.num_rows and bool(cells[c].command) == scripts}
        for chart in _charts(results, tables, [[cell] for cell in tables], by_seed=True):
            chart.name, chart.title = "unfinished", "Loss and accuracy so far"
            chart.notes += [f"{cell} has done {count(t.num_rows, 'epoch')}." for cell, t in tables.items()]
            charts.append(chart)
    return charts


def _numbered(keys: Iterable[tuple[tuple[str, Any], ...]]) -> dict[Any, int]:
    """In order of value. A method that has none of these settings gets no number."""
    named = {key for key in keys if any(value is not None for _, value in key)}
    ordered = sorted(
        named, key=lambda key: [(v, "") if isinstance(v, int | float) else (0, str(v)) for _, v in key]
    )
    return {key: index for index, key in enumerate(ordered)}


class _LineStyles:
    """The first setting that tells lines apart gives their colour, and the others give their dashes."""

    def __init__(self, words: Wording, cells: Iterable[Cell], names: Sequence[str]) -> None:
        self._keys = {c.id: tuple((name, plain(c.settings.get(name))) for name in names) for c in cells}
        self._colours = _numbered(key[:1] for key in self._keys.values())
        self._dashes = _numbered(key[1:] for key in self._keys.values())
        self.legend = [(words.setting(key), Style(index, None, 0)) for key, index in self._colours.items()]
        self.legend += [(words.setting(key), Style(None, None, index)) for key, index in self._dashes.items()]

    def of(self, cell: str) -> Style:
        key = self._keys[cell]
        return Style(self._colours.get(key[:1], None if key else 0), None, self._dashes.get(key[1:], 0))


def _charts(
    results: Results, tables: Mapping[str, pa.Table], lines: Sequence[Sequence[str]], by_seed: bool = False
) -> Iterator[Chart]:
    """A row of panels for each measure and a column for each family. A line is the mean of its cells."""
    words, first = Wording(results.plan), [results.stored.cells[line[0]] for line in lines]
    families: dict[str, list[Cell]] = {}
    for cell in first:
        families.setdefault(family(cell), []).append(cell)
    names = distinguishing(families.values())
    if by_seed and len({cell.settings.get("seed") for cell in first}) > 1:
        names.append("seed")
    styles, scripts = _LineStyles(words, first, names), any(cell.command for cell in first)
    measures = _recorded(tables.values(), REPORTED if scripts else MEASURES)
    panels = {(measure, name): Panel(x_from_zero=True) for measure in measures for name in families}
    for (cell, line), measure in product(zip(first, lines, strict=True), measures):
        seeds = [{e: (float(e), v) for e, v in by_epoch(tables[seed], measure).items()} for seed in line]
        if trace := mean_trace(styles.of(cell.id), seeds):
            panels[measure, family(cell)].traces.append(trace)
    for start in range(0, len(families) if measures else 0, PANELS_IN_A_ROW):
        row = list(families)[start : start + PANELS_IN_A_ROW]
        chart = Chart("", "", columns=len(row), legend=styles.legend)
        chart.panels = list(_labelled(words, panels, measures, row, scripts))
        examples = {name: families[name][0] for name in row}
        chart.notes += [BY_SCRIPT] if scripts else common_settings(words, examples, names)
        if len(row) > 1 and "loss" in measures:
            chart.notes.append("Each method has its own loss, so losses do not compare across panels.")
        yield chart


def _recorded(tables: Collection[pa.Table], measures: Mapping[str, str]) -> dict[str, str]:
    return {
        name: label
        for name, label in measures.items()
        if any(t[name].null_count < t.num_rows for t in tables)
    }


def _labelled(
    words: Wording,
    panels: Mapping[tuple[str, str], Panel],
    measures: Mapping[str, str],
    row: Sequence[str],
    scripts: bool,
) -> Iterator[Panel]:
    """Only the panels on the edges of the grid have titles and labels."""
    for measure, name in product(measures, row):
        panel = panels[measure, name]
        panel.title = words.value("method", name) if measure == next(iter(measures)) else ""
        panel.x_label = "Epoch" if measure == list(measures)[-1] else ""
        panel.y_label = measures[measure] if name == row[0] else ""
        panel.scale = "" if measure == "loss" or scripts else measure
        yield panel


def common_settings(words: Wording, examples: Mapping[str, Cell], shown: Sequence[str]) -> list[str]:
    """What differs only between methods is still needed to read their panels side by side."""
    names = [name for name in ("dataset", "backbone", "fraction") if name not in shown]
    phrases = {
        words.value("method", method): words.phrase((name, cell.settings[name]) for name in names)
        for method, cell in examples.items()
    }
    if len(set(phrases.values())) == 1:
        phrases = {"All lines": next(iter(phrases.values()))}
    return [f"{owner}: {text}." for owner, text in phrases.items() if text]
