"""Stored evaluations: ATTEMPT/evaluations/KIND-HASH.parquet, each one row with its numbers and its cost."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from repro.accuracy import in_words
from repro.store.attempts import HEADS, WEIGHTS, Attempt, now, same_validation
from repro.store.parquet import ENERGY, METRICS, DamagedError, read_table, write_rows
from repro.store.spoiled import shared_after_warm_up
from repro.study.evaluations import Kind, is_current
from repro.study.plan import Cell

PHASE = "evaluation"
EVALUATIONS = "evaluations"  # their folder in an attempt

Records = Mapping[str, dict[str, Any]]
"""The row of each of an attempt's stored evaluations, by its key."""

EVALUATION = pa.schema(
    {
        "kind": pa.string(),
        "settings": pa.string(),
        "revisions": pa.string(),
        "data_digest": pa.string(),
        "validation_digest": pa.string(),
        "metrics": pa.list_(pa.struct(METRICS)),
        "energy": pa.list_(pa.struct(ENERGY)),
        "labels": pa.int64(),
        "total_labels": pa.int64(),
        "seconds": pa.float64(),
        "joules": pa.float64(),
        "peak_training_bytes": pa.int64(),
        "hardware": pa.string(),
        "precision_used": pa.string(),
        "code_version": pa.string(),
        "packages": pa.string(),
        "power_limit_watts": pa.float64(),
        "notes": pa.list_(pa.string()),
        "problem": pa.string(),
        "finished_at": pa.string(),
    }
)


@dataclass
class StoredEvaluation:
    """One evaluation of one attempt's network."""

    kind: str
    settings: str  # JSON
    revisions: str  # JSON
    data_digest: str | None = None
    validation_digest: str | None = None
    metrics: list[dict[str, Any]] = field(default_factory=list)  # split, metric and value
    energy: list[dict[str, Any]] = field(default_factory=list)  # rows as in `energy`, of the phase PHASE
    labels: int = 0  # those that it was fitted to, which are all that it chose on
    total_labels: int = 0  # those and the training's, each image counted once
    # What it would cost alone. `energy` leaves out the features that were there already.
    seconds: float = 0.0
    joules: float | None = None
    peak_training_bytes: int | None = None  # of fine-tuning
    hardware: str | None = None
    precision_used: str | None = None
    code_version: str | None = None
    packages: str | None = None  # JSON
    power_limit_watts: float | None = None
    notes: list[str] = field(default_factory=list)
    problem: str | None = None  # why this cell cannot be scored in this way, however often it is tried
    finished_at: str = field(default_factory=now)

    @property
    def spoiled(self) -> str | None:
        """Why its energy is not its own, if something else ran beside it."""
        return shared_after_warm_up(self.energy)

    def save(self, attempt: Attempt, evaluation: Kind) -> None:
        write_rows(record_path(attempt, evaluation), [vars(self)], EVALUATION)


@dataclass(frozen=True)
class Missing:
    """Why an evaluation has no current numbers. `repro run` computes those that are pending or stale."""

    state: Literal["pending", "stale", "no_weights", "impossible"]
    reason: str


def accuracy_in_words(metrics: Iterable[Mapping[str, Any]]) -> str | None:
    """The test accuracy among these rows of split, metric and value, with what is needed to judge it."""
    test = {row["metric"]: row["value"] for row in metrics if row["split"] == "test"}
    return f"test {in_words(test)}" if "accuracy" in test else None


def record_path(attempt: Attempt, evaluation: Kind) -> Path:
    return attempt.folder / EVALUATIONS / f"{evaluation.key}.parquet"


def weights_path(attempt: Attempt, evaluation: Kind) -> Path:
    """Where an evaluation keeps what it fitted."""
    return record_path(attempt, evaluation).with_suffix(".safetensors")


def lacks_weights(attempt: Attempt, needs_heads: bool) -> str | None:
    """Why the attempt's network cannot be rebuilt, if it cannot."""
    if not (attempt.folder / WEIGHTS).exists():
        return "its weights were not kept"
    if needs_heads and not (attempt.folder / HEADS).exists():
        return "the weights of its heads were not kept"
    return None


