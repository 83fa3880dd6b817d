"""What a worker process does with a cell that runs a command. Nothing here imports torch."""

import json
import logging
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from repro.energy.command import CommandMeter, die_with_launcher
from repro.english import listed
from repro.errors import InputError
from repro.execution.devices import ANY_DEVICE, command_environment
from repro.execution.locks import lock_cell, watch_overlap
from repro.execution.messages import Event, Launched, Outcome, Request, how_it_ended
from repro.execution.scripts import files
from repro.execution.scripts.job import ScriptJob
from repro.execution.scripts.packages import Python, python_among, python_named
from repro.execution.scripts.reports import Reports
from repro.execution.scripts.windows import Windows
from repro.files import WriteError
from repro.redaction import without_home
from repro.store import logs
from repro.store.attempts import FINAL_METRICS, LIVE_EPOCHS, Attempt
from repro.store.inputs import GONE, first_few
from repro.store.numbers import numbers_of
from repro.store.parquet import ENERGY, EPOCHS, write_rows
from repro.store.spoiled import shared_after_warm_up
from repro.study.commands import OUTPUT
from repro.study.digests import digest_of, files_digest
from repro.training.machine import code_version, hardware_name

log = logging.getLogger(__name__)

POLL_SECONDS = 0.02  # how late an epoch's end can be seen
GRACE_SECONDS = 5  # between SIGTERM and SIGKILL; Docker allows ten in all
LOOK_SECONDS = 60  # for how long a command's processes are searched for its Python


class Commands(ExitStack):
    """Runs cells' commands on one device, one at a time. No shell ever sees an argument."""

    def __init__(
        self, device: str, threads: int | None, stopping: Callable[[], bool], report: Callable[[Event], None]
    ):
        super().__init__()
        os.setsid()  # so that it outlives a kill of the run's process group, and can end its command
        self.device, self.stopping, self.report = device, stopping, report
        # Buffered output would reach the log after later lines of stderr, and so pass for the last word.
        self.environment = {"PYTHONUNBUFFERED": "1"} | os.environ | command_environment(device)
        if threads:
            self.environment.setdefault("OMP_NUM_THREADS", str(threads))

    def perform(self, request: Request) -> Outcome:
        job = request.job
        assert isinstance(job, ScriptJob)
        try:
            with ExitStack() as locks:
                # Two cells that write one file at once would read each other's numbers.
                for name in (name for name in files.metric_files(job.cell) if OUTPUT not in name):
                    while not (lock := lock_cell(job.root, digest_of(str(files.at(job.cwd, name))))):
                        if self.stopping():
                            return Outcome("stopped")
                        time.sleep(POLL_SECONDS)
                    locks.enter_context(lock)
                return Outcome("stopped") if self.stopping() else self.run(job, request.shared_components)
        except WriteError as error:
            return Outcome("unwritable", str(error))
        except InputError as error:
            return Outcome("failed", without_home(str(error)))

    def run(self, job: ScriptJob, always_shared: frozenset[str]) -> Outcome:
        _check_inputs(job, "after this run began. Run the study again.")
        attempt = job.new_attempt()
        _end_earlier_copies(attempt.folder.absolute().parent)
        if python := python_named(job.cell.command, job.cwd, self.environment):
            attempt.packages = python.packages()
        attempt.save()
        before = {
            path: files.Seen.of(path)
            for name in files.metric_files(job.cell)
            for path in files.find(name, job.cwd, attempt.folder)
        }
        with CommandMeter() as meter, watch_overlap(job.root, None, always_shared) as shared:
            reports = Reports(attempt, Windows(shared), self.report)
            try:
                self.launch(job, meter, attempt.folder.absolute())
                seen = self.follow(meter, reports, look_for_python=not python)
                status, attempt.script_workers = meter.reap(), meter.had_copies
            finally:
                _end_processes(meter)
                for name in (logs.LOG, logs.REPORTED):
                    files.redact_in_place(attempt.folder / name)
            for name, fact in meter.facts().items():
                setattr(attempt, name, fact)
        _note_written(job, attempt)
        attempt.save()
        if self.stopping():  # a script may well exit 0 when it is told to stop
            return Outcome("stopped")
        if status:
            path = attempt.folder / logs.LOG
            where = f"Its log is {path.relative_to(job.root)} in the results folder."
            return Outcome("failed", f"The command {how_it_ended(status)}. {where} {logs.end_of(path)}")
        _check_inputs(job, "while the command ran. If the command writes it, delete it and run again.")
        if seen:
            attempt.packages = seen.packages()
        for name in files.metric_files(job.cell):
            if problem := files.keep_copy(name, job.cwd, attempt.folder, before):
                attempt.notes.append(without_home(problem))
        attempt.device = None if self.device == ANY_DEVICE else self.device
        _store(job, attempt, reports)
        return Outcome("done", attempt)

    def launch(self, job: ScriptJob, meter: CommandMeter, folder: Path) -> None:
        # Stored results write the home folder as ~, and a command that they suggest must work.
        home = os.path.expanduser("~/")  # noqa: PTH111
        arguments = [re.sub("(?:^|(?<==))~/", lambda _: home, word) for word in job.cell.command]
        try:
            (folder / logs.REPORTED).touch()
            if job.cell.has_output:
                (folder / logs.OUTPUT).mkdir()
                arguments = [word.replace(OUTPUT, str(folder / logs.OUTPUT)) for word in arguments]
            output = (folder / logs.LOG).open("wb")
        except OSError as error:
            raise WriteError(f"Cannot write {error.filename}: {error.strerror}") from error
        variables = {"REPRO_METRICS": str(folder / logs.REPORTED), "PWD": str(job.cwd.resolve())}
        with output:
            try:
                process = meter.launch(
                    arguments,
                    cwd=job.cwd,
                    env=self.environment | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    preexec_fn=die_with_launcher,
                )
            except OSError as error:
                where = f" in {job.cell.cwd}" if job.cell.cwd else ""
                raise InputError(f"Cannot start '{arguments[0]}'{where}: {error.strerror}.") from error
        self.report(Launched(process.pid))

    def follow(self, meter: CommandMeter, reports: Reports, look_for_python: bool) -> Python | None:
        """Meter the command until it ends or the run stops. Returns the Python that was seen in it."""
        seen, began, looked_at = None, time.monotonic(), 0.0

        def wait() -> None:
            nonlocal seen, looked_at
            elapsed = time.monotonic() - began
            # Ever less often, since a launcher's own Python may be followed by the one that trains.
            if look_for_python and elapsed >= 1.5 * looked_at and not (seen and elapsed > LOOK_SECONDS):
                seen, looked_at = python_among(meter.running()) or seen, elapsed
            reports.read(meter.take)
            time.sleep(POLL_SECONDS)

        meter.follow(wait, lambda: self.stopping() or bool(meter.reap()))
        reports.read(meter.take, to_end=True)
        return seen


