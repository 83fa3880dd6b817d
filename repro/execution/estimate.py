"""Predicting what unfinished cells will cost, by timing each kind of them on this machine."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

from repro.execution.jobs import Job, TrainingJob
from repro.execution.messages import Outcome, Request
from repro.execution.stopping import Stop
from repro.execution.worker import Worker
from repro.study.plan import Cell
from repro.study.registry import Registry
from repro.training.pace import Pace

log = logging.getLogger(__name__)

# Cells that differ only in these take the same time for an image.
SAME_PACE = frozenset(
    {
        "seed",
        "fraction",
        "epochs",
        "lr",
        "temperature",
        "weight_decay",
        "schedule",
        "milestones",
        "transforms",
        "validation_fraction",
        "stop_at",
    }
    | {"label_fraction", "eval_every", "knn_bank", "embeddings", "checkpoint_seconds", "keep_weights"}
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    joules: float | None
    measured: bool


def wall_seconds(cost: Cost, job: Job, devices: int) -> float:
    """A cell's part of the run's length. An exclusive one leaves the other devices idle."""
    return cost.seconds if job.cell.exclusive else cost.seconds / devices


def kind_of(cell: Cell) -> str:
    """What cells that take the same time and memory for a step have in common."""
    return repr(sorted((key, value) for key, value in cell.settings.items() if key not in SAME_PACE))


def _time(worker: Worker, job: Job, stop: Stop) -> Outcome:
    worker.send(Request("time", job))
    while True:
        wait([worker.connection, worker.process.sentinel], timeout=0.2)
        if stop.due:
            worker.process.kill()  # timing has nothing to save
            return Outcome("stopped")
        for event in worker.events():
            if isinstance(event, Outcome):
                return event


def estimate(
    jobs: Sequence[Job], device: str, registry: Registry, stop: Stop, limit_seconds: float = math.inf
) -> dict[str, Cost]:
    """Each cell's cost when it has `device` to itself. A kind that could not be timed is left out."""
    training = [job for job in jobs if isinstance(job, TrainingJob)]  # timing a script would be running it
    by_size = sorted(training, key=lambda job: (job.epochs > 0, job.cell.settings["fraction"]))
    largest = {kind_of(job.cell): job for job in by_size}
    paces: dict[str, Pace] = {}
    worker, deadline = None, time.monotonic() + limit_seconds
    try:
        for number, (kind, job) in enumerate(largest.items(), 1):
            if time.monotonic() > deadline:
                break
            name = " ".join(job.cell.settings[key] for key in ("method", "backbone", "pipeline"))
            log.info("Timing %d of %d: %s on %s", number, len(largest), name, device)
            config = job.worker_config(device)
            if worker and worker.config != config:
                worker.close()
                worker = None
            worker = worker or Worker(config)
            outcome = _time(worker, job, stop)
            if outcome.kind == "stopped":
                break
            if outcome.kind == "done":
                paces[kind] = outcome.value
            else:
                log.warning("The timing failed: %s", outcome.value)
                worker.close()
                worker = None
    finally:
        if worker:
            worker.close()
    costs = {}
    for job in training:
        if pace := paces.get(kind_of(job.cell)):
            seconds = pace.seconds(registry.settings(job.cell.settings), job.data, job.epochs_left())
            costs[job.cell.id] = Cost(seconds, pace.watts and pace.watts * seconds, pace.measured)
    return costs


def forecast(jobs: Sequence[Job], devices: Sequence[str], registry: Registry) -> dict[str, Any]:
    """The time and energy that these jobs will take, with one cell at a time on each device."""
    with Stop() as stop:
        costs = estimate(jobs, devices[0], registry, stop)
    known = [(costs[job.cell.id], job) for job in jobs if job.cell.id in costs]
    joules = [cost.joules for cost in costs.values() if cost.joules is not None]
    return {
        "device": ",".join(devices),
        "seconds": sum(wall_seconds(cost, job, len(devices)) for cost, job in known),
        "joules": sum(joules) if len(joules) == len(costs) else None,
        "power": "measured" if all(cost.measured for cost in costs.values()) else "partly or wholly modelled",
        "cells_without_estimate": len(jobs) - len(costs),
    }
