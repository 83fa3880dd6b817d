"""Attempts: ROOT/cells/CELL/ATTEMPT/, each one try at a cell."""

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_type_hints

import pyarrow as pa

from repro.store import format1
from repro.store.parquet import METRICS, SCHEMAS, DamagedError, read_table, write_rows
from repro.study.evaluations import REVISIONS, is_current
from repro.study.plan import Cell

RECORD = "attempt.parquet"
# Until it finishes. The name differs so that copying an older folder over this one cannot undo a result.
PROGRESS = "progress.parquet"
LIVE_EPOCHS = "progress-epochs.parquet"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "backbone.safetensors"
HEADS = "heads.safetensors"  # the rest of the method's network
# The record again, after stale final numbers were computed anew from the weights. The first stays as it is.
RESCORED = "rescored-{}.parquet"

# A trained cell's final numbers, each with the computation whose revision it depends on.
FINAL_METRICS = {
    "accuracy": "knn",
    "best_accuracy": "knn",
    "validation_accuracy": "knn",
    "alignment": "alignment",
    "uniformity": "uniformity",
    "vci": "vci",
    "divergence_mean": "class_geometry",
    "divergence_max": "class_geometry",
    "intra_class_distance": "class_geometry",
}

Status = Literal["running", "failed", "finished", "diverged"]


def current_revisions() -> str:
    return json.dumps({metric: REVISIONS[computation] for metric, computation in FINAL_METRICS.items()})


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
    metric_revisions: str = field(default_factory=current_revisions)  # JSON
    validation_digest: str | None = None
    validation_accuracy: float | None = None
    stopped_by: str | None = None  # "accuracy" or "energy", if `stop_at` ended the training
    epochs_to_target: int | None = None  # when validation accuracy first reached `stop_at`'s
    joules_to_target: float | None = None
    spoiled: str | None = None  # why an exclusive cell's energy is not its own
    data_summary: list[str] = field(default_factory=list)
    weights_digest: str | None = None  # of the pretrained weights that it started from
    batch_transport: str | None = None
    pin_memory_used: bool | None = None
    threads_used: int | None = None
    peak_training_bytes: int | None = None
    total_labels: int | None = None  # of training, the kNN bank and `stop_at`, each image counted once
    compiled: bool | None = None  # whether its steps ran through torch.compile
    image_size_used: int | None = None
    pixel_mean_used: list[float] | None = None
    pixel_std_used: list[float] | None = None

    # Of a script. `packages` is then its own Python's, and paths start at the study's folder.
    script_command: str | None = None
    script_commit: str | None = None
    script_edits: list[str] = field(default_factory=list)  # the tracked files that differ from that commit
    watched: str | None = None  # JSON: the digest of each file that it may have read
    written: str | None = None  # JSON: the digest in which it left each file that changed while it ran
    script_workers: bool | None = None  # whether several copies of one program ran at once

    @property
    def finished(self) -> bool:
        return self.status in ("finished", "diverged")

    @property
    def digests(self) -> tuple[str, str, str]:
        return self.data_digest, self.method_revision, self.plugin_digest

    def agrees(self, cell: Cell, digests: Mapping[str, str]) -> bool:
        """Whether it was made from the data, method and plugin that `digests` describes."""
        chosen_on_validation = (cell.settings.get("stop_at") or {}).get("accuracy") is not None
        if chosen_on_validation and not same_validation(self.validation_digest, cell, digests):
            return False
        return not cell.outdated(vars(self), digests)

    @property
    def stale_metrics(self) -> frozenset[str]:
        """The final numbers that were computed in a way that has since been mended."""
        if self.metric_revisions == current_revisions():
            return frozenset()
        used, settings = json.loads(self.metric_revisions), json.loads(self.settings)
        return frozenset(
            metric
            for metric, computation in FINAL_METRICS.items()
            if getattr(self, metric) is not None and not is_current(computation, used.get(metric), settings)
        )

    def stale_in(self, cell: Cell, digests: Mapping[str, str]) -> frozenset[str]:
        """`stale_metrics`, and the validation accuracy if the validation images have changed."""
        if cell.command:  # a script computes its own numbers
            return frozenset()
        if self.validation_accuracy is None or same_validation(self.validation_digest, cell, digests):
            return self.stale_metrics
        return self.stale_metrics | {"validation_accuracy"}

    def metrics(self) -> list[dict[str, Any]]:
        """Its own numbers as rows of split, metric and value: the final ones, and those saved apart."""
        rows = {
            (split_of(metric), metric.removeprefix("validation_")): value
            for metric in FINAL_METRICS
            if (value := getattr(self, metric)) is not None
        }
        if (path := self.folder / "metrics.parquet").exists():
            rows = {
                (row["split"], row["metric"]): row["value"] for row in read_table(path).to_pylist()
            } | rows
        return metric_rows(rows)

    def save_metrics(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Store numbers that have no column, such as a script's or a class's accuracy, before `save`."""
        write_rows(self.folder / "metrics.parquet", rows, METRICS)

    def save_rescored(self) -> None:
        """Store a finished attempt's new final numbers. It keeps its time, and so its place in order."""
        write_rows(self.folder / RESCORED.format(_unique_name()), [vars(self)], ATTEMPT)

    def save(self) -> None:
        self.updated_at = now()
        write_rows(self.folder / (RECORD if self.finished else PROGRESS), [vars(self)], ATTEMPT)

    def epochs_so_far(self) -> pa.Table:
        """An unfinished attempt's `epochs`, as they were a few seconds ago."""
        try:
            return read_table(self.folder / LIVE_EPOCHS)
        except DamagedError:  # not written yet, or removed because the attempt has just finished
            return SCHEMAS["epochs"].empty_table()

    def table(self, name: str) -> pa.Table:
        """A finished attempt's `epochs`, `energy` or `embeddings`."""
        path = self.folder / f"{name}.parquet"
        if name == "embeddings" and not path.exists():
            return SCHEMAS[name].empty_table()
        return format1.table(name, read_table(path))


def metric_rows(values: Mapping[tuple[str, str], float]) -> list[dict[str, Any]]:
    return [{"split": split, "metric": metric, "value": value} for (split, metric), value in values.items()]


def split_of(metric: str) -> str:
    return "validation" if metric.startswith("validation_") else "test"


def validation_subject(cell: Cell) -> str:
    """The key, among a plan's digests, of the cell's validation images. Training does not depend on them."""
    return f"validation:{cell.subjects()['data_digest']}"


def same_validation(digest: str | None, cell: Cell, digests: Mapping[str, str]) -> bool:
    return digests.get(validation_subject(cell), digest or "") == (digest or "")


def _schema() -> pa.Schema:
    kinds = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list[str]: pa.list_(pa.string())}
    kinds[list[float]] = pa.list_(pa.float64())
    kinds |= {kind | None: arrow for kind, arrow in kinds.items()}  # type: ignore[misc]
    hints = get_type_hints(Attempt)
    return pa.schema({f.name: kinds.get(hints[f.name], pa.string()) for f in fields(Attempt)[1:]})