def _end_earlier_copies(cell_folder: Path) -> None:
    """End a command of this cell that outlived its run. No other run can have the cell, which is locked."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("REPRO_METRICS", "").startswith(f"{cell_folder}/"):
                process.kill()


def _end_processes(meter: CommandMeter) -> None:
    """End whatever is left of the command, first by asking."""
    meter.send_signal(signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while meter.running() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    meter.kill()


def _changed(job: ScriptJob, names: list[str]) -> dict[str, str]:
    """Today's digest of each of these files that is no longer as it was when the run began."""
    today = {name: files_digest(job.study_folder, name) or GONE for name in names}
    return {name: digest for name, digest in today.items() if digest != job.watched.get(name, GONE)}


def _check_inputs(job: ScriptJob, when: str) -> None:
    if changed := _changed(job, job.read_only):
        raise InputError(f"{listed(first_few(list(changed)))} changed {when}")


def _note_written(job: ScriptJob, attempt: Attempt) -> None:
    """Any other file that has changed or appeared since the run began is the commands' own work."""
    names = {
        *job.watched,
        *files.files_read(job.cell, job.study_folder, job.repository.tracked, job.left_out),
    }
    names -= {*job.read_only, *job.cell.inputs}
    written = _changed(job, sorted(name for name in names if not files.is_code(name)))
    attempt.written = json.dumps(without_home(written))
    if rewritten := without_home([name for name in written if name in job.watched]):
        attempt.notes.append(
            f"{listed(first_few(rewritten))} changed during the run, which is taken for the command's own "
            "writing. If the command reads it instead, name it in `inputs`."
        )


def _store(job: ScriptJob, attempt: Attempt, reports: Reports) -> None:
    windows, total = reports.windows, reports.windows.total()
    attempt.code_version, attempt.hardware = code_version(), hardware_name(" and ".join(total.gpus) or None)
    attempt.peak_host_bytes, attempt.peak_device_bytes = total.peak_memory_bytes, total.peak_gpu_memory_bytes
    if why := windows.why_undivided():
        attempt.notes.append(f"It has no `epoch_joules`, since {why}.")

    epochs = reports.epoch_rows()
    energy = [row | {"cell_id": attempt.cell_id, "hardware": attempt.hardware} for row in windows.rows()]
    write_rows(attempt.folder / "epochs.parquet", epochs, EPOCHS)
    write_rows(attempt.folder / "energy.parquet", energy, ENERGY)
    attempt.epochs_done = len(epochs)
    if job.cell.exclusive:
        # With no steady epoch, the warm-up is all that was measured.
        steady = any(row["phase"] == "train" and not row["warmup"] for row in energy)
        attempt.spoiled = shared_after_warm_up(energy if steady else [r | {"warmup": False} for r in energy])

    numbers = numbers_of(attempt, job.cell)
    attempt.save_metrics(numbers.rows())
    for name in FINAL_METRICS.keys() & numbers.values.keys():
        setattr(attempt, name, numbers.values[name])
    if not numbers.values and not numbers.withheld:
        attempt.notes.append("It gave no numbers. Say where they are under `metrics`.")
    for message in [*attempt.notes, *dict.fromkeys(numbers.withheld.values())]:
        log.warning("%s: %s", job.cell.id, message)
    attempt.status = "finished"
    if not all(math.isfinite(numbers.values.get(name, 0)) for name in ("loss", "train_loss")):
        attempt.status, attempt.reason = "diverged", "The last loss that it reported is not finite."
    attempt.save()
    (attempt.folder / LIVE_EPOCHS).unlink(missing_ok=True)
