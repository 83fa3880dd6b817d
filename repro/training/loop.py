"""One attempt at a cell, from its start or its checkpoint to its stored result."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from repro.store.attempts import (
    CHECKPOINT,
    LIVE_EPOCHS,
    Attempt,
    current_revisions,
    metric_rows,
    read_attempts,
)
from repro.store.parquet import SCHEMAS, write_rows
from repro.store.spoiled import shared_after_warm_up
from repro.training import provenance, targets
from repro.training.checkpoint import Checkpoint, DamagedCheckpointError, History
from repro.training.graph import CaptureError
from repro.training.memory import step_bytes
from repro.training.metering import EnergyRows, Metering
from repro.training.optimiser import learning_rate
from repro.training.steps import should_compile
from repro.training.trainer import Trainer
from repro.training.weights import save_network

log = logging.getLogger(__name__)

LIVE_SECONDS = 5  # between writes of the epochs so far, for whoever is watching


class StoppedError(Exception):
    """Raised by `Conditions.tick` to end the attempt at its last whole epoch."""


class Scorer(Protocol):
    """How the loop scores its network."""

    splits: tuple[str, ...]  # those of validation and test that the cell has
    chance: float | None  # the test accuracy of always guessing the commonest class

    def accuracies(self, splits: Sequence[str]) -> dict[tuple[str, str], float]:
        """kNN accuracy, overall and of each class, by split and metric."""

    def forget(self) -> None:
        """Let go of what it has computed, since the network is about to change."""

    def describe(self, attempt: Attempt) -> list[dict[str, Any]]:
        """Put the geometry into an attempt, and give the rows of its `embeddings` table."""


@dataclass(frozen=True)
class Conditions:
    exclusive: bool
    tick: Callable[[float], None]  # called after every batch, with the epochs done
    after_epoch: Callable[[dict[str, Any], EnergyRows, float | None], None] = lambda row, energy, chance: None


class Loop:
    def __init__(self, attempt: Attempt, metering: Metering, conditions: Conditions):
        self.attempt, self.metering, self.conditions = attempt, metering, conditions
        self.history = History()
        self.warm_from = math.inf
        self.scores: dict[tuple[str, str], float] = {}  # of the network as it is now

    @property
    def done(self) -> int:
        return len(self.history.epochs)

    def run(
        self, build: Callable[[], Trainer], scorer_of: Callable[[Trainer, Callable[[], None]], Scorer]
    ) -> None:
        with self.metered("startup"):
            trainer = build()
            scorer = scorer_of(trainer, lambda: self.conditions.tick(self.done))
            targets.check(trainer.settings.stop_at, scorer.splits)
            checkpoint = self.start(trainer)
        self.warm_from = self.done + trainer.settings.meter_warmup_epochs + 1
        try:
            self.train(trainer, scorer, checkpoint)
            self.finish(trainer, scorer, checkpoint)
        except StoppedError:
            self.save(checkpoint)
            raise
        except Exception:
            # Running out of memory, or losing a loader worker, leaves the last whole epoch intact.
            with suppress(Exception):
                self.save(checkpoint)
            raise

    @contextmanager
    def metered(self, phase: str, ahead: int = 0) -> Iterator[EnergyRows]:
        """Meter a block, and file it under the epochs done by its end, or under one `ahead` of those."""
        with self.metering.window(phase) as rows:
            yield rows
        epoch = self.done + ahead
        self.history.energy += [row | {"epoch": epoch, "warmup": epoch < self.warm_from} for row in rows]

    def start(self, trainer: Trainer) -> Checkpoint:
        attempt, settings = self.attempt, trainer.settings
        checkpoint = Checkpoint(attempt.folder / CHECKPOINT, trainer.state())
        if checkpoint.path.exists():
            try:
                self.history = checkpoint.resume()
                log.info("Resuming %s after epoch %d.", attempt.cell_id, self.done)
            except DamagedCheckpointError as error:
                log.warning("%s. The cell starts again from its first epoch.", error)
        attempt.cuda_graph = False
        if trainer.wants_graph and self.done < settings.epochs:
            so_far = bool(attempt.compiled) if self.done else None
            compiled = should_compile(settings, len(trainer.batch_sizes), self.conditions.exclusive, so_far)
            try:
                trainer.capture(self.done + 1, compiled)
                attempt.cuda_graph = True
            except CaptureError as error:
                log.warning("%s runs eagerly, with no CUDA graph: %s.", attempt.cell_id, error)
        if not self.done or attempt.compiled is None:
            attempt.compiled, attempt.spoiled = trainer.compiled, None
        provenance.describe(attempt, trainer, self.metering.meter, resumed=self.done > 0)
        attempt.data_summary = list(trainer.dataset.summary)
        attempt.validation_digest = trainer.dataset.validation_digest
        attempt.epochs_done = self.done
        attempt.save()
        return checkpoint

    def train(self, trainer: Trainer, scorer: Scorer, checkpoint: Checkpoint) -> None:
        settings, target = trainer.settings, trainer.settings.stop_at
        saved_at = shown_at = time.monotonic()
        while self.done < settings.epochs and not self.abandoned() and not targets.met(target, self.history):
            epoch, self.scores = self.done + 1, {}
            scorer.forget()
            with self.metered("train", ahead=1) as energy:
                loss = trainer.train_epoch(epoch, self.step_counter(len(trainer.batch_sizes)))
            if trainer.compiled != self.attempt.compiled:
                self.attempt.compiled, self.attempt.spoiled = True, "only some of its epochs were compiled"
            row = {"epoch": epoch, "loss": loss, "lr": learning_rate(settings, epoch)}
            self.history.epochs.append(row | {"seconds": energy[0]["seconds"]})

            scheduled = settings.eval_every and epoch % settings.eval_every == 0
            if target and target.accuracy:
                self.evaluate(scorer, scorer.splits)
            elif scorer.splits and (scheduled or epoch == settings.epochs or self.abandoned()):
                self.evaluate(scorer, ["test"])
            saving = time.monotonic() - saved_at >= settings.checkpoint_seconds
            # A GPU copies its state sooner than its energy can be read, so the copy joins the next window.
            with self.metered("checkpoint") if saving or trainer.device.type == "cpu" else nullcontext():
                checkpoint.hold(self.history)
                if saving:
                    self.save(checkpoint)
                    saved_at = time.monotonic()
                if time.monotonic() - shown_at >= LIVE_SECONDS:
                    self.write("epochs", self.history.epochs, LIVE_EPOCHS)
                    shown_at = time.monotonic()
            self.conditions.after_epoch(self.history.epochs[-1], energy, scorer.chance)

    def evaluate(self, scorer: Scorer, splits: Sequence[str]) -> None:
        with self.metered("eval"):
            self.scores = scorer.accuracies(splits)
        for row in self.history.epochs[-1:]:
            row["accuracy"] = self.scores["test", "accuracy"]
            row["validation_accuracy"] = self.scores.get(("validation", "accuracy"))

    def step_counter(self, steps: int) -> Callable[[], None]:
        counter = itertools.count(1)
        return lambda: self.conditions.tick(self.done + next(counter) / steps)

    def diverged_at(self) -> int | None:
        return next((row["epoch"] for row in self.history.epochs if not math.isfinite(row["loss"])), None)

    def abandoned(self) -> bool:
        """A diverged cell stops, unless its energy is the point."""
        return not self.conditions.exclusive and self.diverged_at() is not None

    def save(self, checkpoint: Checkpoint) -> None:
        checkpoint.write()
        self.attempt.epochs_done = checkpoint.epochs_on_disk
        self.attempt.save()

    def write(self, table: str, rows: Sequence[dict[str, Any]], file: str | None = None) -> None:
        named = [row | {"cell_id": self.attempt.cell_id} for row in rows]
        write_rows(self.attempt.folder / (file or f"{table}.parquet"), named, SCHEMAS[table])

    def finish(self, trainer: Trainer, scorer: Scorer, checkpoint: Checkpoint) -> None:
        settings, epochs, diverged = trainer.settings, self.history.epochs, self.diverged_at()
        result = replace(
            self.attempt,
            status="diverged" if diverged else "finished",
            reason=f"The loss stopped being finite in epoch {diverged}." if diverged else None,
            epochs_done=self.done,
            metric_revisions=current_revisions(),
            **targets.outcome(settings, self.history),
        )
        if scorer.splits and not (epochs and "accuracy" in epochs[-1]):
            self.evaluate(scorer, ["test"])
        with self.metered("metrics"):
            if missing := [split for split in scorer.splits if (split, "accuracy") not in self.scores]:
                self.scores = self.scores | scorer.accuracies(missing)
            embeddings = scorer.describe(result)
        result = replace(result, **provenance.peak_memory(trainer.device, checkpoint.held_bytes))
        if self.scores:
            result.accuracy = self.scores["test", "accuracy"]
            result.validation_accuracy = self.scores.get(("validation", "accuracy"))
            result.best_accuracy = max([result.accuracy, *(row.get("accuracy", 0) for row in epochs)])
            result.save_metrics(metric_rows(self.scores))
        if self.conditions.exclusive:
            result.spoiled = result.spoiled or shared_after_warm_up(self.history.energy)

        if settings.keep_weights:
            save_network(trainer.method, trainer.dataset, result.folder)
        if epochs:
            result.cuda_graph = result.cuda_graph and trainer.graphed
        result.peak_training_bytes = step_bytes(trainer)
        self.write("epochs", epochs)
        self.write("energy", self.history.energy)
        if embeddings:
            self.write("embeddings", embeddings)
        result.save()
        self.attempt = result
        # The progress record stays, since a reader may be about to open it.
        for earlier in read_attempts(result.folder.parents[2], result.cell_id):
            if earlier.digests == result.digests:
                folder = earlier.folder
                for leftover in (folder / CHECKPOINT, folder / LIVE_EPOCHS, *folder.glob(".*.partial")):
                    leftover.unlink(missing_ok=True)
