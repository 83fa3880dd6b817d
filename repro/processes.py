"""Keeping a child process from outliving the one that started it."""

import multiprocessing
import os
import threading
from contextlib import suppress

import psutil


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