ATTEMPT = _schema()


def cell_folder(root: Path, cell_id: str) -> Path:
    return root / "cells" / cell_id


def _unique_name() -> str:
    """A name that no other machine will pick, so that results folders merge by copying."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def new_folder(root: Path, cell_id: str) -> Path:
    return cell_folder(root, cell_id) / _unique_name()


def _record(folder: Path) -> Path | None:
    """The file that has an attempt's latest row."""
    names = os.listdir(folder)  # noqa: PTH208 (far quicker)
    rescored = sorted((name for name in names if name.startswith("rescored-")), reverse=True)
    return next((folder / name for name in (*rescored, RECORD, PROGRESS) if name in names), None)


def read_attempts(root: Path, cell_id: str) -> list[Attempt]:
    """A cell's attempts, oldest first."""
    attempts = []
    for folder in cell_folder(root, cell_id).glob("*/"):
        if not (path := _record(folder)):
            continue
        try:
            (row,) = read_table(path).to_pylist()
            attempts.append(Attempt(folder, **format1.attempt_row(row)))
        except (TypeError, ValueError) as error:
            raise DamagedError(path, error) from error
    return sorted(attempts, key=lambda attempt: (attempt.updated_at, attempt.folder.name))


def stored_cells(root: Path) -> list[str]:
    return sorted(path.name for path in (root / "cells").glob("*/"))
