"""Learning curves: loss and accuracy by epoch, for each method or script."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from repro.english import count, listed
from repro.render.wording import name_label, seeds_note
from repro.report.chart import Chart, Panel, Style, Trace, Wording
from repro.results import Results
from repro.study.plan import Cell
from repro.tables.database import plain
from repro.tables.seeds import intervals_of_means

FEW_CELLS = 12
FEW_POINTS = 5
PANELS_IN_A_ROW = 4
MEASURES = {"loss": "Training loss", "accuracy": "kNN accuracy (%)"}
MOST_MEASURES = 12
MOST_POINTS = 1000
BY_SCRIPT = "These are the numbers that the script reported."


@dataclass(frozen=True)
class Points:
    """The finite points of a curve."""

    at: NDArray[np.float64]
    """The epochs or steps, in order, at which its seeds are averaged."""
    x: NDArray[np.float64]
    y: NDArray[np.float64]

    @classmethod
    def of(cls, at: ArrayLike, values: ArrayLike) -> Self:
        """Of several values at one place, the last counts."""
        places, last = np.unique(np.array(at, dtype=float)[::-1], return_index=True)
        y = np.array(values, dtype=float)[::-1][last]
        places = places[finite := np.isfinite(y)]
        return cls(places, places, y[finite])


NO_POINTS = Points.of([], [])
Curves = Mapping[tuple[str, str], Points]
"""A cell's curves, by the labels of their y and x axes."""


def family(cell: Cell) -> str:
    """What a cell trains with: its method or, for a script, the experiment that has the command."""
    return cell.experiments[0] if cell.command else cell.route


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
    """The finished cells with epochs or curves, by experiment. A small study is one group, which has no name.

    An experiment is left out if it adds no cell, or is a short one that only meters.
    """
    plan, attempts = results.plan, results.attempts
    finished = (cell for cell in plan.cells if cell.id in attempts)
    trained = [cell for cell in finished if attempts[cell.id].epochs_done or _reported(results, cell)]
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


def _mean_trace(style: Style, seeds: Sequence[Points]) -> Trace | None:
    """The mean of the seeds' points, at the epochs that all of them have, with its interval."""
    epochs = reduce(np.intersect1d, (seed.at for seed in seeds))
    if not len(epochs):
        return None
    epochs = epochs[:: -math.ceil(len(epochs) / MOST_POINTS)][::-1]  # thinned, but never of the last
    if len(epochs) <= FEW_POINTS:
        style = Style(style.colour, style.marker or 0, style.dash)
    xs = np.array([seed.x[seed.at.searchsorted(epochs)] for seed in seeds])
    ys = np.array([seed.y[seed.at.searchsorted(epochs)] for seed in seeds])
    return Trace(style, xs.mean(0).tolist(), ys.mean(0).tolist(), intervals=intervals_of_means(ys), band=True)


def _reported(results: Results, cell: Cell) -> Curves:
    curves = results.tables.measurements.numbers(cell.id).curves if cell.command else {}
    return {
        (name_label({}, name), curve.axis.capitalize()): Points.of(*zip(*curve.points, strict=True))
        for name, curve in curves.items()
    }


def epoch_axes(cell: Cell, measure: str) -> tuple[str, str]:
    return measure.capitalize() if cell.command else MEASURES[measure], "Epoch"


def _of_epochs(cell: Cell, table: pa.Table) -> Curves:
    epochs = table["epoch"].to_pylist()
    return {
        epoch_axes(cell, name): Points.of(epochs, table[name].to_pylist())
        for name in MEASURES
        if table[name].null_count < len(table)
    }


def stored_curves(results: Results) -> dict[str, Curves]:
    """The loss and accuracy in the stored epochs of each cell that is drawn."""
    cells = {cell.id: cell for _, group in trained_groups(results) for cell in group}
    return {name: _of_epochs(cell, results.attempts[name].table("epochs")) for name, cell in cells.items()}


def learning_curves(results: Results, stored: Mapping[str, Curves]) -> list[Chart]:
    charts, attempts = list[Chart](), results.attempts
    for name, cells in trained_groups(results):
        curves = {cell.id: _reported(results, cell) or stored[cell.id] for cell in cells}
        title = "Progress in training" + f", in the experiment “{name}”" * bool(name)
        planned = [c for c in results.plan.cells if name in ("", *c.experiments)]
        notes = []
        if waiting := sum(cell.id not in attempts and cell.settings.get("epochs") != 0 for cell in planned):
            notes.append(f"Not finished, and so not drawn: {count(waiting, 'cell')}.")
        if diverged := sum(attempts[cell.id].status == "diverged" for cell in cells):
            notes.append(f"Training diverged in {count(diverged, 'cell')}, and a line ends where it did.")
        charts += curve_charts(results, curves, Chart(f"curves {name}", title, notes=notes))
    return charts


