"""Gathering a study's choices: from its runs, its measured tables or its printed ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from statistics import mean
from typing import Any

from repro.advice.choices import (
    JOULES,
    NAMING,
    REPEATS,
    Choice,
    Ground,
    Menu,
    check_advice,
    exact,
    origin,
    varying,
)
from repro.analysis.figures import require_known
from repro.analysis.results import Results
from repro.analysis.sql.database import identifier
from repro.analysis.tables.comparability import describe_meters
from repro.analysis.tables.compute import Row, TableValues
from repro.analysis.verdicts.checks import undefined
from repro.errors import InputError
from repro.study.advice import Advice, Offer
from repro.study.methods import METHODS
from repro.study.plan import Cell, Plan
from repro.study.tables import Table


def _with_own_table(plan: Plan, cells: Sequence[Cell]) -> Plan:
    """A study of one table, with a row for each setting that was trained, so the usual rules judge it."""
    keys = tuple(dict.fromkeys([*NAMING, *varying([cell.settings for cell in cells])]))
    listed = ", ".join(map(identifier, keys))
    sql = f"SELECT {listed}, avg(accuracy) AS accuracy, avg(train_joules) AS joules FROM results GROUP BY ALL"
    table = Table.model_validate({"sql": sql, "keys": keys, "from": list(plan.study.experiments)})
    advice = Advice(tables={"choices": Offer(energy="joules", unit="J")})
    study = plan.study.model_copy(update={"tables": {"choices": table}, "claims": {}, "advice": advice})
    places = plan.places | {"tables.choices": plan.places["advice"]}
    return plan.model_copy(update={"study": study, "cells": tuple(cells), "places": places})


def gather(results: Results, root: Path, only: Sequence[str] = (), printed: bool = False) -> Menu:
    plan, advice = results.plan, results.plan.study.advice
    if printed and not (advice and advice.printed):
        raise InputError(f"--printed: {plan.study.name} does not declare `advice:` with `printed:` in it.")
    unselected = not only and all(experiment.optional for experiment in plan.study.experiments.values())
    selected = list(plan.cells) if unselected else plan.select(only)
    if advice is None:
        if not (trained := [cell for cell in selected if cell.settings["epochs"]]):
            return Menu({}, {})
        attempts, results = results.attempts, Results(_with_own_table(plan, trained), root)
        results.attempts = {cell.id: attempts[cell.id] for cell in trained if cell.id in attempts}
    else:
        check_advice(results.lineage)
    found = dict(_rows(results, {cell.id for cell in selected}, printed))
    grounds: dict[Ground, list[Choice]] = {}
    left_out: dict[str, int] = {}
    for choice in found.values():
        if isinstance(choice, str):
            left_out[choice] = left_out.get(choice, 0) + 1
        else:
            grounds.setdefault(choice.ground, []).append(choice)
    return Menu({ground: _told_apart(choices) for ground, choices in grounds.items()}, left_out)


def _rows(
    results: Results, selected: set[str], printed: bool
) -> Iterator[tuple[frozenset[str], Choice | str]]:
    """The cells behind each row's accuracy, with its choice or the reason that it is none."""
    assert results.plan.study.advice
    sheets, settled = results.printed if printed else results.measured, set()
    for name, offer in results.plan.study.advice.tables.items():
        sheet = sheets[name]
        for row in sheet.rows:
            scored, metered = (sheet.table.columns[c].cells(row.key) for c in (offer.accuracy, offer.energy))
            if scored and scored not in settled and selected & (scored | metered):
                choice = _obstacle(row, offer, printed) or _choice(results, sheet, row, offer, printed)
                if isinstance(choice, Choice):
                    settled.add(scored)
                yield scored, choice


def _obstacle(row: Row, offer: Offer, printed: bool) -> str | None:
    accuracy, energy = row.entries[offer.accuracy], row.entries[offer.energy]
    if accuracy.comparability.missing or energy.comparability.missing:
        return "not printed" if printed else "with a cell not run"
    if len(energy.comparability.hardware) > 1:
        return "metered on more than one kind of hardware"
    return "with unknown energy or accuracy" if undefined(energy.value) or undefined(accuracy.value) else None


