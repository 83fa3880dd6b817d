"""What a worker process does with a cell that runs a command. Nothing here imports torch."""

import logging
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from repro.energy.command import IDLE_SECONDS, CommandMeter, is_idle
from repro.energy.reading import origin_of
from repro.energy.usage import Usage
from repro.english import count
from repro.errors import InputError
from repro.execution.devices import ANY_DEVICE, command_environment
from repro.execution.jobs import Job
from repro.execution.locks import watch_overlap
from repro.execution.messages import EpochReport, Event, Launched, Outcome, Request, how_it_ended
from repro.execution.scripts.reported import Reported
from repro.execution.scripts.windows import Windows
from repro.files import WriteError
from repro.store.attempts import FINAL_METRICS, LIVE_EPOCHS, Attempt
from repro.store.parquet import ENERGY, EPOCHS, write_rows
from repro.store.spoiled import shared_after_warm_up
from repro.study.digests import files_digest
from repro.study.plan import inputs_digest
from repro.training.machine import code_version, hardware_name

log = logging.getLogger(__name__)

LOG = "command.log"
REPORTED = "reported.jsonl"
POLL_SECONDS = 0.02  # how late an epoch's end can be seen
LIVE_SECONDS = 5  # between writes of the epochs so far, for whoever is watching
GRACE_SECONDS = 5  # between SIGTERM and SIGKILL; Docker allows ten in all
LOG_END_BYTES, LOG_END_LINES = 4000, 15


