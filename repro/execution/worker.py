"""A process that trains cells on one device, so that a crash takes only that cell with it."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection

from repro.execution.messages import Event, Outcome, Request
from repro.streams import protect_streams

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
EXIT_SECONDS = 10


class Worker:
    """The parent's end. It is started afresh and not forked, which CUDA would not survive."""

    def __init__(self, device: str, threads: int):
        self.threads = threads
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, device, threads))
        self.process.start()
        theirs.close()

    def send(self, request: Request) -> None:
        with suppress(OSError):  # a dead worker is reported by `events`
            self.connection.send(request)

    def events(self) -> Iterator[Event]:
        """What has arrived, without waiting. A request ends with exactly one Outcome."""
        alive = self.process.is_alive()
        with suppress(EOFError, OSError):
            while self.connection.poll():
                yield (event := self.connection.recv())
                if isinstance(event, Outcome):
                    return
        if not alive:
            code = self.process.exitcode or 0
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            hint = " The host may have run out of memory." if code == -signal.SIGKILL else ""
            yield Outcome("failed", f"The worker process {how}.{hint}")

    def stop(self) -> None:
        """Ask it to save a checkpoint and give up its cell."""
        self.process.terminate()

    def close(self) -> None:
        self.connection.close()
        self.process.join(EXIT_SECONDS)
        self.process.kill()
        self.process.join()


class _Forward(logging.Handler):
    def __init__(self, connection: Connection):
        super().__init__()
        self.connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        self.connection.send(self.format(record))


def _die_with_parent() -> None:
    """The parent holds the locks, so without it another process may already have this cell."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _serve(connection: Connection, device: str, threads: int) -> None:
    stopping = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    threading.Thread(target=_die_with_parent, daemon=True).start()
    os.dup2(2, 1)  # a plugin's prints are logs, and stdout is for results
    protect_streams()
    logger = logging.getLogger("repro")
    logger.addHandler(_Forward(connection))
    logger.setLevel(logging.INFO)
    logger.propagate = False

    from repro.execution.tasks import Tasks  # imports torch, so the signal handlers come first

    with (
        Tasks(device, threads, stopping.is_set, connection.send) as tasks,
        suppress(EOFError, ConnectionError),
    ):
        while True:
            connection.send(tasks.perform(connection.recv()))
