"""Claims on cells and hosts. They are the kernel's file locks, so a dead process's are free at once."""

import fcntl
import socket
from pathlib import Path
from typing import BinaryIO

from repro.files import WriteError


def _try_lock(path: Path, mode: int) -> BinaryIO | None:
    """The open file, whose closing frees the lock, or None if another holds it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
    except OSError as error:
        raise WriteError(f"Cannot lock {path}: {error.strerror}") from error
    return file


def _cell_lock(root: Path, cell_id: str) -> Path:
    return root / ".locks" / cell_id


def lock_cell(root: Path, cell_id: str) -> BinaryIO | None:
    return _try_lock(_cell_lock(root, cell_id), fcntl.LOCK_EX)


def lock_host(root: Path, exclusive: bool) -> BinaryIO | None:
    """An exclusive cell has the whole host: the CPU's joules and the loader's pace are in its figure."""
    return _try_lock(
        root / ".locks" / f"host-{socket.gethostname()}", fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    )


def is_locked(root: Path, cell_id: str) -> bool:
    """This creates nothing, so it works on a read-only folder."""
    try:
        with _cell_lock(root, cell_id).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