class Commands(ExitStack):
    """Runs cells' commands on one device, one at a time. No shell ever sees an argument."""

    def __init__(
        self, device: str, threads: int | None, stopping: Callable[[], bool], report: Callable[[Event], None]
    ):
        super().__init__()
        self.device, self.stopping, self.report = device, stopping, report
        self.shown_at = time.monotonic()
        self.environment = os.environ | command_environment(device)
        if threads:
            self.environment.setdefault("OMP_NUM_THREADS", str(threads))

    def perform(self, request: Request) -> Outcome:
        try:
            return Outcome("stopped") if self.stopping() else self.run(request)
        except WriteError as error:
            return Outcome("unwritable", str(error))
        except InputError as error:
            return Outcome("failed", str(error))

    def run(self, request: Request) -> Outcome:
        job = request.job
        _check_inputs(job, "after this run began. Run the study again.")
        attempt = job.new_attempt()
        attempt.save()
        reported = Reported(attempt.folder.absolute() / REPORTED)
        with CommandMeter() as meter, watch_overlap(job.root, None, request.shared_components) as shared:
            windows = Windows(shared)
            try:
                self.launch(job, meter, attempt.folder / LOG, reported.path)
                status = self.follow(attempt, meter, reported, windows)
            finally:
                _end_processes(meter)
            # A script may well exit 0 when it is told to stop.
            if status is None or self.stopping():
                return Outcome("stopped")
            if status:
                return Outcome(
                    "failed", f"The command {how_it_ended(status)}. {_end_of(attempt.folder / LOG)}"
                )
            for name, fact in meter.facts().items():
                setattr(attempt, name, fact)
        _check_inputs(job, "while the command ran. A file that it writes must not be among its inputs.")
        if not reported.latest:
            attempt.notes.append("The script reported no metric to the file that REPRO_METRICS names.")
            log.warning("%s: %s", job.cell.id, attempt.notes[-1])
        attempt.device = None if self.device == ANY_DEVICE else self.device
        _store(job, attempt, reported, windows)
        return Outcome("done", attempt)

    def launch(self, job: Job, meter: CommandMeter, log_path: Path, metrics_path: Path) -> None:
        try:
            metrics_path.touch()
            output = log_path.open("wb")
        except OSError as error:
            raise WriteError(f"Cannot write {error.filename}: {error.strerror}") from error
        with output:
            try:
                process = meter.launch(
                    list(job.cell.command),
                    cwd=job.study_folder,
                    env=self.environment | {"REPRO_METRICS": str(metrics_path)},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise InputError(f"Cannot start '{job.cell.command[0]}': {error.strerror}.") from error
        self.report(Launched(process.pid))

    def follow(
        self, attempt: Attempt, meter: CommandMeter, reported: Reported, windows: Windows
    ) -> int | None:
        """Meter the command to its end. Returns its exit status, or None if the run is stopping."""
        self.shown_at = time.monotonic()
        while (status := meter.reap()) is None:
            if self.stopping():
                return None
            if epochs := reported.read():
                windows.add(epochs, meter.split())
                self.announce(attempt, epochs, reported, windows)
            time.sleep(POLL_SECONDS)
        if status == 0:
            usage = self.follow_the_rest(attempt, meter, reported, windows)
            if not self.stopping():
                epochs = reported.read(to_end=True)
                windows.add(epochs, usage)
                self.announce(attempt, epochs, reported, windows)
        return status

    def follow_the_rest(
        self, attempt: Attempt, meter: CommandMeter, reported: Reported, windows: Windows
    ) -> Usage:
        """Meter a launcher's background jobs for as long as they work. Returns the use since the last epoch.

        Ending them with the launcher would store part of the work as the whole.
        """
        usage, announced = meter.split(), False
        while meter.running() and not self.stopping():
            deadline, epochs = time.monotonic() + IDLE_SECONDS, reported.read()
            while not epochs and meter.running() and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
                meter.reap()
                epochs = reported.read()
            more, running = meter.split(), meter.running()
            if running and not epochs and is_idle(more):
                break
            usage += more
            if epochs:
                windows.add(epochs, usage)
                self.announce(attempt, epochs, reported, windows)
                usage = meter.split()
            if running and not announced:
                announced = True
                processes = count(len(running), "process", "processes")
                log.info("%s: The command has left %s at work. Still metering.", attempt.cell_id, processes)
        meter.stop()
        return usage

    def announce(self, attempt: Attempt, epochs: Sequence[int], reported: Reported, windows: Windows) -> None:
        for epoch in epochs:
            values, usage = reported.epochs[epoch], windows.all[-1].usage
            watts = usage.joules / usage.seconds if usage.joules is not None and usage.seconds else None
            origin = origin_of(reading.measured for reading in usage.readings)
            self.report(EpochReport(epoch, values.get("loss"), values.get("accuracy"), watts, origin))
            self.report(float(epoch))
        if time.monotonic() - self.shown_at >= LIVE_SECONDS:
            write_rows(attempt.folder / LIVE_EPOCHS, _epoch_rows(attempt, reported, windows), EPOCHS)
            self.shown_at = time.monotonic()


def _check_inputs(job: Job, when: str) -> None:
    digests = {name: files_digest(job.study_folder, name) for name in job.cell.inputs}
    if inputs_digest(digests) != job.digests[job.cell.subjects()["data_digest"]]:
        raise InputError(f"Its inputs ({', '.join(job.cell.inputs)}) changed {when}")


def _end_processes(meter: CommandMeter) -> None:
    """End whatever is left of the command, first by asking."""
    meter.send_signal(signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while meter.running() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    meter.kill()


def _end_of(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - LOG_END_BYTES))
        text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", file.read().decode(errors="replace"))
    lines = [
        "".join(filter(str.isprintable, line.expandtabs())) for line in text.splitlines() if line.strip()
    ]
    if not lines:
        return "It printed nothing."
    return f"Its log, {Path(*path.parts[-4:])} in the results folder, ends:" + "".join(
        f"\n    {line}" for line in lines[-LOG_END_LINES:]
    )


def _epoch_rows(attempt: Attempt, reported: Reported, windows: Windows) -> list[dict[str, Any]]:
    return [
        reported.epochs[epoch] | {"cell_id": attempt.cell_id, "epoch": epoch, "seconds": seconds}
        for epoch, seconds in windows.epoch_seconds().items()
    ]


def _store(job: Job, attempt: Attempt, reported: Reported, windows: Windows) -> None:
    total = windows.total()
    attempt.code_version, attempt.hardware = code_version(), hardware_name(" and ".join(total.gpus) or None)
    attempt.peak_host_bytes, attempt.peak_device_bytes = total.peak_memory_bytes, total.peak_gpu_memory_bytes
    attempt.epochs_done = len(reported.epochs)

    epochs = _epoch_rows(attempt, reported, windows)
    energy = [row | {"cell_id": attempt.cell_id, "hardware": attempt.hardware} for row in windows.rows()]
    write_rows(attempt.folder / "epochs.parquet", epochs, EPOCHS)
    write_rows(attempt.folder / "energy.parquet", energy, ENERGY)
    attempt.save_metrics(reported.rows())

    accuracies = [reported.latest.get("accuracy"), *(row.get("accuracy") for row in epochs)]
    attempt.best_accuracy = max((a for a in accuracies if a is not None and not math.isnan(a)), default=None)
    for name in FINAL_METRICS.keys() & reported.latest.keys():
        setattr(attempt, name, reported.latest[name])
    if job.cell.exclusive:
        # With no epoch after the first, the warm-up is all that was measured.
        steady = any(window.epochs for window in windows.all[1:])
        judged = energy if steady else [row | {"warmup": False} for row in energy]
        attempt.spoiled = shared_after_warm_up(judged)
    attempt.status = "finished"
    if not math.isfinite(reported.latest.get("loss", 0)):
        attempt.status, attempt.reason = "diverged", "The last loss that it reported is not finite."
    attempt.save()
    (attempt.folder / LIVE_EPOCHS).unlink(missing_ok=True)
