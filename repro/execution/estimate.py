"""Predicting what unfinished cells will cost, by timing each kind of them on this machine."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

from repro.execution.jobs import Job, TrainingJob, WorkerConfig
from repro.execution.kinds import describe_kind, kind_of
from repro.execution.messages import Outcome, Request
from repro.execution.packing import Packing
from repro.execution.stopping import Stop
from repro.execution.worker import Worker
from repro.study.registry import Registry
from repro.training.pace import Pace
from repro.training.steps import StepForm

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cost:
    seconds: float
    joules: float | None
    measured: bool


class _Timer:
    """Times cells in a worker, which it keeps for as long as that serves."""

    def __init__(self, stop: Stop):
        self.stop = stop
        self.worker: Worker | None = None

    def time(self, job: Job, config: WorkerConfig, fastest: StepForm = "compiled") -> Outcome:
        if self.worker and self.worker.config != config:
            self.close()
        worker = self.worker = self.worker or Worker(config)
        worker.send(Request("time", job, fastest=fastest))
        while not (outcome := next((e for e in worker.events() if isinstance(e, Outcome)), None)):
            if self.stop.due:
                worker.process.kill()  # timing has nothing to save
                return Outcome("stopped")
            wait([worker.connection, worker.process.sentinel], timeout=0.2)
        if outcome.kind != "done":
            self.close()
        return self.time(job, config, outcome.value) if outcome.kind == "restart" else outcome

    def close(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None


def estimate(
    jobs: Sequence[Job], packing: Packing, registry: Registry, stop: Stop, limit_seconds: float = math.inf
) -> dict[str, Cost]:
    """Each cell's cost by itself, on its share of the cores. A kind that could not be timed is left out."""
    training = [job for job in jobs if isinstance(job, TrainingJob)]  # timing a script would be running it
    by_size = sorted(training, key=lambda job: (job.epochs > 0, job.cell.settings["fraction"]))
    largest = {(kind_of(job.cell), packing.threads(job)): job for job in by_size}
    paces: dict[tuple[str, int | None], Pace] = {}
    device, deadline = packing.devices[0], time.monotonic() + limit_seconds
    with closing(_Timer(stop)) as timer:
        for number, (kind, job) in enumerate(largest.items(), 1):
            if stop.due or time.monotonic() > deadline:
                break
            log.info("Timing %d of %d on %s: %s", number, len(largest), device, describe_kind(job.cell))
            outcome = timer.time(job, job.worker_config(device, packing.threads(job)))
            if outcome.kind == "done":
                paces[kind] = outcome.value
            elif outcome.kind != "stopped":
                log.warning("The timing failed: %s", outcome.value)
    costs = {}
    for job in training:
        if pace := paces.get((kind_of(job.cell), packing.threads(job))):
            settings = registry.settings(job.cell.settings)
            seconds = pace.seconds(settings, job.data, job.epochs_left(), job.cell.exclusive)
            costs[job.cell.id] = Cost(seconds, pace.watts and pace.watts * seconds, pace.measured)
    return costs


def forecast(jobs: Sequence[Job], packing: Packing, registry: Registry) -> dict[str, Any]:
    """The time and energy that these jobs will take together, and those of each kind of them by itself."""
    with Stop() as stop:
        costs = estimate(jobs, packing, registry, stop)
    timed = [job for job in jobs if job.cell.id in costs]
    kinds = defaultdict(list)
    for job in timed:
        kinds[describe_kind(job.cell)].append(costs[job.cell.id])
    return {
        "device": ",".join(packing.devices),
        "jobs": packing.per_device,
        "seconds": packing.seconds((job, costs[job.cell.id].seconds) for job in timed),
        "joules": _joules(costs.values()),
        "power": "measured" if all(cost.measured for cost in costs.values()) else "partly or wholly modelled",
        "cells_without_estimate": len(jobs) - len(costs),
        "kinds": [
            {"kind": kind, "cells": len(own), "seconds": sum(c.seconds for c in own), "joules": _joules(own)}
            for kind, own in kinds.items()
        ],
    }


def _joules(costs: Collection[Cost]) -> float | None:
    known = [cost.joules for cost in costs if cost.joules is not None]
    return sum(known) if len(known) == len(costs) else None
