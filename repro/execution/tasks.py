"""What a worker process does with a request."""

import gc
import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import torch

from repro.data import catalog
from repro.data.dataset import Dataset
from repro.energy.meter import Meter
from repro.energy.reading import in_total, origin_of
from repro.errors import InputError
from repro.evaluation.features import FeatureCache
from repro.evaluation.final import FinalScorer
from repro.evaluation.network import TrainedNetwork
from repro.evaluation.stored import score_attempt
from repro.execution.jobs import TrainingJob
from repro.execution.locks import watch_overlap
from repro.execution.messages import EpochReport, Event, Outcome, Request
from repro.files import WriteError
from repro.store.attempts import Attempt, validation_subject
from repro.store.evaluations import needs_scoring
from repro.study.plan import Cell
from repro.study.registry import Registry, load_registry
from repro.training import pretrained, provenance
from repro.training.allocator import return_freed_memory
from repro.training.catalog import build_method
from repro.training.loop import Conditions, Loop, StoppedError
from repro.training.metering import EnergyRows, Metering, total_joules
from repro.training.selection import select
from repro.training.steps import CudaUnusableError, StepForm
from repro.training.timing import measure_pace
from repro.training.trainer import Trainer

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.25


def _check_unchanged(job: TrainingJob, seen: dict[str, str]) -> None:
    for subject, digest in seen.items():
        if digest != job.digests.get(subject, digest):
            raise InputError(f"'{subject}' changed after this run began. Run the study again.")


def _load_data(job: TrainingJob, image_size: int, cell: Cell) -> Dataset:
    dataset = catalog.load(cell.dataset(job.study_folder), job.data_dir, image_size)
    subject = cell.subjects()["data_digest"]
    _check_unchanged(job, {subject: dataset.digest, validation_subject(cell): dataset.validation_digest})
    return dataset


class Tasks(ExitStack):
    def __init__(
        self, device: str, threads: int | None, stopping: Callable[[], bool], report: Callable[[Event], None]
    ):
        super().__init__()
        self.device, self.stopping, self.report = torch.device(device), stopping, report
        self.reported_at = -math.inf
        self.registry: Registry | None = None
        self.fastest: StepForm = "compiled"
        if threads:
            torch.set_num_threads(min(threads, torch.get_num_threads()))

    @cached_property
    def gpu_uuid(self) -> str | None:
        return str(torch.cuda.get_device_properties(self.device).uuid) if self.device.type == "cuda" else None

    @cached_property
    def meter(self) -> Meter:
        if not self.gpu_uuid:
            return self.enter_context(Meter(None, lambda: None))
        torch.cuda.set_device(self.device)
        return self.enter_context(Meter(self.gpu_uuid, torch.cuda.synchronize))

    def perform(self, request: Request) -> Outcome:
        job = request.job
        assert isinstance(job, TrainingJob)
        self.fastest = request.fastest
        try:
            self.tick(None)
            self.free_memory()
            if request.task == "train":
                return Outcome("done", self.complete(job, request.shared_components))
            return Outcome("done", measure_pace(lambda: self.trainer(job), self.meter, self.tick))
        except StoppedError:
            return Outcome("stopped")
        except CudaUnusableError as error:
            log.warning("%s: %s", job.cell.name, error)
            return Outcome("restart", error.fallback)
        except WriteError as error:
            return Outcome("unwritable", str(error))
        except InputError as error:
            return Outcome("failed", str(error))
        except torch.OutOfMemoryError as error:
            advice = "Lower batch_size or --jobs; the batch is never shrunk for you."
            return Outcome("failed", f"Out of memory. {advice} {str(error).splitlines()[0]}")
        except Exception as error:
            if self.stopping():  # the signal also reached the loader's workers
                return Outcome("stopped")
            log.exception("%s raised an error.", job.cell.name)
            return Outcome("failed", f"{type(error).__name__}: {error}")

    def free_memory(self) -> None:
        """Let go of the last network, its optimiser and its graph."""
        gc.collect()
        torch.cuda.empty_cache()
        return_freed_memory()

    def tick(self, epochs_done: float | None = None) -> None:
        if self.stopping():
            raise StoppedError
        if epochs_done is not None and time.monotonic() - self.reported_at >= REPORT_SECONDS:
            self.reported_at = time.monotonic()
            self.report(float(epochs_done))

    def trainer(self, job: TrainingJob, load_weights: bool = True) -> Trainer:
        self.registry = self.registry or load_registry(job.plugins, installed=False)
        if not self.registry.knows(job.cell.settings["method"], job.cell.settings["backbone"]):
            self.registry = load_registry(job.plugins)
        settings = self.registry.settings(job.cell.settings)
        if job.weights:
            settings = settings.model_copy(update={"weights": str(job.weights)})
        settings = pretrained.resolved(settings)
        subjects = job.cell.subjects()
        plugin_digest = self.registry.plugin_digest(settings.method, settings.backbone, job.weights)
        _check_unchanged(
            job,
            {subjects["plugin_digest"]: plugin_digest, subjects["method_revision"]: str(settings.revision)},
        )
        dataset = _load_data(job, settings.image_size, job.cell)
        method = build_method(settings, len(dataset.classes), self.registry, load_weights=load_weights)
        return Trainer(method, dataset, select(dataset, settings), self.device, self.fastest)

    def complete(self, job: TrainingJob, always_shared: frozenset[str]) -> Attempt:
        """Train the cell unless that is done, and then compute the evaluations that it lacks."""
        with watch_overlap(job.root, self.gpu_uuid, always_shared) as shared_components:
            metering = Metering(self.meter, provenance.hardware(self.device), shared_components)
            cache = FeatureCache()
            attempt = job.trained() or self.train(job, metering, cache)
            if not needs_scoring(attempt, job.cell, job.digests):
                return attempt
            self.free_memory()
            network = TrainedNetwork(self.trainer(job, load_weights=False), self.tick, cache)
            load_data = partial(_load_data, job, network.trainer.settings.image_size)
            return score_attempt(attempt, job.cell, job.digests, network, metering, load_data)

    def train(self, job: TrainingJob, metering: Metering, cache: FeatureCache) -> Attempt:
        provenance.reset_peak_memory(self.device)
        attempt = job.open_attempt()
        if job.cell.exclusive and attempt.hardware not in (None, metering.hardware):
            log.info(
                "%s began on other hardware, and its energy is the point: it starts again.", job.cell.name
            )
            attempt = job.new_attempt()
        loop = Loop(attempt, metering, Conditions(job.cell.exclusive, self.tick, self.report_epoch))
        loop.run(lambda: self.trainer(job), partial(FinalScorer, cache=cache))
        return loop.attempt

    def report_epoch(self, row: dict[str, Any], energy: EnergyRows, chance: float | None) -> None:
        joules = total_joules(energy)
        watts = None if joules is None else joules / row["seconds"]
        origin = origin_of(reading["measured"] for reading in in_total(energy, itemgetter("component")))
        self.report(EpochReport(row["epoch"], row["loss"], row.get("accuracy"), watts, origin, chance))
