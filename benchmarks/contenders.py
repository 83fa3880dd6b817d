"""The benchmark's worker side. Each contender has a process of its own, so that memory is its own too."""

import logging
import math
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.plain import Script
from benchmarks.trials import TRIALS
from repro.data.catalog import load
from repro.data.dataset import Dataset
from repro.energy.meter import Meter
from repro.energy.reading import Reading
from repro.study.settings import Settings
from repro.training.allocator import keep_freed_memory
from repro.training.catalog import build_method
from repro.training.graph import CaptureError
from repro.training.selection import select
from repro.training.trainer import Trainer

log = logging.getLogger(__name__)

# In bfloat16, some of torch's CPU kernels are slower than in fp32, so a careful user would try both.
SCRIPTS = ("plain", "tuned_fp32", "tuned")


@dataclass(frozen=True)
class Job:
    contender: str  # one of SCRIPTS, or reference, fast, compiled or one of TRIALS
    settings: Settings  # one epoch of these is one round
    trains: bool  # or else only makes the views
    device: torch.device
    data_dir: Path


@dataclass(frozen=True)
class Round:
    seconds: float
    readings: list[Reading]
    step_flops: int
    precision: str
    cuda_graph: bool
    host_bytes: int  # the peak so far, without loader workers
    device_bytes: int | None


class Plain:
    def __init__(self, job: Job, dataset: Dataset):
        self.trains = job.trains
        rows = select(dataset, job.settings).subset
        settings = job.settings
        if job.contender == "tuned_fp32":
            settings = settings.model_copy(update={"precision": "fp32"})
        self.script = Script(settings, dataset.train, rows, job.device, tuned=job.contender != "plain")
        self.precision = self.script.precision if job.trains else "fp32"

    def inputs(self, epoch: int) -> Iterator[Any]:
        return self.script.batches()

    def step(self, inputs: Any) -> None:
        if self.trains:
            self.script.step(inputs)

    def capture(self) -> bool:
        return False


class Packaged:
    def __init__(self, job: Job, dataset: Dataset):
        self.trains = job.trains
        settings = job.settings
        if job.contender == "reference":
            settings = settings.model_copy(update={"pipeline": "reference", "precision": "fp32"})
        self.compiles = job.contender in ("compiled", *TRIALS)
        method = build_method(settings, len(dataset.classes))
        self.trainer = Trainer(method, dataset, select(dataset, settings), job.device)
        if job.contender in TRIALS:
            TRIALS[job.contender](self.trainer)
        self.precision = self.trainer.precision if job.trains else "fp32"

    def inputs(self, epoch: int) -> Iterator[Any]:
        return self.trainer.inputs(epoch)

    def step(self, inputs: Any) -> None:
        if self.trains:
            self.trainer.step(inputs)
        else:
            self.trainer.pipeline.finish(self.trainer.views, inputs)

    def capture(self) -> bool:
        if not (self.trains and self.trainer.wants_graph):
            return False
        try:
            self.trainer.capture(compiled=self.compiles)
        except CaptureError as error:
            log.warning("Timing the eager step, with no CUDA graph: %s.", error)
            return False
        if self.compiles and not self.trainer.compiled:
            log.warning("The compiled contender is timing the ordinary step.")
        self.trainer.train_epoch(1)  # a trial may compile more outside the graph
        return True


def serve(job: Job, connection: Connection) -> None:
    """Warm up and send None; then time a round for each epoch number that arrives, until the pipe closes."""
    on_gpu = job.device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(job.device)
    elif job.contender == "fast":
        keep_freed_memory()  # as a run's worker does
    uuid = str(torch.cuda.get_device_properties(job.device).uuid) if on_gpu else None
    with Meter(uuid, synchroniser(job.device)) as meter, suppress(EOFError, BrokenPipeError):
        dataset = load("cifar10", job.data_dir, job.settings.image_size)
        contender = Plain(job, dataset) if job.contender in SCRIPTS else Packaged(job, dataset)
        formulas = {torch.ops.aten.convolution_backward: _convolution_backward_flops}
        first = next(contender.inputs(1))  # outside the counter, which loader workers would inherit
        counter = FlopCounterMode(display=False, custom_mapping=formulas)
        with counter:
            contender.step(first)
        cuda_graph = contender.capture()
        synchroniser(job.device)()
        connection.send(None)
        while True:
            number = connection.recv()
            meter.start()
            started = time.perf_counter()
            for inputs in contender.inputs(number):
                contender.step(inputs)
            synchroniser(job.device)()
            seconds = time.perf_counter() - started
            result = Round(
                seconds,
                meter.stop(),
                counter.get_total_flops(),
                contender.precision,
                cuda_graph,
                host_bytes=1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
                device_bytes=torch.cuda.max_memory_reserved() if on_gpu else None,
            )
            connection.send(result)


def synchroniser(device: torch.device) -> Callable[[], None]:
    return (lambda: torch.cuda.synchronize(device)) if device.type == "cuda" else (lambda: None)


def _convolution_backward_flops(gradient: Any, maps: Any, weight: Any, *rest: Any, **_: Any) -> int:
    """Shapes to operations. torch's own formula counts a depthwise weight gradient as a dense one."""
    wanted = rest[-1]
    return 2 * math.prod(gradient) * math.prod(weight[1:]) * sum(wanted[:2])


def matmul_flops_per_second(device: torch.device, precision: str) -> float:
    """The best of ten large products. On a GPU, fp32 may use TF32, as cuDNN's convolutions do."""
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(
        side, side, device=device, dtype=torch.bfloat16 if precision == "bf16" else torch.float32
    )
    product, best = torch.empty_like(matrix), math.inf
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    for _ in range(10):
        synchroniser(device)()
        started = time.perf_counter()
        torch.mm(matrix, matrix, out=product)
        synchroniser(device)()
        best = min(best, time.perf_counter() - started)
    return 2 * side**3 / best
