"""Handing cells to worker processes until all have ended or the run must stop."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.connection import wait

from repro.execution.durations import show_seconds
from repro.execution.jobs import Job
from repro.execution.locks import lock_cell, lock_host
from repro.execution.messages import Outcome, Request
from repro.execution.progress import Progress
from repro.execution.stopping import Stop
from repro.execution.worker import Worker
from repro.files import WriteError
from repro.store.attempts import Attempt

POLL_SECONDS = 0.2
HOST_COMPONENTS = frozenset({"cpu", "ram", "board"})


@dataclass
class Slot:
    """Room for one cell on a device. Its worker starts when it is first needed."""

    device: str
    worker: Worker | None = None
    threads: int | None = None
    job: Job | None = None
    began: float = 0.0
    claims: ExitStack = field(default_factory=ExitStack)

    def dismiss(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None


def _summary(attempt: Attempt) -> str:
    return f"{attempt.status}, accuracy {attempt.accuracy:.2f}%"


class Runner:
    def __init__(self, jobs: Sequence[Job], devices: Sequence[str], per_device: int, stop: Stop):
        self.queue = list(jobs)
        self.slots = [Slot(device) for _ in range(per_device) for device in devices]
        del self.slots[max(1, sum(not job.cell.exclusive for job in jobs)) :]
        self.stop, self.progress = stop, Progress(jobs)
        self.failed: dict[str, str] = {}
        self.unwritable: str | None = None
        self.waiting = False

    @property
    def busy(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.job]

    def run(self) -> dict[str, str]:
        """Returns the reason for each cell that failed."""
        with self.progress:
            try:
                while self.queue or self.busy:
                    if self.stop.due or self.unwritable:
                        self.wind_down()
                    else:
                        self.dispatch()
                    self.listen()
            finally:
                for slot in self.slots:
                    if slot.job and slot.worker:
                        slot.worker.stop()
                    slot.dismiss()
                    slot.claims.close()
        if self.unwritable:
            raise WriteError(f"{self.unwritable}. Finished cells are safe; make room and run again.")
        return self.failed

    def wind_down(self) -> None:
        self.queue.clear()
        for slot in self.busy:
            assert slot.worker
            slot.worker.stop()

    def dispatch(self) -> None:
        """Start cells in order, passing over those that another run has claimed."""
        for job in list(self.queue):
            free = [slot for slot in self.slots if not slot.job]
            if not free:
                return
            with ExitStack() as claims:
                if not (claim := lock_cell(job.root, job.cell.id)):
                    continue
                claims.enter_context(claim)
                if result := job.result():
                    self.queue.remove(job)
                    self.progress.end(job, f"{_summary(result)}, in another run")
                    continue
                if not (host := lock_host(job.root, job.cell.exclusive)):
                    break
                claims.enter_context(host)
                self.queue.remove(job)
                free[0].claims = claims.pop_all()
                self.start(free[0], job)
        if self.queue and not self.busy and not self.waiting:
            self.waiting = True
            self.progress.say("Waiting for another run on this results folder.")
            for slot in self.slots:
                slot.dismiss()  # an idle CUDA context would make the other run's GPU look shared

    def start(self, slot: Slot, job: Job) -> None:
        shared: frozenset[str] = frozenset()
        threads = None
        if job.cell.exclusive:
            for other in self.slots[1:]:
                other.dismiss()
        elif len(self.slots) > 1:
            packed = sum(other.device == slot.device for other in self.slots) > 1
            shared = HOST_COMPONENTS | ({"gpu"} if packed else set())
            threads = max(1, (os.cpu_count() or 1) // len(self.slots))
        if threads != slot.threads:
            slot.dismiss()
        slot.worker = slot.worker or Worker(slot.device, threads)
        slot.job, slot.threads, slot.began, self.waiting = job, threads, time.monotonic(), False
        self.progress.begin(job, slot.device)
        slot.worker.send(Request("train", job, shared))

    def listen(self) -> None:
        workers = [slot.worker for slot in self.busy if slot.worker]
        if workers or self.queue:
            wait([end for w in workers for end in (w.connection, w.process.sentinel)], POLL_SECONDS)
        for slot in self.busy:
            assert slot.worker and slot.job
            for event in list(slot.worker.events()):
                if isinstance(event, Outcome):
                    self.end(slot, slot.job, event)
                elif isinstance(event, str):
                    self.progress.say(event)
                elif isinstance(event, float):
                    self.progress.advance(slot.job, event)

    def end(self, slot: Slot, job: Job, outcome: Outcome) -> None:
        slot.job = None
        with slot.claims:
            if outcome.kind == "done":
                took = show_seconds(time.monotonic() - slot.began)
                self.progress.end(job, f"{_summary(outcome.value)}, in {took}")
                return
            slot.dismiss()  # a failure can leave CUDA unusable
            if outcome.kind == "unwritable":
                self.unwritable = outcome.value
            elif outcome.kind == "stopped" or self.stop.due:
                kept = job.cell.settings["epochs"] - job.epochs_left()
                self.progress.end(job, f"stopped, with {kept} epochs saved")
            else:
                self.failed[job.cell.id] = outcome.value
                self.progress.end(job, f"failed. {outcome.value}")
                job.record_failure(outcome.value)
