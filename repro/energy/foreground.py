"""Running a metered command as if the shell had started it: with our streams, and with our signals."""

import os
import resource
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn

from repro.energy.command import CommandMeter
from repro.energy.usage import Usage

STOPPING = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
RELAYED = STOPPING | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
FROM_THE_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
SI_KERNEL = 0x80
WAIT_SECONDS = 0.25


@dataclass(frozen=True)
class Run:
    status: int  # the command's exit status, or minus the signal that ended it
    usage: Usage
    left_running: int  # processes of its tree that had not ended when the window closed


class Foreground:
    """Runs commands under a meter, and passes on to them the signals that this process is sent."""

    def __init__(self, meter: CommandMeter) -> None:
        self._meter = meter
        self._pid = 0
        self._pending: list[int] = []
        # One that is ignored, as under nohup, is left so, and the command inherits that.
        self._signals = {number for number in RELAYED if signal.getsignal(number) != signal.SIG_IGN}
        self.stopped_by: int | None = None

    @contextmanager
    def relaying(self) -> Iterator[None]:
        """Hold signals for the command until the block ends, where they would have ended this process."""
        handlers = {number: signal.signal(number, self._hold) for number in self._signals}
        handlers[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or no status is kept
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def run(self, arguments: Sequence[str]) -> Run:
        """Run one command to its end, and whatever it leaves running for as long as that works."""
        self._pid = self._meter.launch(arguments, close_fds=False).pid
        with self._blocked():
            # A command that is told to stop decides for itself when it does.
            self._meter.follow(self._relay, lambda: bool(self.stopped_by) and self._meter.reap() is not None)
        status = self._meter.reap()
        assert status is not None
        return Run(status, self._meter.take(), len(self._meter.running()))

    def pause(self, seconds: float) -> None:
        """Sleep, unless a signal asks this process to stop."""
        deadline = time.monotonic() + seconds
        with self._blocked():
            while not self.stopped_by and (left := deadline - time.monotonic()) > 0:
                self._wait(min(left, WAIT_SECONDS))

    def _relay(self) -> None:
        """Wait a little, and pass signals to the command or, once it has ended, to what it left running."""
        for number in self._wait(WAIT_SECONDS):
            if self._meter.reap() is None:
                with suppress(PermissionError):  # as for a command under sudo
                    os.kill(self._pid, number)
            else:
                self._meter.send_signal(number)

    def _wait(self, seconds: float) -> list[int]:
        """Wait for a signal or for a child's end, and give the signals that the command has not had."""
        if not self._pending and (sent := signal.sigtimedwait({*self._signals, signal.SIGCHLD}, seconds)):
            if sent.si_signo in FROM_THE_KEYBOARD and sent.si_code == SI_KERNEL:
                # The terminal has sent it to the command too, and many take a second Ctrl-C as "quit now".
                self.stopped_by = sent.si_signo
            elif sent.si_signo != signal.SIGCHLD:
                self._hold(sent.si_signo, None)
        pending, self._pending = self._pending, []
        return pending

    def _hold(self, number: int, frame: object) -> None:
        self._pending.append(number)
        if number in STOPPING:
            self.stopped_by = number

    @contextmanager
    def _blocked(self) -> Iterator[None]:
        """Only a blocked signal tells who sent it. A command would inherit the mask, so it starts first."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*self._signals, signal.SIGCHLD})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def exit_like(status: int) -> NoReturn:
    """End as a command with this status did. A shell leaves a loop only if Ctrl-C really killed its child."""
    if status >= 0:
        sys.exit(status)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the command's core file
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    sys.exit(128 - status)  # a container's first process survives its own signals
