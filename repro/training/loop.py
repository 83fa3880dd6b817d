"""One attempt at a cell, from its start or its checkpoint to its stored result."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

import safetensors.torch

from repro.energy.meter import Meter
from repro.evaluation.scoring import Evaluation
from repro.files import atomic
from repro.store.attempts import CHECKPOINT, WEIGHTS, Attempt, read_attempts
from repro.store.parquet import SCHEMAS, write_rows
from repro.training import provenance
from repro.training.checkpoint import Checkpoint, DamagedCheckpointError, History, Row
from repro.training.graph import CaptureError
from repro.training.optimiser import learning_rate
from repro.training.trainer import Trainer

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """Raised by `Conditions.tick` to end the attempt at its last whole epoch."""


@dataclass(frozen=True)
class Conditions:
    exclusive: bool
    shared_components: frozenset[str]  # those that other cells of this run are using too
    tick: Callable[[float], None]  # called after every batch, with the epochs done


class Loop:
    def __init__(self, attempt: Attempt, meter: Meter, conditions: Conditions, hardware: str):
        self.attempt, self.meter, self.conditions, self.hardware = attempt, meter, conditions, hardware
        self.history = History()
        self.warm_from = math.inf

    @property
    def done(self) -> int:
        return len(self.history.epochs)

    def run(self, build: Callable[[], Trainer]) -> None:
        with self.metered("startup"):
            trainer = build()
            checkpoint = self.start(trainer)
        self.warm_from = self.done + trainer.settings.meter_warmup_epochs + 1
        evaluation = Evaluation(trainer, lambda: self.conditions.tick(self.done))
        try:
            self.train(trainer, evaluation, checkpoint)
            self.finish(trainer, evaluation, checkpoint)
        except StoppedError:
            self.save(checkpoint)
            raise
        except Exception:
            # Running out of memory, or losing a loader worker, leaves the last whole epoch intact.
            with suppress(Exception):
                self.save(checkpoint)
            raise

    @contextmanager
    def metered(self, phase: str, epoch: int | None = None) -> Iterator[None]:
        self.meter.start()
        yield
        readings = self.meter.stop()
        epoch = self.done if epoch is None else epoch
        for reading in readings:
            shared = reading.shared or reading.component in self.conditions.shared_components
            context = {"epoch": epoch, "phase": phase, "warmup": epoch < self.warm_from, "shared": shared}
            self.history.energy.append(asdict(reading) | context | {"hardware": self.hardware})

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
            try:
                trainer.capture()
                attempt.cuda_graph = True
            except CaptureError as error:
                log.warning("%s runs eagerly, with no CUDA graph: %s.", attempt.cell_id, error)
        provenance.describe(attempt, trainer, self.meter, resumed=self.done > 0)
        attempt.epochs_done = self.done
        attempt.save()
        return checkpoint

    def train(self, trainer: Trainer, evaluation: Evaluation, checkpoint: Checkpoint) -> None:
        settings = trainer.settings
        saved_at = time.monotonic()
        while self.done < settings.epochs and not self.abandoned():
            epoch = self.done + 1
            with self.metered("train", epoch):
                loss = trainer.train_epoch(epoch, self.step_counter(len(trainer.batch_sizes)))
            seconds = self.history.energy[-1]["seconds"]
            row: Row = {
                "epoch": epoch,
                "loss": loss,
                "lr": learning_rate(settings, epoch),
                "seconds": seconds,
            }
            self.history.epochs.append(row)
            scheduled = settings.eval_every and epoch % settings.eval_every == 0
            if scheduled or epoch == settings.epochs or self.abandoned():
                with self.metered("eval"):
                    row["accuracy"] = evaluation.accuracy()
            with self.metered("checkpoint"):
                checkpoint.hold(self.history)
                if time.monotonic() - saved_at >= settings.checkpoint_seconds:
                    self.save(checkpoint)
                    saved_at = time.monotonic()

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

    def finish(self, trainer: Trainer, evaluation: Evaluation, checkpoint: Checkpoint) -> None:
        attempt = self.attempt
        accuracies = [row["accuracy"] for row in self.history.epochs if "accuracy" in row]
        if not accuracies:
            with self.metered("eval"):
                accuracies = [evaluation.accuracy()]
        with self.metered("metrics"):
            figures, embeddings = evaluation.representation()

        if trainer.settings.keep_weights:
            weights = trainer.method.evaluated().state_dict()
            with atomic(attempt.folder / WEIGHTS) as scratch:
                scratch.write_bytes(
                    safetensors.torch.save({k: v.cpu().contiguous() for k, v in weights.items()})
                )
        tables = vars(self.history) | ({"embeddings": embeddings} if embeddings else {})
        for name, rows in tables.items():
            named = [row | {"cell_id": attempt.cell_id} for row in rows]
            write_rows(attempt.folder / f"{name}.parquet", named, SCHEMAS[name])

        diverged = self.diverged_at()
        result = replace(
            attempt,
            status="diverged" if diverged else "finished",
            reason=f"The loss stopped being finite in epoch {diverged}." if diverged else None,
            epochs_done=self.done,
            accuracy=accuracies[-1],
            best_accuracy=max(accuracies),
            **provenance.peak_memory(trainer.device, checkpoint.held_bytes),
            **figures,  # type: ignore[arg-type]
        )
        result.save()
        self.attempt = result
        # The progress record stays, since a reader may be about to open it.
        for earlier in read_attempts(attempt.folder.parents[2], attempt.cell_id):
            if earlier.digests == attempt.digests:
                for leftover in (earlier.folder / CHECKPOINT, *earlier.folder.glob(".*.partial")):
                    leftover.unlink(missing_ok=True)
