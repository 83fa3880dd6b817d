"""What a worker process does with a request."""

import gc
import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property

import torch

from repro.data import catalog
from repro.energy.meter import Meter
from repro.errors import InputError
from repro.execution.jobs import Job
from repro.execution.messages import Outcome, Request
from repro.files import WriteError
from repro.store.attempts import Attempt
from repro.study.registry import Registry, load_registry
from repro.training import provenance
from repro.training.catalog import build_method
from repro.training.loop import Conditions, Loop, StoppedError
from repro.training.selection import select
from repro.training.timing import probe
from repro.training.trainer import Trainer

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.25


class Tasks(ExitStack):
    def __init__(
        self, device: str, threads: int | None, stopping: Callable[[], bool], report: Callable[[float], None]
    ):
        super().__init__()
        self.device, self.stopping, self.report = torch.device(device), stopping, report
        self.reported_at = -math.inf
        self.registry: Registry | None = None
        if threads:
            torch.set_num_threads(threads)

    @cached_property
    def meter(self) -> Meter:
        if self.device.type != "cuda":
            return self.enter_context(Meter(None, lambda: None))
        torch.cuda.set_device(self.device)
        uuid = str(torch.cuda.get_device_properties(self.device).uuid)
        return self.enter_context(Meter(uuid, torch.cuda.synchronize))

    def perform(self, request: Request) -> Outcome:
        try:
            self.tick(None)
            gc.collect()  # the last cell's network
            torch.cuda.empty_cache()
            if request.task == "probe":
                return Outcome("done", probe(lambda: self.trainer(request.job), self.meter, self.tick))
            return Outcome("done", self.train(request))
        except StoppedError:
            return Outcome("stopped")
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
            log.exception("%s raised an error.", request.job.cell.id)
            return Outcome("failed", f"{type(error).__name__}: {error}")

    def tick(self, epochs_done: float | None = None) -> None:
        if self.stopping():
            raise StoppedError
        if epochs_done is not None and time.monotonic() - self.reported_at >= REPORT_SECONDS:
            self.reported_at = time.monotonic()
            self.report(float(epochs_done))

    def trainer(self, job: Job) -> Trainer:
        self.registry = self.registry or load_registry(job.plugins, installed=False)
        if not self.registry.knows(job.cell.settings["method"], job.cell.settings["backbone"]):
            self.registry = load_registry(job.plugins)
        settings = self.registry.settings(job.cell.settings)
        dataset = catalog.load(job.dataset, job.data_dir, settings.image_size)
        seen = {
            "data_digest": dataset.digest,
            "plugin_digest": self.registry.plugin_digest(settings.method, settings.backbone),
            "method_revision": str(settings.revision),
        }
        for name, subject in job.cell.subjects().items():
            if seen[name] != job.digests[subject]:
                raise InputError(f"'{subject}' changed after this run began. Run the study again.")
        method = build_method(settings, len(dataset.classes), self.registry)
        return Trainer(method, dataset, select(dataset, settings), self.device)

    def train(self, request: Request) -> Attempt:
        job, meter, hardware = request.job, self.meter, provenance.hardware(self.device)
        provenance.reset_peak_memory(self.device)
        attempt = job.open_attempt()
        if job.cell.exclusive and attempt.hardware not in (None, hardware):
            log.info("%s began on other hardware, and its energy is the point: it starts again.", job.cell.id)
            attempt = job.new_attempt()
        loop = Loop(
            attempt, meter, Conditions(job.cell.exclusive, request.shared_components, self.tick), hardware
        )
        loop.run(lambda: self.trainer(job))
        return loop.attempt
