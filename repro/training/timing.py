"""A few seconds of a cell's real work, timed and metered. Nothing is stored."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from repro.energy.meter import Meter
from repro.energy.reading import in_total
from repro.training.graph import CaptureError
from repro.training.pace import Pace
from repro.training.pipelines.reference import BATCHES_IN_FLIGHT
from repro.training.trainer import Trainer
from repro.training.views import view_of

TRAIN_SECONDS = 2.0
EVAL_BATCHES = 4


def measure_pace(build: Callable[[], Trainer], meter: Meter, tick: Callable[[], None]) -> Pace:
    """Time the start, some training steps and some batches of features."""
    began = time.monotonic()
    trainer = build()
    settings, sizes = trainer.settings, trainer.batch_sizes
    if settings.epochs and trainer.wants_graph:
        with suppress(CaptureError):
            trainer.capture(compiled=bool(settings.torch_compile))
    startup_seconds = time.monotonic() - began

    steps = 0
    if settings.epochs:
        trainer.train_epoch(1, tick, steps=1)  # the first step allocates memory and chooses kernels
        began = time.monotonic()
        trainer.train_epoch(1, tick, steps=1)
        # Enough to drain what the loader's workers prefetch, or they would seem to cost nothing.
        prefetched = BATCHES_IN_FLIGHT * trainer.pipeline.workers
        wanted = max(TRAIN_SECONDS / (time.monotonic() - began), prefetched, 2)
        steps = min(math.ceil(wanted), len(sizes))

    def encode(rows: np.ndarray) -> None:
        for (features,) in trainer.features(trainer.method.evaluated(), "train", rows, [view_of(settings)]):
            features.cpu()  # waits for the device
            tick()

    rows = trainer.selection.pool[: EVAL_BATCHES * trainer.sizes.evaluation_batch]
    encode(rows[: trainer.sizes.evaluation_batch])
    meter.start()
    began = time.monotonic()
    if steps:
        trainer.train_epoch(1, tick, steps)
    trained = time.monotonic()
    encode(rows)
    evaluated = time.monotonic()
    readings = meter.stop()

    counted = in_total(readings)
    watts = [reading.joules / reading.seconds for reading in counted if reading.joules is not None]
    return Pace(
        startup_seconds=startup_seconds,
        train_seconds_per_image=(trained - began) / max(sum(sizes[:steps]), 1),
        eval_seconds_per_image=(evaluated - trained) / len(rows),
        test_images=len(trainer.selection.test),
        watts=sum(watts) if len(watts) == len(counted) else None,
        measured=all(reading.measured for reading in counted),
        compilable=trainer.graphed and not settings.torch_compile,
    )
