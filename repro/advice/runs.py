"""Candidates from a study's stored cells and their evaluations."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, product
from statistics import mean
from typing import Any

from repro.advice.candidates import (
    Candidate,
    Setup,
    bank_size,
    common_settings,
    exact,
    is_pretrained,
)
from repro.results import Results
from repro.study.evaluations import FINAL
from repro.study.plan import Cell
from repro.study.tables import Column
from repro.tables.comparability import Comparability, describe_meters, energy_origin
from repro.tables.metering import SHARED
from repro.tables.schema import Needs

STALE = "with a stale result, which `repro run` renews"
DIVERGED = "with a cell that diverged"
NOT_RUN = "with a cell or an evaluation not run"
IMPOSSIBLE = "with an evaluation that cannot be computed"
UNKNOWN = "with unknown energy or accuracy"

# A row for each cell and evaluation. What a cell's own kNN costs is the scoring after its last epoch.
SCORES = f"""
    SELECT cell_id, evaluation, test, validation, if(epochs_done = 0, 0, train_joules) AS training,
        if(evaluation = '{FINAL}', last_scoring, e.joules) AS adaptation,
        if(evaluation = '{FINAL}', r.total_labels, e.total_labels) AS total_labels,
        all_scoring, e.peak_training_bytes AS peak_bytes, shared_epochs, epochs_done
    FROM (SELECT cell_id, epochs_done, train_joules, total_labels FROM results) r
    JOIN (
        SELECT cell_id, evaluation, any_value(value) FILTER (split = 'test') AS test,
            any_value(value) FILTER (split = 'validation') AS validation
        FROM metrics WHERE metric = 'accuracy' GROUP BY ALL
    ) USING (cell_id)
    LEFT JOIN evaluations e USING (cell_id, evaluation)
    LEFT JOIN (
        SELECT cell_id, epoch AS epochs_done, if(count(joules) = count(*), sum(joules), NULL) AS last_scoring
        FROM energy WHERE phase = 'eval' AND in_total GROUP BY ALL
    ) USING (cell_id, epochs_done)
    LEFT JOIN (
        SELECT cell_id, if(count(joules) = count(*), sum(joules), NULL) AS all_scoring
        FROM energy WHERE phase = 'eval' AND in_total GROUP BY ALL
    ) USING (cell_id)
    LEFT JOIN (
        SELECT cell_id, count(DISTINCT epoch) AS shared_epochs
        FROM energy WHERE phase = 'train' AND in_total AND shared GROUP BY ALL
    ) USING (cell_id)
