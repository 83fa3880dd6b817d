"""A process that runs cells on one device, so that a crash takes only that cell with it."""

import atexit
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from repro.execution.jobs import WorkerConfig
from repro.execution.messages import EpochReport, Event, Launched, Outcome, Request, how_it_ended
from repro.processes import die_with_parent
from repro.streams import protect_streams
from repro.training.allocator import keep_freed_memory

if TYPE_CHECKING:
    from repro.execution.scripts.running import Commands
    from repro.execution.tasks import Tasks

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
EXIT_SECONDS = 10


class Worker:
    """The parent's end. It is started afresh and not forked, which CUDA would not survive."""

    def __init__(self, config: WorkerConfig):
        self.config = config
        self.command_group: int | None = None
        self.under_way = False  # its cell is past its start, and may have something to save
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, config))
        self.process.start()
        theirs.close()

    def send(self, request: Request) -> None:
        self.under_way = self.config.commands
        with suppress(OSError):  # a dead worker is reported by `events`
            self.connection.send(request)

    def events(self) -> Iterator[Event]:
        """What has arrived, without waiting. A request ends with exactly one Outcome."""
        alive = self.process.is_alive()
        with suppress(EOFError, OSError):
            while self.connection.poll():
                event = self.connection.recv()
                self.under_way |= isinstance(event, float | EpochReport)
                if isinstance(event, Launched):
                    self.command_group = event.process_group
                yield event
                if isinstance(event, Outcome):
                    self.command_group = None
                    return
        if not alive:
            yield Outcome("failed", f"The worker process {how_it_ended(self.process.exitcode or 0)}.")

    @property
    def was_killed(self) -> bool:
        return (self.process.exitcode or 0) < 0

    def stop(self) -> None:
        """Ask it to save a checkpoint and give up its cell."""
        self.process.terminate()

    def close(self) -> None:
        self.connection.close()
        self.process.join(EXIT_SECONDS)
        self.process.kill()
        self.process.join()
        if self.command_group:  # it died before it could end its command
            with suppress(ProcessLookupError):
                os.killpg(self.command_group, signal.SIGKILL)


class _Forward(logging.Handler):
    def __init__(self, connection: Connection):
        super().__init__()
        self.connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        self.connection.send(self.format(record))


def _serve(connection: Connection, config: WorkerConfig) -> None:
    stopping = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    die_with_parent()  # it holds the locks, so without it another process may already have this cell
    os.environ.update(config.environment)
    os.dup2(2, 1)  # a plugin's prints are logs, and stdout is for results
    protect_streams()
    if config.keep_memory:
        keep_freed_memory()
    logger = logging.getLogger("repro")
    logger.addHandler(_Forward(connection))
    logger.setLevel(logging.INFO)
    logger.propagate = False

    with _performer(config, stopping.is_set, connection.send) as tasks, suppress(EOFError, ConnectionError):
        while True:
            connection.send(tasks.perform(connection.recv()))


def _performer(
    config: WorkerConfig, stopping: Callable[[], bool], report: Callable[[Event], None]
) -> "Commands | Tasks":
    """Imported late, so that the signal handlers are in place before torch loads."""
    if config.commands:
        from repro.execution.scripts.running import Commands

        return Commands(config.device, config.threads, stopping, report)
    # The collector would spend seconds on torch's modules, both as they load and as the process exits.
    gc.disable()
    from repro.execution.tasks import Tasks

    gc.freeze()
    gc.enable()
    if "triton" in sys.modules:  # it reports its objects as leaked if they are still frozen at the exit
        atexit.register(gc.unfreeze)
    return Tasks(config.device, config.threads, stopping, report)