def _choice(results: Results, sheet: TableValues, row: Row, offer: Offer, printed: bool) -> Choice | str:
    accuracy, energy = row.entries[offer.accuracy], row.entries[offer.energy]
    column = sheet.table.columns[offer.energy]
    scored, metered = (
        [cell for cell in results.plan.cells if cell.id in ids]
        for ids in (sheet.table.columns[offer.accuracy].cells(row.key), column.cells(row.key))
    )
    mixed = {*varying([cell.settings for cell in scored]), *REPEATS}
    settings = {name: value for name, value in scored[0].settings.items() if name not in mixed}
    epochs = settings["epochs"]
    if not epochs:
        return "untrained"
    if printed:
        return _printed_choice(results.plan, settings, accuracy.value, exact(energy.value), offer)

    pipelines = {cell.settings["pipeline"] for cell in metered}
    if len(pipelines) != 1:
        return "metered in more than one pipeline"
    comparability, attempts = energy.comparability, [results.attempts[cell.id] for cell in scored]
    hardware = "".join(comparability.hardware)
    meters = describe_meters(comparability.hardware, comparability.sources).removesuffix(f", on {hardware}")
    images = round(mean(attempt.train_images or 0 for attempt in attempts))
    labels = round(mean(attempt.labelled_images or 0 for attempt in attempts))
    basis = [origin([(column.declared, comparability)])]
    assumptions = [f"Energy assumes {column.declared.assumes}."] if column.declared.assumes else []
    if (length := min(cell.settings["epochs"] for cell in metered)) < epochs:
        basis.append("extrapolated")
        assumptions.append(f"Energy is extrapolated from {length:,} metered epochs to {epochs:,}.")
    if (own := settings.get("pipeline")) not in pipelines:
        assumptions.append(f"Accuracy comes from separate runs, in the {own} pipeline.")
    remarks = (*accuracy.comparability.objections, *comparability.objections, *accuracy.comparability.remarks)
    return Choice(
        ground=Ground(settings["dataset"], hardware, pipelines.pop(), meters),
        settings=settings,
        accuracy=accuracy.value,
        training=exact(energy.value) * JOULES[offer.unit] * _scale(results.plan, offer, epochs),
        labels=labels,
        knn_labels=_bank(settings, images, round(images / settings["fraction"])),
        label_share=settings.get("label_fraction", labels / max(images, 1)),
        cells=tuple(cell.id for cell in scored),
        basis=tuple(basis),
        assumptions=tuple(assumptions),
        caveats=tuple(dict.fromkeys(remarks)),
    )


def _scale(plan: Plan, offer: Offer, epochs: int) -> Fraction:
    """From the epochs that the energy column is for, to those that gave the accuracy."""
    if offer.epochs is None:
        return Fraction(1)
    return epochs / exact(plan.study.params[offer.epochs] if isinstance(offer.epochs, str) else offer.epochs)


def _bank(settings: Mapping[str, Any], images: int, available: int) -> int:
    return (
        min(available, settings.get("max_images") or available)
        if settings.get("knn_bank") == "full"
        else images
    )


def _printed_choice(
    plan: Plan, settings: Mapping[str, Any], accuracy: float, energy: Fraction, offer: Offer
) -> Choice:
    assert plan.study.advice
    paper, dataset, method = plan.study.advice.printed, settings["dataset"], settings["method"]
    assert paper
    place = f"{plan.places['advice']}: advice"
    require_known(place, "in `train_images`", [dataset], paper.train_images)
    require_known(place, "a built-in method, so --printed cannot count its labels", [method], METHODS)
    share = settings.get("label_fraction", float(METHODS[method].uses_labels))
    images = round(settings["fraction"] * paper.train_images[dataset])
    scale, assumptions = _scale(plan, offer, settings["epochs"]), []
    if paper.unit:
        energy *= JOULES[paper.unit] * scale
    else:
        span = "a whole run" if scale == 1 else f"{settings['epochs'] / scale} of {settings['epochs']} epochs"
        assumptions.append(f"The paper prints no unit, so energy is given as printed, for {span}.")
    return Choice(
        ground=Ground(dataset, paper.hardware, "authors' own", "as in the paper", bool(paper.unit)),
        settings=settings,
        accuracy=accuracy,
        training=energy,
        labels=round(share * images),
        knn_labels=_bank(settings, images, paper.train_images[dataset]),
        label_share=share,
        basis=("printed", *["extrapolated"] * bool(paper.unit and scale > 1)),
        assumptions=tuple(assumptions),
    )


def _told_apart(choices: list[Choice]) -> list[Choice]:
    def name(choice: Choice) -> tuple[Any, ...]:
        return (*(choice.settings[setting] for setting in NAMING), choice.label_share)

    namesakes: dict[tuple[Any, ...], list[Mapping[str, Any]]] = {}
    for choice in choices:
        namesakes.setdefault(name(choice), []).append(choice.settings)
    extras = {key: varying(group) for key, group in namesakes.items()}
    return [replace(c, extras={key: c.settings.get(key) for key in extras[name(c)]}) for c in choices]
