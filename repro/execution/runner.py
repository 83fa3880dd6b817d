"""Handing cells to worker processes until all have ended or the run must stop."""

import math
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
from repro.execution.packing import Packing
from repro.execution.progress import Progress
from repro.execution.stopping import Stop
from repro.execution.worker import Worker
from repro.machine import driver
from repro.store.attempts import Attempt
from repro.training.steps import StepForm

POLL_SECONDS = 0.2
GPU_CHECK_SECONDS = 60
SAVE_SECONDS = 120  # for the rest of a step and a checkpoint, on a slow CPU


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


def _describe(job: Job, attempt: Attempt, when: str) -> str:
    return "; ".join([f"{attempt.status} in {when}", *job.accuracies(attempt)])


class Runner:
    """Runs jobs in order, as many at a time as `packing` says."""

    def __init__(
        self,
        jobs: Sequence[Job],
        packing: Packing,
        stop: Stop,
        cards: Sequence[Card] = (),
        tensorboard: bool = False,
        devices_named: bool = True,
    ):
        self.devices_named = devices_named  # if they were not, a command may use every GPU
        self.queue = list(jobs)
        self.slots = [Slot(device) for _ in range(packing.per_device) for device in packing.devices]
        del self.slots[max(1, sum(not job.cell.exclusive for job in jobs)) :]
        self.packing = packing if len(self.slots) > 1 else Packing(packing.devices[:1])
        self.stop, self.progress, self.tensorboard = stop, Progress(jobs), tensorboard
        # A card for which NVML never answered is not lost when it still does not.
        self.cards = {card.device: card for card in cards if not driver.fault(card.uuid)}
        self.cards_checked_at = time.monotonic()
        self.mps_servers: dict[str, tuple[dict[str, str], ExitStack]] = {}  # their environments, by device
        self.failed: dict[str, str] = {}
        self.fatal: str | None = None  # why no cell can go on
        self.fastest: dict[str, StepForm] = {}  # for each cell that a faster form of step has failed
        self.waiting, self.stopping_since = False, math.inf

    @property
    def busy(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.job]

    @property
    def stopping(self) -> bool:
        return self.stop.due or self.fatal is not None

    def run(self) -> dict[str, str]:
        """Returns the reason for each cell that failed."""
        with self.progress:
            try:
                while self.queue or self.busy:
                    if self.stopping:
                        self.wind_down()
                    else:
                        self.dispatch()
                    self.listen()
            finally:
                for slot in self.slots:
                    if slot.job and slot.worker:
                        slot.worker.stop()
                self.vacate(self.slots)
                for slot in self.slots:
                    slot.held.close()
        if self.fatal:
            raise InputError(f"{self.fatal} Finished cells are safe, and the same command resumes the rest.")
        return self.failed

    def wind_down(self) -> None:
        """Let the cells save their checkpoints, and then kill those that are still starting, or have hung.

        One that is compiling would not answer for a minute. It goes last, since its death can upset MPS.
        """
        self.queue.clear()
        self.stopping_since = min(self.stopping_since, time.monotonic())
        workers = [slot.worker for slot in self.busy if slot.worker]
        saving = any(w.under_way for w in workers) and time.monotonic() - self.stopping_since < SAVE_SECONDS
        for worker in workers:
            if saving:
                worker.stop()
            else:
                worker.process.kill()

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
                    self.progress.end(job, _describe(job, result, "another run"))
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
        while self.mps_servers:
            self.mps_servers.popitem()[1][1].close()

    def mps_environment(self, device: str) -> dict[str, str]:
        """What lets workers use this GPU at the same time. Its server starts when it is first needed."""
        if device not in self.mps_servers:
            server = ExitStack()
            environment = server.enter_context(mps.private_server(self.cards[device]))
            self.mps_servers[device] = environment, server
        return self.mps_servers[device][0]

    def restart_mps(self, device: str) -> None:
        """A client that is killed at work leaves the server and the other clients in an undefined state.

        So their cells save nothing more, and go back to the queue to resume from their checkpoints.
        """
        for slot in reversed(self.slots):
            if slot.device == device and slot.worker and slot.worker.config.environment:
                slot.worker.process.kill()
                slot.dismiss()
                if job := slot.job:
                    slot.job = None
                    slot.held.close()
                    self.requeue(job, "starts again from its last checkpoint, since MPS must be restarted")
        self.mps_servers.pop(device)[1].close()

    def requeue(self, job: Job, reason: str) -> None:
        self.queue.insert(0, job)
        self.progress.pause(job, reason)

    def start(self, slot: Slot, job: Job) -> None:
        shared: frozenset[str] = frozenset()
        if job.cell.exclusive:
            # The first worker may stay for this cell, unless it is a client of MPS.
            self.vacate(self.slots if self.mps_servers else self.slots[1:])
        elif len(self.slots) > 1:
            shared = HOST_COMPONENTS
            if sum(other.device == slot.device for other in self.slots) > 1:
                shared |= {"gpu"}
        config = job.worker_config(slot.device, self.packing.threads(job), self.devices_named)
        self.progress.begin(job, config.device)
        shares_card = "gpu" in shared and slot.device in self.cards and not config.commands
        if shares_card and (environment := self.mps_environment(slot.device)):
            config = replace(config, device="cuda:0", environment=environment)
        if slot.worker and slot.worker.config != config:
            slot.dismiss()
        slot.worker = slot.worker or Worker(config)
        slot.job, slot.began, self.waiting = job, time.monotonic(), False
        if self.tensorboard:
            slot.event_file = slot.held.enter_context(closing(EventFile(job)))
        slot.worker.send(Request("train", job, shared, self.fastest.get(job.cell.id, "compiled")))

    def listen(self) -> None:
        workers = [slot.worker for slot in self.busy if slot.worker]
        if workers or self.queue:
            wait([end for w in workers for end in (w.connection, w.process.sentinel)], POLL_SECONDS)
        for slot in self.busy:
            if not (slot.worker and slot.job):  # another cell's end has sent it back to the queue
                continue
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
                # The summary of the run gives the reason and the remedy.
                remark = "; its energy is spoiled" if job.spoiled() else ""
                self.progress.end(job, _describe(job, outcome.value, took) + remark)
                if self.queue:
                    self.check_card(slot.device, try_kernel=False)
                return
            worker = slot.worker
            assert worker
            slot.dismiss()  # a failure can leave CUDA unusable
            if worker.was_killed and worker.config.environment and not self.stopping:
                self.restart_mps(slot.device)
            # The compiler can crash, or take all the host's memory, before the first step.
            crashed = worker.was_killed and not worker.under_way and slot.device in self.cards
            if outcome.kind == "unwritable":
                self.fatal = f"{outcome.value.rstrip('.')}. Make room there."
            elif outcome.kind == "stopped" or self.stopping or not self.check_card(slot.device, True):
                saved = count((job.epochs or 0) - job.epochs_left(), "epoch")
                self.progress.end(job, "stopped" if job.epochs is None else f"stopped, with {saved} saved")
            elif outcome.kind == "restart" or (crashed and job.cell.id not in self.fastest):
                self.fastest[job.cell.id] = outcome.value if outcome.kind == "restart" else "graph"
                self.requeue(job, "starts again in a new worker, with a plainer step")
            else:
                self.failed[job.cell.id] = outcome.value
                self.progress.end(job, f"failed. {outcome.value}")
                job.record_failure(outcome.value)
