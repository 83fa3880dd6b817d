"""Learning curves: loss and kNN accuracy by epoch, for each method."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from repro.advice.choices import REPEATS, varying
from repro.analysis.results import Results
from repro.analysis.sql.database import plain
from repro.report.chart import Chart, Panel, Style, Trace, Wording
from repro.study.plan import Cell

FEW_CELLS = 12
METHODS_IN_A_CHART = 4
MEASURES = {"loss": "Training loss", "accuracy": "kNN accuracy (%)"}


def learning_curves(results: Results) -> list[Chart]:
    charts = []
    for name, cells in _groups(results):
        methods = list(dict.fromkeys(cell.settings["method"] for cell in cells))
        for start in range(0, len(methods), METHODS_IN_A_CHART):
            charts.append(_chart(results, name, cells, methods[start : start + METHODS_IN_A_CHART]))
    return charts


def _groups(results: Results) -> Iterator[tuple[str, list[Cell]]]:
    """A small study is one group. Otherwise each experiment is, unless it adds no cell or is only metered."""
    plan = results.plan
    trained = [cell for cell in plan.cells if cell.id in results.attempts and cell.settings["epochs"]]
    if len(trained) <= FEW_CELLS:
        yield "", trained
        return
    longest = max((cell.settings["epochs"] for cell in trained if not cell.exclusive), default=0)
    drawn: set[str] = set()
    for name, experiment in plan.study.experiments.items():
        cells = [cell for cell in trained if name in cell.experiments]
        brief = experiment.exclusive and all(cell.settings["epochs"] < longest for cell in cells)
        if not brief and not drawn.issuperset(cell.id for cell in cells):
            drawn.update(cell.id for cell in cells)
            yield name, cells


def _distinguishing(cells: Sequence[Cell], methods: Sequence[str]) -> list[str]:
    """Settings that tell one method's cells apart, without those that only follow from others."""
    names: list[str] = []
    for method in methods:
        own = [cell.settings for cell in cells if cell.settings["method"] == method]
        for name in varying(own):
            before, after = (
                {tuple(plain(s.get(n)) for n in ns) for s in own} for ns in (names, [*names, name])
            )
            names += [name] * (len(after) > len(before))
    return sorted(names, key=lambda name: -len({plain(cell.settings.get(name)) for cell in cells}))


def _numbered(keys: Iterable[tuple[tuple[str, Any], ...]]) -> dict[Any, int]:
    """In order of value. A method that has none of these settings gets no number."""
    named = {key for key in keys if any(value is not None for _, value in key)}
    ordered = sorted(
        named, key=lambda key: [(v, "") if isinstance(v, int | float) else (0, str(v)) for _, v in key]
    )
    return {key: index for index, key in enumerate(ordered)}


def _chart(results: Results, experiment: str, cells: list[Cell], methods: list[str]) -> Chart:
    words, names = Wording(results.plan), _distinguishing(cells, methods)
    cells = [cell for cell in cells if cell.settings["method"] in methods]
    # What differs only between methods is still needed to read their panels side by side.
    common = ("dataset", "backbone", "fraction")
    seeds: dict[str, list[Cell]] = {}
    for cell in cells:
        setting = json.dumps({name: value for name, value in cell.settings.items() if name not in REPEATS})
        seeds.setdefault(setting, []).append(cell)
    keys = {cell.id: tuple((name, plain(cell.settings.get(name))) for name in names) for cell in cells}
    colours, dashes = (_numbered(key[part] for key in keys.values()) for part in (slice(1), slice(1, None)))
    panels = {(measure, method): Panel(x_from_zero=True) for measure in MEASURES for method in methods}
    for group in seeds.values():
        settings = group[0].settings
        key = keys[group[0].id]
        colour, dash = colours.get(key[:1], None if names else 0), dashes.get(key[1:], 0)
        tables = [results.attempts[cell.id].table("epochs") for cell in group]
        # A seed that diverged stops early, and the mean stops with it.
        length = min(table.num_rows for table in tables)
        epochs = tables[0]["epoch"].to_pylist()[:length]
        for measure in MEASURES:
            mean = np.array([table[measure].to_pylist()[:length] for table in tables], float).mean(axis=0)
            if known := np.flatnonzero(np.isfinite(mean)).tolist():
                style = Style(colour, 0 if len(known) <= 5 else None, dash)
                trace = Trace(style, [epochs[index] for index in known], mean[known].tolist())
                panels[measure, settings["method"]].traces.append(trace)
    for (measure, method), panel in panels.items():
        panel.title = words.value("method", method) if measure == "loss" else ""
        panel.x_label = "" if measure == "loss" else "Epoch"
        panel.y_label = MEASURES[measure] if method == methods[0] else ""
        panel.scale = "" if measure == "loss" else measure
    legend = [(words.phrase(key), Style(index, None, 0)) for key, index in colours.items()]
    legend += [(words.phrase(key), Style(None, None, index)) for key, index in dashes.items()]
    notes = []
    for method in methods:
        first = next(cell.settings for cell in cells if cell.settings["method"] == method)
        notes.append(words.phrase((name, first[name]) for name in common if name not in names))
    owners = [words.value("method", m) if len(set(notes)) > 1 else "All lines" for m in methods]
    notes = list(dict.fromkeys(f"{o}: {note}." for o, note in zip(owners, notes, strict=True) if note))
    notes.append("Each method has its own loss, so losses do not compare across panels.")
    if (most := max(map(len, seeds.values()))) > 1:
        notes.append(f"A line is the mean of its finished seeds, at most {most}.")
    planned = [c for c in results.plan.cells if c.settings["epochs"] and experiment in ("", *c.experiments)]
    if waiting := sum(cell.id not in results.attempts for cell in planned):
        notes.append(f"Not run, and so not drawn: {waiting} of {len(planned)} cells.")
    if diverged := sum(results.attempts[cell.id].status == "diverged" for cell in cells):
        notes.append(f"Diverged: {diverged} of {len(cells)} cells.")
    return Chart(
        name=f"curves {experiment}".strip(),
        title="Loss and accuracy by epoch" + f", in the experiment “{experiment}”" * bool(experiment),
        panels=list(panels.values()),
        columns=len(methods),
        legend=legend,
        notes=notes,
    )
