"""A cell with all that another process needs to run it."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from repro.machine.host import allowed_cores
from repro.store.attempts import CHECKPOINT, Attempt, new_folder, read_attempts
from repro.store.cells import CellState, cell_state
from repro.store.evaluations import (
    StoredEvaluation,
    accuracy_in_words,
    evaluations_of,
    needs_scoring,
    spoiled_records,
)
from repro.store.spoiled import why_spoiled
from repro.study.plan import Cell
from repro.training.sizes import DataSizes


@dataclass(frozen=True)
class WorkerConfig:
    """What a worker process is started for. A cell that needs another configuration needs another worker."""

    device: str
    threads: int | None  # the most that it may use; None leaves a command its own choice
    commands: bool = False  # it runs cells' commands, and imports no torch
    keep_memory: bool = False  # freed memory is kept, which spares a CPU step its page faults
    environment: dict[str, str] = field(default_factory=dict)  # further variables, set before CUDA starts


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """What the runner knows of a cell, whether it trains a network or runs a script."""

    cell: Cell
    root: Path
    digests: dict[str, str]
    study_folder: Path = Path()
    not_before: str = ""  # for a cell to be run again, the time before which a result does not count

    @property
    @abstractmethod
    def epochs(self) -> int | None:
        """How many it trains for, with checkpoints to resume from. None where only the script knows."""

    @property
    @abstractmethod
    def epoch_images(self) -> float:
        """An epoch's weight in the progress of a run."""

    @property
    @abstractmethod
    def paths(self) -> list[Path]:
        """The files and folders that it reads, which a container must be given."""

    @abstractmethod
    def worker_config(self, device: str, threads: int | None, named: bool = True) -> WorkerConfig:
        """The worker that it needs on a device, which the user may or may not have `named`.

        `threads` is its share of the cores if it runs beside other cells, and None if it runs alone.
        """

    @abstractmethod
    def accuracies(self, attempt: Attempt) -> list[str]:
        """Each accuracy of a finished attempt, in words that say whose it is."""

    def result(self) -> Attempt | None:
        """The finished and evaluated attempt that makes running this job needless, if there is one."""
        attempt = self.trained()
        return None if attempt and needs_scoring(attempt, self.cell, self.digests) else attempt

    def spoiled(self) -> str | None:
        """Why the energy of this job's result cannot be used, if it is an exclusive cell and it cannot."""
        attempt = self.trained() if self.cell.exclusive else None
        return why_spoiled(attempt) if attempt else None

    def spoiled_evaluations(self) -> set[Path]:
        """The files of an exclusive cell's evaluations that were metered while something else ran."""
        attempt = self.trained() if self.cell.exclusive else None
        return spoiled_records(attempt, self.cell, self.digests) if attempt else set()

    def trained(self) -> Attempt | None:
        """The finished attempt that makes training needless, though it may lack evaluations."""
        attempt = self.state().trained
        return attempt if attempt and attempt.updated_at > self.not_before else None

    def state(self) -> CellState:
        return cell_state(self.cell, read_attempts(self.root, self.cell.id), self.digests)

    def epochs_left(self) -> int:
        if self.epochs is None or self.trained():
            return 0
        attempt = self.state().unfinished
        return self.epochs - (attempt.epochs_done if attempt else 0)

    def open_attempt(self) -> Attempt:
        """Under the cell's lock: the attempt to resume, or a new one after a failure with no checkpoint."""
        attempt = self.state().unfinished
        if attempt is None or (attempt.status == "failed" and not (attempt.folder / CHECKPOINT).exists()):
            return self.new_attempt()
        attempt.status, attempt.reason = "running", None
        return attempt

    def new_attempt(self) -> Attempt:
        digests = {name: self.digests[subject] for name, subject in self.cell.subjects().items()}
        return Attempt(
            new_folder(self.root, self.cell.id),
            self.cell.id,
            json.dumps(self.cell.settings),
            digests["data_digest"],
            digests["method_revision"],
            digests["plugin_digest"],
        )

    def record_failure(self, reason: str) -> None:
        if self.trained():  # an evaluation failed, which must not hide the training
            return
        attempt = self.open_attempt()
        attempt.status, attempt.reason = "failed", reason
        attempt.save()


@dataclass(frozen=True, kw_only=True)
class TrainingJob(Job):
    data_dir: Path
    data: DataSizes
    plugins: tuple[Path, ...] = ()
    weights: Path | None = None

    @property
    def epochs(self) -> int:
        return int(self.cell.settings["epochs"])

    @property
    def epoch_images(self) -> float:
        settings, available = self.cell.settings, self.data.train + self.data.unlabelled
        return min(settings["fraction"] * available, settings["max_images"] or available)

    @property
    def paths(self) -> list[Path]:
        datasets = [cell.dataset(self.study_folder) for cell in self.cell.on_each_dataset()]
        folders = [
            path for one in datasets if not isinstance(one, str) for path in (one.folder, one.unlabelled)
        ]
        named = (self.data_dir, *folders, self.weights, *self.plugins)
        return [self.study_folder, *(Path(path) for path in named if path)]

    def worker_config(self, device: str, threads: int | None, named: bool = True) -> WorkerConfig:
        # Alone, the reference pipeline allocates as an ordinary script would.
        keep_memory = device == "cpu" and (threads is not None or self.cell.settings["pipeline"] == "fast")
        return WorkerConfig(device, threads or allowed_cores(), keep_memory=keep_memory)

    def accuracies(self, attempt: Attempt) -> list[str]:
        stored = evaluations_of(attempt, self.cell, self.digests).items()
        scores = [("kNN", attempt.metrics())]
        scores += [(name, found.metrics) for name, found in stored if isinstance(found, StoredEvaluation)]
        return [f"{name} {words}" for name, metrics in scores if (words := accuracy_in_words(metrics))]
