"""The meter of a command, and of every process that it starts."""

import ctypes
import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from repro.energy.family import Family, exists, memory_fields
from repro.energy.meter import JobMeter
from repro.energy.usage import Usage
from repro.english import count

log = logging.getLogger(__name__)

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
KILL_SECONDS = 10.0  # a process that is stuck in a driver cannot be killed at all
IDLE_SECONDS = 1.0  # how long what a command leaves running must rest before it is taken for a daemon
BUSY_CORES = 0.02


class CommandMeter(JobMeter):
    """Runs commands, one at a time, and meters the whole process tree of each.

    Inside the `with` block this process adopts a command's orphans, so that they stay in its tree. Any other
    process that it starts while a command runs is taken for the command's too.

        with CommandMeter() as meter:
            meter.launch(["python", "train.py"])
            meter.follow(lambda: time.sleep(0.1), stopping=lambda: False)
            usage = meter.take()
    """

    def __init__(self) -> None:
        super().__init__(Family(with_self=False))
        self._process: subprocess.Popen[Any] | None = None
        self._inherited_bytes = 0
        self._leftovers: set[int] = set()  # of earlier commands
        self._untaken: list[Usage] = []

    def __enter__(self) -> Self:
        _prctl(PR_SET_CHILD_SUBREAPER, True)
        self._cleanup.callback(_prctl, PR_SET_CHILD_SUBREAPER, False)
        self._cleanup.callback(self._family.close)
        return super().__enter__()

    def launch(self, arguments: Sequence[str], **options: Any) -> subprocess.Popen[Any]:
        """Open the first window and start the command, with `subprocess.Popen`'s options and errors."""
        with self._lock:
            if self._process:
                self._leftovers |= self._family.pids()
            self._family.forget()
            self._family.count_next_child()
            self._untaken = []
            self.start()
            self._process = subprocess.Popen(arguments, **options)
            self._inherited_bytes = memory_fields(os.getpid(), "status").get("VmHWM", 0)
            return self._process

    def follow(self, wait: Callable[[], None], stopping: Callable[[], bool]) -> None:
        """Meter the command to its end, and then a launcher's background jobs for as long as they work.

        Ending those with the launcher would give part of the work as the whole. A daemon that rests is not
        waited for. `wait` passes a little time, in which it may `take` what has been used so far.
        """
        while self.reap() is None and not stopping():
            wait()
        self._untaken.append(self.split())
        announced = False
        while self.running() and not stopping():
            deadline = time.monotonic() + IDLE_SECONDS
            while self.running() and time.monotonic() < deadline:
                wait()
                self.reap()
            more, running = self.split(), self.running()
            if running and self._untaken and _is_idle(more):  # a job that has just reported is not idle
                break
            self._untaken.append(more)
            if running and not announced:
                announced = True
                processes = count(len(running), "process", "processes")
                log.info("The command has left %s at work. Still metering; Ctrl-C stops.", processes)
        self.stop()

    def take(self) -> Usage:
        """What has been used since the launch, or since the last call."""
        with self._lock:
            first, *others = self._untaken if self._opened_at is None else [*self._untaken, self.split()]
            self._untaken = []
        return sum(others, first)

    def reap(self) -> int | None:
        """Collect the processes that have ended, without blocking, and give the command's exit status.

        That is None while it runs, and minus the signal's number if a signal ended it.
        """
        assert self._process, "no command was launched"
        with self._lock, suppress(ChildProcessError):
            if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                for child in self._family.children():
                    pid, status, resources = os.wait4(child, os.WNOHANG)
                    if pid == self._process.pid:
                        self._process.returncode = os.waitstatus_to_exitcode(status)
                    # The kernel starts a child's peak at its parent's, so a lower one is not told.
                    if pid and 1024 * resources.ru_maxrss > 1.05 * self._inherited_bytes:
                        self._peak_bytes = max(self._peak_bytes, 1024 * resources.ru_maxrss)
                self._reap_leftovers()
        return self._process.returncode

    def running(self) -> set[int]:
        """The PIDs of the tree's live processes, which may outlast the command itself."""
        with self._lock:
            return self._family.pids()

    @property
    def had_copies(self) -> bool:
        """Whether several copies of one program have run at once, as ranks or workers do."""
        return self._family.had_copies

    def send_signal(self, number: int) -> None:
        """Signal every process of the tree, even one that has left the command's session."""
        for pid in self.running():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def kill(self) -> None:
        """End every process of the tree, including those that it starts meanwhile."""
        deadline = time.monotonic() + KILL_SECONDS
        while self.running() and time.monotonic() < deadline:
            self.send_signal(signal.SIGKILL)
            time.sleep(0.01)
        if self._process:
            self.reap()

    def _reap_leftovers(self) -> None:
        """A command that stops an earlier one's daemon would otherwise wait for a zombie to go."""
        self._leftovers = set(filter(exists, self._leftovers))
        for leftover in self._leftovers:
            with suppress(ChildProcessError):
                pid, _, resources = os.wait4(leftover, os.WNOHANG)
                if pid:
                    self._family.discount(resources.ru_utime + resources.ru_stime)


def _is_idle(usage: Usage) -> bool:
    """Whether the processes rested in this window, as a daemon does. One that holds GPU memory is at work."""
    return usage.cpu_seconds < BUSY_CORES * usage.seconds and not usage.peak_gpu_memory_bytes


def die_with_launcher() -> None:
    """As a command's `preexec_fn`: have the kernel kill it when the thread that launched it ends."""
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
