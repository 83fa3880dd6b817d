"""Handing cells to worker processes until all have ended or the run must stop."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait

from repro.english import count
from repro.errors import InputError
from repro.execution import mps
from repro.execution.devices import Card, why_lost
from repro.execution.durations import show_seconds
from repro.execution.event_files import EventFile
from repro.execution.jobs import Job
from repro.execution.locks import HOST_COMPONENTS, lock_cell, lock_host
from repro.execution.messages import EpochReport, Outcome, Request
from repro.execution.progress import Progress
from repro.execution.stopping import Stop
from repro.execution.worker import Worker
from repro.machine import driver
from repro.machine.host import allowed_cores
from repro.store.attempts import Attempt

POLL_SECONDS = 0.2
GPU_CHECK_SECONDS = 60


@dataclass
class Slot:
    """Room for one cell on a device. Its worker starts when it is first needed."""

    device: str
    worker: Worker | None = None
    job: Job | None = None
    began: float = 0.0
    event_file: EventFile | None = None
    held: ExitStack = field(default_factory=ExitStack)  # the cell's locks and its event file

    def dismiss(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None


def _describe(attempt: Attempt) -> str:
    if attempt.accuracy is None:
        return attempt.status
    return f"{attempt.status}, accuracy {attempt.accuracy:.2f}%"


class Runner:
    """Runs jobs in order, `per_device` at a time on each device, and an exclusive one alone on the first."""

    def __init__(
        self,
        jobs: Sequence[Job],
        devices: Sequence[str],
        per_device: int,
        stop: Stop,
        cards: Sequence[Card] = (),
        tensorboard: bool = False,
        devices_named: bool = True,
    ):
        self.devices_named = devices_named  # if they were not, a command may use every GPU
        self.queue = list(jobs)
        self.slots = [Slot(device) for _ in range(per_device) for device in devices]
        del self.slots[max(1, sum(not job.cell.exclusive for job in jobs)) :]
        self.stop, self.progress, self.tensorboard = stop, Progress(jobs), tensorboard
        # A card for which NVML never answered is not lost when it still does not.
        self.cards = {card.device: card for card in cards if not driver.fault(card.uuid)}
        self.cards_checked_at = time.monotonic()
        self.mps_servers = ExitStack()
        self.mps_environments: dict[str, dict[str, str]] = {}  # by device
        self.failed: dict[str, str] = {}
        self.fatal: str | None = None  # why no cell can go on
        self.waiting = False

    @property
    def busy(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.job]

    def run(self) -> dict[str, str]:
        """Returns the reason for each cell that failed."""
        with self.progress, self.mps_servers:
            try:
                while self.queue or self.busy:
                    if self.stop.due or self.fatal:
                        self.wind_down()
                    else:
                        self.dispatch()
                    self.listen()
            finally:
                for slot in self.slots:
                    if slot.job and slot.worker:
                        slot.worker.stop()
                    slot.dismiss()
                    slot.held.close()
        if self.fatal:
            raise InputError(f"{self.fatal} Finished cells are safe, and the same command resumes the rest.")
        return self.failed

    def wind_down(self) -> None:
        self.queue.clear()
        for slot in self.busy:
            assert slot.worker
            slot.worker.stop()

    def dispatch(self) -> None:
        """Start cells in order, passing over those that another run has locked."""
        for job in list(self.queue):
            free = [slot for slot in self.slots if not slot.job]
            if not free:
                return
            with ExitStack() as locks:
                if not (cell_lock := lock_cell(job.root, job.cell.id)):
                    continue
                locks.enter_context(cell_lock)
                if result := job.result():
                    self.queue.remove(job)
                    self.progress.end(job, f"{_describe(result)}, in another run")
                    continue
                if not (host_lock := lock_host(job.root, job.cell.exclusive)):
                    break
                locks.enter_context(host_lock)
                self.queue.remove(job)
                free[0].held = locks.pop_all()
                self.start(free[0], job)
        if self.queue and not self.busy and not self.waiting:
            self.waiting = True
            self.progress.say("Waiting for another run on this results folder.")
            self.vacate(self.slots)

    def vacate(self, slots: Sequence[Slot]) -> None:
        """End these idle workers and MPS, whose CUDA contexts would make a GPU look shared."""
        for slot in slots:
            slot.dismiss()
        self.mps_servers.close()
        self.mps_environments.clear()

    def mps_environment(self, device: str) -> dict[str, str]:
        """What lets workers use this GPU at the same time. Its server starts when it is first needed."""
        if device not in self.mps_environments and device in self.cards:
            self.mps_environments[device] = self.mps_servers.enter_context(
                mps.private_server(self.cards[device])
            )
        return self.mps_environments.get(device, {})

    def start(self, slot: Slot, job: Job) -> None:
        shared: frozenset[str] = frozenset()
        threads = None
        if job.cell.exclusive:
            # The first worker may stay for this cell, unless it is a client of MPS.
            self.vacate(self.slots if self.mps_environments else self.slots[1:])
        elif len(self.slots) > 1:
            shared = HOST_COMPONENTS
            if sum(other.device == slot.device for other in self.slots) > 1:
                shared |= {"gpu"}
            threads = max(1, allowed_cores() // len(self.slots))
        config = job.worker_config(slot.device, threads, self.devices_named)
        self.progress.begin(job, config.device)
        if "gpu" in shared and not config.commands and (environment := self.mps_environment(slot.device)):
            config = replace(config, device="cuda:0", environment=environment)
        if slot.worker and slot.worker.config != config:
            slot.dismiss()
        slot.worker = slot.worker or Worker(config)
        slot.job, slot.began, self.waiting = job, time.monotonic(), False
        if self.tensorboard:
            slot.event_file = slot.held.enter_context(closing(EventFile(job)))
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
                elif isinstance(event, EpochReport):
                    self.progress.report(slot.job, event)
                    if slot.event_file:
                        slot.event_file.add(event)
                elif isinstance(event, str):
                    self.progress.say(event)
                elif isinstance(event, float):
                    self.progress.advance(slot.job, event)
        # Training can outlast the loss of NVML, and would then go on for hours with no meter.
        if time.monotonic() - self.cards_checked_at >= GPU_CHECK_SECONDS:
            self.cards_checked_at = time.monotonic()
            for device in {slot.device for slot in self.busy}:
                self.check_card(device, try_kernel=False)

    def check_card(self, device: str, try_kernel: bool) -> bool:
        """Whether the device is still there. If it is not, the run stops."""
        reason = why_lost(self.cards[device], try_kernel) if device in self.cards else None
        self.fatal = self.fatal or reason
        return reason is None

    def end(self, slot: Slot, job: Job, outcome: Outcome) -> None:
        slot.job = None
        with slot.held:
            if outcome.kind == "done":
                took = show_seconds(time.monotonic() - slot.began)
                self.progress.end(job, f"{_describe(outcome.value)}, in {took}")
                if reason := job.spoiled():
                    self.progress.say(
                        f"The energy of {job.cell.id} is spoiled: {reason}. No verdict will use it, and a "
                        "later run on a quiet machine measures it again."
                    )
                if self.queue:
                    self.check_card(slot.device, try_kernel=False)
                return
            slot.dismiss()  # a failure can leave CUDA unusable
            if outcome.kind == "unwritable":
                self.fatal = f"{outcome.value.rstrip('.')}. Make room there."
            elif outcome.kind == "stopped" or self.stop.due or not self.check_card(slot.device, True):
                saved = count((job.epochs or 0) - job.epochs_left(), "epoch")
                self.progress.end(job, "stopped" if job.epochs is None else f"stopped, with {saved} saved")
            else:
                self.failed[job.cell.id] = outcome.value
                self.progress.end(job, f"failed. {outcome.value}")
                job.record_failure(outcome.value)