def _read(path: Path) -> StoredEvaluation:
    try:
        (row,) = read_table(path).to_pylist()
        return StoredEvaluation(**row)
    except (DamagedError, TypeError, ValueError) as error:
        raise DamagedError(path, "it is not a whole evaluation", alone=True) from error


def read_records(attempt: Attempt) -> Records:
    return {path.stem: vars(_read(path)) for path in (attempt.folder / EVALUATIONS).glob("[!.]*.parquet")}


def evaluation_of(
    attempt: Attempt, cell: Cell, name: str, digests: Mapping[str, str], records: Records | None = None
) -> StoredEvaluation | Missing:
    """One of the cell's evaluations of a finished attempt. With its `records`, no file is opened."""
    evaluation = cell.evaluations[name]
    if records is None:
        stored = _read(path) if (path := record_path(attempt, evaluation)).exists() else None
    else:
        stored = StoredEvaluation(**row) if (row := records.get(evaluation.key)) else None
    scored, changed = cell.on(evaluation.dataset), None
    images = digests.get(scored.subjects()["data_digest"]) if evaluation.dataset else None
    used = json.loads(stored.revisions) if stored else {}
    if stored and not all(is_current(name, used.get(name), cell.settings) for name in evaluation.computes):
        changed = "the way that it is computed has changed"
    elif stored and images not in (None, stored.data_digest):
        changed = "the images of its data set have changed"
    elif stored and not same_validation(stored.validation_digest, scored, digests):
        changed = "the validation images have changed"
    elif stored and stored.problem:
        return Missing("impossible", f"the evaluation '{name}' cannot be computed: {stored.problem}")
    elif stored:
        return stored
    if changed:
        return Missing("stale", f"the evaluation '{name}' is stale: {changed}")
    if lacking := lacks_weights(attempt, evaluation.needs_heads):
        return Missing("no_weights", f"the evaluation '{name}' needs the cell trained again: {lacking}")
    return Missing("pending", f"the evaluation '{name}' has not been run")


def evaluations_of(
    attempt: Attempt, cell: Cell, digests: Mapping[str, str], records: Records | None = None
) -> dict[str, StoredEvaluation | Missing]:
    """For each of the cell's evaluations, what is stored for a finished attempt, or why nothing is."""
    return {name: evaluation_of(attempt, cell, name, digests, records) for name in cell.evaluations}


def to_evaluate(attempt: Attempt, cell: Cell, digests: Mapping[str, str]) -> list[str]:
    """The names of the evaluations that `repro run` has yet to compute from the stored weights."""
    return [
        name
        for name, found in evaluations_of(attempt, cell, digests).items()
        if isinstance(found, Missing)
        and found.state != "impossible"
        and not lacks_weights(attempt, cell.evaluations[name].needs_heads)
    ]


def spoiled_records(attempt: Attempt, cell: Cell, digests: Mapping[str, str]) -> set[Path]:
    """The files of an exclusive cell's spoiled evaluations. One that is deleted is computed again."""
    if not cell.exclusive:
        return set()
    return {
        record_path(attempt, cell.evaluations[name])
        for name, found in evaluations_of(attempt, cell, digests).items()
        if isinstance(found, StoredEvaluation)
        and found.spoiled
        and not lacks_weights(attempt, cell.evaluations[name].needs_heads)
    }


def to_rescore(attempt: Attempt, cell: Cell, digests: Mapping[str, str]) -> frozenset[str]:
    """The stale final numbers that the stored weights give again. No other epoch's weights are kept."""
    stale = attempt.stale_in(cell, digests) - {"best_accuracy"}
    if stale and lacks_weights(attempt, cell.settings.get("geometry_layer") == "projector"):
        return frozenset()
    return stale


def needs_scoring(attempt: Attempt, cell: Cell, digests: Mapping[str, str]) -> bool:
    """Whether a finished attempt leaves work for `repro run`, though no training."""
    return bool(to_rescore(attempt, cell, digests) or to_evaluate(attempt, cell, digests))