"""

Scores = Mapping[tuple[str, str], Mapping[str, Any]]


def from_runs(results: Results, scores: Scores, selected: set[str]) -> Iterator[Candidate | str]:
    """Each candidate of a study that declares no advice, or the reason that it is left out."""
    every = results.stored.cells
    results.evidence.read_meters((cell, FINAL) for cell in selected)
    for ids in results.evidence.by_seed(cell for cell in every if not every[cell].command):
        cells = [every[cell] for cell in ids]
        kinds = {FINAL: "knn"} | {name: one.kind for cell in cells for name, one in cell.evaluations.items()}
        for name, kind in kinds.items():
            if kind != "geometry" and selected.intersection(ids):
                yield _evaluated(results, cells, name, kind, [scores.get((cell, name), {}) for cell in ids])


def _evaluated(
    results: Results, cells: Sequence[Cell], name: str, kind: str, rows: Sequence[Mapping[str, Any]]
) -> Candidate | str:
    ids = frozenset(cell.id for cell in cells)
    if obstacle := why_unscored(results, ids, name, rows):
        return obstacle
    comparability = results.evidence.comparability(Needs(ids, ids, frozenset(product(ids, (FINAL, name)))))
    # `run` does not repeat a cell for a shared warm-up, so that only spoils one with no other epoch.
    if any(row["shared_epochs"] == row["epochs_done"] for row in rows):
        comparability = replace(comparability, spoiled=(SHARED,))
    elif any(row["shared_epochs"] for row in rows):
        comparability = replace(
            comparability, remarks=(*comparability.remarks, "the machine was shared during a warm-up epoch")
        )
    if (cells[0].settings.get("stop_at") or {}).get("accuracy"):
        rows = [_with_scoring(row) for row in rows]
    parts = [[row[part] for row in rows] for part in ("test", "training", "adaptation")]
    if obstacle := why_unsound(comparability, chain(*parts)):
        return obstacle
    accuracy, training, adaptation = map(mean, parts)
    return replace(
        measured_candidate(
            results, cells, cells, rows, comparability, Column.model_validate({}), accuracy, exact(training)
        ),
        adaptation=exact(adaptation),
        evaluation=name,
        kind=kind,
        seed_joules=tuple(row["training"] + row["adaptation"] for row in rows),
    )


def _with_scoring(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """A cell that stops at an accuracy has to be scored after each epoch, so that is part of its training."""
    if not row["epochs_done"]:
        return row
    counted = row["adaptation"] if row["evaluation"] == FINAL else 0
    if None in (row["training"], row["all_scoring"], counted):
        return {**row, "training": None}
    return {**row, "training": row["training"] + row["all_scoring"] - counted}


def why_unscored(
    results: Results, cells: Collection[str], name: str, rows: Sequence[Mapping[str, Any]]
) -> str | None:
    """Why not all of these cells have a sound accuracy from this evaluation, if they do not."""
    stored = results.stored
    finished = stored.attempts.keys() & cells
    states = {getattr(stored.evaluations(cell).get(name), "state", "") for cell in finished if name != FINAL}
    stale = "stale" in states
    if name == FINAL:
        stale = any(metric.endswith("accuracy") for cell in finished for metric in stored.stale_metrics(cell))
    if stale or stored.stale.keys() & cells:
        return STALE
    if any(stored.attempts[cell].status == "diverged" for cell in finished):
        return DIVERGED
    if "impossible" in states:
        return IMPOSSIBLE
    if not all(rows):
        return NOT_RUN
    return UNKNOWN if any(math.isnan(row["validation"] or 0) for row in rows) else None


def why_unsound(comparability: Comparability, numbers: Iterable[float | None]) -> str | None:
    if comparability.missing:
        return STALE if comparability.stale else NOT_RUN
    if comparability.diverged:
        return DIVERGED
    if len(comparability.hardware) > 1:
        return "metered on more than one kind of hardware"
    if not all(number is not None and math.isfinite(number) for number in numbers):
        return UNKNOWN
    if comparability.spoiled:
        return f"with energy that is not comparable: {comparability.spoiled[0]}"
    return None


def measured_candidate(
    results: Results,
    cells: Sequence[Cell],
    metered: Sequence[Cell],
    rows: Sequence[Mapping[str, Any]],
    comparability: Comparability,
    column: Column,
    accuracy: float,
    joules: Fraction,
) -> Candidate:
    """`cells` gave the accuracy and `rows`, and `metered` gave the joules of training."""
    settings, attempts = common_settings(cells), [results.attempts[cell.id] for cell in cells]
    chosen_on = "test" if any(row["validation"] is None for row in rows) else "validation"
    seed_scores = tuple(row[chosen_on] for row in rows)
    hardware, pipeline = "".join(comparability.hardware), metered[0].settings["pipeline"]
    meters = describe_meters(comparability.hardware, comparability.sources).removesuffix(f", on {hardware}")
    images = round(mean(attempt.train_images or 0 for attempt in attempts))
    labels = round(mean(attempt.labelled_images or 0 for attempt in attempts))
    # An earlier release did not record the size of the kNN bank.
    bank = bank_size(settings, images, round(images / settings["fraction"]))
    peaks = [attempt.peak_training_bytes or 0 for attempt in attempts]

    # A method's own label_fraction stays in its settings when labels_per_class takes its place.
    asked_share = None if settings.get("labels_per_class") else settings.get("label_fraction")

    basis, assumptions = [energy_origin([(column, comparability)])], []
    if column.assumes:
        assumptions.append(f"Energy assumes {column.assumes}.")
    if (length := min(cell.settings["epochs"] for cell in metered)) < settings["epochs"]:
        basis.append("extrapolated")
        assumptions.append(
            f"Energy is extrapolated from {length:,} metered epochs to {settings['epochs']:,}."
        )
    if settings.get("pipeline") != pipeline:
        assumptions.append(f"Accuracy comes from separate runs, in the {settings.get('pipeline')} pipeline.")
    if is_pretrained(settings):
        assumptions.append("The energy that made the pretrained weights is not counted.")
    return Candidate(
        Setup(
            settings["dataset"],
            hardware,
            pipeline,
            meters,
            tuple(sorted(comparability.conditions)),
            chosen_on,
        ),
        settings,
        accuracy,
        joules,
        training_labels=labels,
        total_labels=round(mean(row["total_labels"] or bank for row in rows)),
        label_share=(asked_share or labels / images) if labels else 0.0,
        validation=mean(seed_scores) if chosen_on == "validation" else None,
        peak_bytes=max(*peaks, *(row["peak_bytes"] or 0 for row in rows)) if all(peaks) else None,
        stopped_after=round(mean(one.epochs_done for one in attempts)) if settings.get("stop_at") else None,
        cells=tuple(cells),
        seed_scores=seed_scores,
        basis=tuple(basis),
        assumptions=tuple(assumptions),
        caveats=tuple(dict.fromkeys((*comparability.objections, *comparability.remarks))),
    )
