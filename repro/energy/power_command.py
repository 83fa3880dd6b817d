"""A meter of the user's own, such as a wall plug: a shell command that prints the whole machine's watts."""

import hashlib
import os
import re
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

from repro.energy.sensors import PolledPower, SensorError
from repro.errors import InputError

# Only the user's environment names it. A study never can, since opening a study must run nothing.
VARIABLE = "REPRO_POWER_COMMAND"
SILENCE_SECONDS = 15
WATTS = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*w?", re.IGNORECASE | re.ASCII)
# A command that ends is run again. The first `echo` ends the loop once this process is gone, however it went.
LOOP = 'while echo; do /bin/sh -c "$0" || echo "(exit status $?)"; echo; sleep 1; done'


def typed_command() -> str:
    return os.environ.get(VARIABLE, "").strip()


class PowerCommand(PolledPower):
    """The `board`, from the latest line that the command has printed. It runs until `cleanup` closes.

    Raises InputError unless its first line gives watts. Later faults void a window, as any sensor's do.
    """

    def __init__(self, command: str, cleanup: ExitStack) -> None:
        # A wall plug and a board's rails give different joules, which must never be compared.
        digest = hashlib.sha256(os.fsencode(command)).hexdigest()[:6]
        super().__init__("board", f"power_command:{digest}", self._latest_watts)
        self._latest, self._printed = ("", -float("inf")), threading.Event()
        self._worked = False
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", LOOP, command],
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the job, which is metered until it has stopped
        )
        threading.Thread(target=self._listen, name="power command", daemon=True).start()
        try:
            self._printed.wait(SILENCE_SECONDS)
            self._latest_watts()
        except SensorError as error:
            self._end_process()
            raise InputError(f"{error}. It must print watts, as in 12.5, a line at a time.") from None
        cleanup.callback(self._end_process)

    def _listen(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the job's threads
        assert self.process.stdout
        with self.process.stdout as output:
            while line := output.readline(200):
                if text := line.decode(errors="replace").strip():
                    self._latest = text, time.monotonic()
                    self._printed.set()

    def _latest_watts(self) -> float:
        text, printed_at = self._latest
        if time.monotonic() - printed_at > SILENCE_SECONDS:
            raise SensorError(f"{VARIABLE} printed nothing for {SILENCE_SECONDS} s")
        if not (match := WATTS.fullmatch(text)) or not 0 < float(match[1]) < float("inf"):
            # Once it has worked, this goes into results that get shared, and an error may quote a password.
            raise SensorError(f"{VARIABLE} gave {'no watts' if self._worked else repr(text)}")
        self._worked = True
        return float(match[1])

    def _end_process(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def own_meter(cleanup: ExitStack) -> PowerCommand | None:
    """The user's meter, if she has named one."""
    return PowerCommand(command, cleanup) if (command := typed_command()) else None
