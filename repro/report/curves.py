"""Learning curves: loss and accuracy by epoch, for each method or script."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from repro.english import count, listed
from repro.render.wording import seeds_note
from repro.report.chart import Chart, Panel, Style, Trace, Wording
from repro.results import Results
from repro.store.numbers import Curve
from repro.study.plan import Cell
from repro.tables.database import plain
from repro.tables.seeds import mean, noise_of_mean

FEW_CELLS = 12
FEW_POINTS = 5
PANELS_IN_A_ROW = 4
MEASURES = {"loss": "Training loss", "accuracy": "kNN accuracy (%)"}
MOST_MEASURES = 12
MOST_POINTS = 1000
BY_SCRIPT = "These are the numbers that the script reported."


def family(cell: Cell) -> str:
    """What a cell trains with: its method or, for a script, the experiment that has the command."""
    if cell.command:
        return cell.experiments[0]
    if cell.settings["epochs"]:
        return cell.settings["method"]
    return "pretrained" if cell.settings.get("pretrained") or cell.weights else "no training"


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


def seed_groups(results: Results, cells: Iterable[str]) -> list[list[str]]:
    """The cells that differ only in their seed, with the groups in the order in which the cells come."""
    groups = results.lineage.configurations.group(map(results.stored.cells.__getitem__, cells))
    return [[cell.id for cell in group] for group in groups]


def mean_trace(style: Style, seeds: Sequence[Mapping[float, tuple[float, float]]]) -> Trace | None:
    """The mean of the seeds' points, at the epochs that all of them have, with its interval."""
    epochs = [e for e in seeds[0] if all(e in seed and math.isfinite(seed[e][1]) for seed in seeds)]
    if not epochs:
        return None
    epochs = epochs[:: -math.ceil(len(epochs) / MOST_POINTS)][::-1]  # thinned, but never of the last
    if len(epochs) <= FEW_POINTS:
        style = Style(style.colour, style.marker or 0, style.dash)
    ys = [[seed[epoch][1] for seed in seeds] for epoch in epochs]
    xs = [mean([seed[epoch][0] for seed in seeds]) for epoch in epochs]
    intervals = [noise.interval if noise else None for noise in map(noise_of_mean, ys)]
    return Trace(style, xs, list(map(mean, ys)), intervals=intervals, band=True)


def by_epoch(table: pa.Table, measure: str) -> dict[float, float]:
    pairs = zip(table["epoch"].to_pylist(), table[measure].to_pylist(), strict=True)
    return {epoch: value for epoch, value in pairs if value is not None}


def _reported(results: Results, cell: Cell) -> dict[str, Curve]:
    return results.tables.measurements.numbers(cell.id).curves if cell.command else {}


def _of_epochs(table: pa.Table) -> dict[str, Curve]:
    points = {name: by_epoch(table, name) for name in MEASURES}
    return {name: Curve("epoch", list(own.items())) for name, own in points.items() if own}


def learning_curves(results: Results) -> list[Chart]:
    charts = []
    for name, cells in trained_groups(results):
        curves = {
            c.id: _reported(results, c) or _of_epochs(results.attempts[c.id].table("epochs")) for c in cells
        }
        lines = seed_groups(results, curves)
        title = f"Learning curves of the experiment “{name}”" if name else "Learning curves"
        planned = [
            c for c in results.plan.cells if c.settings.get("epochs") != 0 and name in ("", *c.experiments)
        ]
        notes = seeds_note(map(len, lines), "A line is a mean, and its band shows")
        if waiting := sum(cell.id not in results.attempts for cell in planned):
            notes.append(f"Not finished, and so not drawn: {waiting} of {count(len(planned), 'cell')}.")
        if diverged := sum(results.attempts[cell.id].status == "diverged" for cell in cells):
            notes.append(f"Training diverged in {count(diverged, 'cell')}, and a line ends where it did.")
        for chart in _charts(results, curves, lines):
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
        curves = {cell: _of_epochs(table) for cell, table in tables.items()}
        for chart in _charts(results, curves, [[cell] for cell in tables], by_seed=True):
            chart.name, chart.title = "unfinished", "Learning curves so far"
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
    results: Results,
    curves: Mapping[str, Mapping[str, Curve]],
    lines: Sequence[Sequence[str]],
    by_seed: bool = False,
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
    measures = list({(name, curve.axis): 0 for own in curves.values() for name, curve in own.items()})
    notes = [BY_SCRIPT] if scripts else []
    if undrawn := measures[MOST_MEASURES:]:
        notes.append(f"Not drawn: {listed(name for name, _ in undrawn)}.")

    def panel(measure: str, axis: str, name: str) -> Panel:
        traces = []
        for cell, line in zip(first, lines, strict=True):
            own = [curves[seed].get(measure) for seed in line if family(cell) == name]
            seeds = [{x: (x, y) for x, y in c.points} if c and c.axis == axis else {} for c in own]
            traces += [mean_trace(styles.of(cell.id), seeds)] if seeds else []
        return Panel(
            words.value("method", name) if len(families) > 1 or not scripts else "",
            axis.capitalize(),
            words.name(measure) if scripts else MEASURES[measure],
            list(filter(None, traces)),
            scale="" if measure == "loss" or scripts else measure,
            x_from_zero=True,
        )

    for start in range(0, len(families) if measures else 0, PANELS_IN_A_ROW):
        row = list(families)[start : start + PANELS_IN_A_ROW]
        panels = [panel(*measure, name) for measure in measures[:MOST_MEASURES] for name in row]
        chart = Chart("", "", panels=panels, legend=styles.legend, notes=list(notes))
        chart.columns = len(row) if row[1:] else 2 if len(panels) in (2, 4) else min(len(panels), 3)
        if not scripts:
            chart.notes += common_settings(words, {name: families[name][0] for name in row}, names)
        if row[1:] and "loss" in dict(measures):
            chart.notes.append("Each method has its own loss, so losses do not compare across panels.")
        yield chart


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
