"""Child processes that do not outlive the one that started them."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import psutil

from repro.errors import InputError
from repro.machine.host import allowed_cores

MOST_PROCESSES = 4  # each holds a study's results or a figure in memory

Item = TypeVar("Item")
Result = TypeVar("Result")

_tasks: list[Callable[[], Any]] = []  # in a child of `forked_pool`


@contextmanager
def forked_pool(tasks: Sequence[Callable[[], Any]] = ()) -> Iterator[ProcessPoolExecutor]:
    """Copies of this process as it is now. New ones would spend longer on imports than on their work."""
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(
        min(len(tasks) or MOST_PROCESSES, allowed_cores(), MOST_PROCESSES), context, _begin, (tasks,)
    )
    try:
        gc.freeze()  # a child that collected one of this process's DuckDB connections would crash
        pool.submit(int)  # which forks them all
        gc.unfreeze()
        yield pool
    except BrokenProcessPool:
        raise InputError("A worker process was killed, probably because the memory ran out.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """What `work` makes of each item, on as many cores as there are. That must be fit to pickle."""
    if len(items) < 2 or allowed_cores() < 2:
        return list(map(work, items))
    with forked_pool([partial(work, item) for item in items]) as pool:
        return list(pool.map(_perform, range(len(items))))


def in_parts(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _begin(tasks: Sequence[Callable[[], Any]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # so that no answer is left half sent
    die_with_parent()
    _tasks[:] = tasks


def _perform(number: int) -> Any:
    """A task may be long, so Ctrl-C ends it, and the tasks that were to follow."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return _tasks[number]()
    except KeyboardInterrupt:
        _tasks.clear()
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def die_with_parent() -> None:
    """From now on, end this multiprocessing child and its descendants when its parent ends in any way."""
    threading.Thread(target=_wait_and_die, daemon=True).start()


def _wait_and_die() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)
