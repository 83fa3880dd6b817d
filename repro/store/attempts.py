"""Attempts: ROOT/cells/CELL/ATTEMPT/, and the rule for which one counts."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_type_hints

import pyarrow as pa

from repro.store.parquet import SCHEMAS, DamagedError, read_table, write_rows
from repro.study.plan import Cell, Plan

RECORD = "attempt.parquet"
# Until it finishes. The name differs so that copying an older folder over this one cannot undo a result.
PROGRESS = "progress.parquet"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "backbone.safetensors"

Status = Literal["running", "failed", "finished", "diverged"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass
class Attempt:
    """One try at a cell: the row of `attempt.parquet`, which is written last and vouches for the rest."""

    folder: Path
    cell_id: str
    settings: str  # JSON
    data_digest: str
    method_revision: str
    plugin_digest: str
    status: Status = "running"
    reason: str | None = None
    started_at: str = field(default_factory=now)
    updated_at: str = field(default_factory=now)
    epochs_done: int = 0

    code_version: str | None = None
    packages: str | None = None  # JSON
    hardware: str | None = None
    device: str | None = None
    driver: str | None = None
    power_limit_watts: float | None = None
    idle_watts: float | None = None
    precision_used: str | None = None
    cuda_graph: bool | None = None
    workers_used: int | None = None
    knn_k_used: int | None = None
    notes: list[str] = field(default_factory=list)

    train_images: int | None = None
    labelled_images: int | None = None
    steps_per_epoch: int | None = None
    parameters: int | None = None
    accuracy: float | None = None
    best_accuracy: float | None = None
    alignment: float | None = None
    uniformity: float | None = None
    vci: float | None = None
    divergence_mean: float | None = None
    divergence_max: float | None = None
    intra_class_distance: float | None = None
    peak_device_bytes: int | None = None
    peak_host_bytes: int | None = None

    @property
    def finished(self) -> bool:
        return self.status in ("finished", "diverged")

    @property
    def digests(self) -> tuple[str, str, str]:
        return self.data_digest, self.method_revision, self.plugin_digest

    def agrees(self, cell: Cell, digests: Mapping[str, str]) -> bool:
        """Whether it was made from the data, method and plugin that `digests` describes."""
        return all(getattr(self, name) == digests.get(subject) for name, subject in cell.subjects().items())

    def save(self) -> None:
        self.updated_at = now()
        write_rows(self.folder / (RECORD if self.finished else PROGRESS), [vars(self)], ATTEMPT)

    def table(self, name: str) -> pa.Table:
        """A finished attempt's `epochs`, `energy` or `embeddings`."""
        path = self.folder / f"{name}.parquet"
        if name == "embeddings" and not path.exists():
            return SCHEMAS[name].empty_table()
        return read_table(path)


def _schema() -> pa.Schema:
    kinds = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list[str]: pa.list_(pa.string())}
    kinds |= {kind | None: arrow for kind, arrow in kinds.items()}  # type: ignore[misc]
    hints = get_type_hints(Attempt)
    return pa.schema({f.name: kinds.get(hints[f.name], pa.string()) for f in fields(Attempt)[1:]})


ATTEMPT = _schema()


def cell_folder(root: Path, cell_id: str) -> Path:
    return root / "cells" / cell_id


def new_folder(root: Path, cell_id: str) -> Path:
    """A name that no other machine will pick, so that results folders merge by copying."""
    return cell_folder(root, cell_id) / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def read_attempts(root: Path, cell_id: str) -> list[Attempt]:
    """A cell's attempts, oldest first."""
    attempts = []
    for folder in cell_folder(root, cell_id).glob("*/"):
        path = folder / RECORD if (folder / RECORD).exists() else folder / PROGRESS
        if not path.exists():
            continue
        try:
            (row,) = read_table(path).to_pylist()
            attempts.append(Attempt(folder, **row))
        except (TypeError, ValueError) as error:
            raise DamagedError(path, error) from error
    return sorted(attempts, key=lambda attempt: (attempt.updated_at, attempt.folder.name))


def stored_cells(root: Path) -> list[str]:
    return sorted(path.name for path in (root / "cells").glob("*/"))


def latest_finished(attempts: Iterable[Attempt], cell: Cell, digests: Mapping[str, str]) -> Attempt | None:
    agreeing = [attempt for attempt in attempts if attempt.finished and attempt.agrees(cell, digests)]
    return agreeing[-1] if agreeing else None


def current_digests(plan: Plan, history: Mapping[str, Sequence[Attempt]]) -> dict[str, str]:
    """One digest for each subject: what `run` last saw for this study or, failing that, the newest stored.

    A folder gets no such fallback, since another study's folder may go by the same name.
    """
    stored = [(attempt, cell) for cell in plan.cells for attempt in history[cell.id]]
    newest = {
        subject: getattr(attempt, name)
        for attempt, cell in sorted(stored, key=lambda pair: (pair[0].finished, pair[0].updated_at))
        for name, subject in cell.subjects().items()
        if not subject.startswith("folder:")
    }
    return newest | plan.digests


def counted_attempts(root: Path, plan: Plan) -> dict[str, Attempt]:
    """For each finished cell, the attempt that counts: the last to finish with the current digests."""
    history = {cell.id: read_attempts(root, cell.id) for cell in plan.cells}
    digests = current_digests(plan, history)
    return {
        cell.id: attempt
        for cell in plan.cells
        if (attempt := latest_finished(history[cell.id], cell, digests))
    }