def running_curves(results: Results) -> list[Chart]:
    """The epochs so far of each cell that is running or was stopped."""
    charts, cells = list[Chart](), results.stored.cells
    unfinished = {cell: attempt.epochs_so_far() for cell, attempt in results.stored.unfinished.items()}
    for scripts in (False, True):
        tables = {c: t for c, t in unfinished.items() if t.num_rows and bool(cells[c].command) == scripts}
        curves = {cell: _of_epochs(cells[cell], table) for cell, table in tables.items()}
        notes = [f"{cell} has done {count(table.num_rows, 'epoch')}." for cell, table in tables.items()]
        charts += curve_charts(results, curves, Chart("unfinished", "So far", notes=notes), by_seed=True)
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
        if names and names[0] == "method":  # which keeps its colour throughout the report
            self._colours = {key[:1]: words.methods.index(key[0][1]) for key in self._keys.values()}
        self._dashes = _numbered(key[1:] for key in self._keys.values())
        self.legend = [(words.setting(key), Style(index, None, 0)) for key, index in self._colours.items()]
        self.legend += [(words.setting(key), Style(None, None, index)) for key, index in self._dashes.items()]

    def of(self, cell: str) -> Style:
        key = self._keys[cell]
        return Style(self._colours.get(key[:1], None if key else 0), None, self._dashes.get(key[1:], 0))


def curve_charts(
    results: Results,
    curves: Mapping[str, Curves],
    blank: Chart,
    by_seed: bool = False,
    together: bool = False,
) -> Iterator[Chart]:
    """`blank`, with a row of panels for each measure and, unless `together`, a column for each family.

    A line is the mean of a configuration's seeds, unless `by_seed`.
    """
    words, cells = Wording(results.plan), [results.stored.cells[cell] for cell in curves]
    lines = [[cell] for cell in cells] if by_seed else results.lineage.configurations.group(cells)
    families: dict[str, list[Cell]] = {}
    for first, *_ in lines:
        families.setdefault(family(first), []).append(first)
    names = distinguishing(families.values())
    if by_seed and len({cell.settings.get("seed") for cell in cells}) > 1:
        names.append("seed")
    scripts = any(cell.command for cell in cells)
    together = together and len(families) > 1 and not scripts
    styles = _LineStyles(words, cells, ["method", *names] if together else names)
    measures = list(dict.fromkeys(measure for own in curves.values() for measure in own))
    notes = [*blank.notes, *seeds_note(map(len, lines), "A line is a mean, and its band shows")]
    if undrawn := measures[MOST_MEASURES:]:
        notes.append(f"Not drawn: {listed(label for label, _ in undrawn)}.")

    def panel(y_label: str, x_label: str, name: str) -> Panel:
        traces = (
            _mean_trace(
                styles.of(line[0].id), [curves[cell.id].get((y_label, x_label), NO_POINTS) for cell in line]
            )
            for line in lines
            if together or family(line[0]) == name
        )
        title = words.value("method", name) if len(families) > 1 or not scripts else ""
        scale = y_label if y_label == MEASURES["accuracy"] else ""
        return Panel(title, x_label, y_label, list(filter(None, traces)), scale, x_from_zero=True)

    columns = [""] if together else list(families)
    for start in range(0, len(columns) if measures else 0, PANELS_IN_A_ROW):
        row = columns[start : start + PANELS_IN_A_ROW]
        panels = [panel(*measure, name) for measure in measures[:MOST_MEASURES] for name in row]
        examples = {name: own[0] for name, own in families.items() if together or name in row}
        more = [BY_SCRIPT] if scripts else _common_settings(words, examples, names)
        if row[1:] and MEASURES["loss"] in dict(measures):
            more.append("Each method has its own loss, so losses do not compare across panels.")
        across = len(row) if row[1:] else 2 if len(panels) in (2, 4) else min(len(panels), 3)
        yield replace(blank, panels=panels, columns=across, legend=styles.legend, notes=[*notes, *more])


def _common_settings(words: Wording, examples: Mapping[str, Cell], shown: Sequence[str]) -> list[str]:
    """What differs only between methods is still needed to read their panels side by side."""
    names = [name for name in ("dataset", "backbone", "fraction") if name not in shown]
    phrases = {
        words.value("method", method): words.phrase((name, cell.settings[name]) for name in names)
        for method, cell in examples.items()
    }
    if len(set(phrases.values())) == 1:
        phrases = {"All lines": next(iter(phrases.values()))}
    return [f"{owner}: {text}." for owner, text in phrases.items() if text]
