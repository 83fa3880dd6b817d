"""Locks on cells and hosts. They are the kernel's file locks, so a dead process's are free at once."""

import fcntl
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from repro.files import WriteError

# Each container has a host name of its own, but all the containers of a host see its boot id.
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
HOST_COMPONENTS = frozenset({"cpu", "ram", "board"})


def _try_lock(path: Path, mode: int) -> BinaryIO | None:
    """The open file, whose closing frees the lock, or None if another process holds it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b", buffering=0)
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
    except PermissionError as error:
        raise WriteError(
            f"Cannot lock {path}: {error.strerror}. Another user has run on this results folder. Run as that "
            "user (in Docker, with the same --user), or name another folder with --artifacts."
        ) from error
    except OSError as error:
        raise WriteError(f"Cannot lock {path}: {error.strerror}") from error
    return file


def _is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _cell_lock(root: Path, cell_id: str) -> Path:
    return root / ".locks" / cell_id


def _host_folder(root: Path) -> Path:
    try:
        host = BOOT_ID.read_text().strip()
    except OSError:
        host = socket.gethostname()  # not Linux
    return root / ".locks" / f"host.{host}"


def lock_cell(root: Path, cell_id: str) -> BinaryIO | None:
    return _try_lock(_cell_lock(root, cell_id), fcntl.LOCK_EX)


def lock_host(root: Path, exclusive: bool) -> BinaryIO | None:
    """Lock this host. An exclusive cell has all of it, since the CPU's joules are part of its figure."""
    return _try_lock(_host_folder(root) / "lock", fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)


def has_host_lock(root: Path) -> bool:
    """Whether a run has begun on this host and results folder, since the host was started."""
    return (_host_folder(root) / "lock").exists()


def is_locked(root: Path, cell_id: str) -> bool:
    """Whether a live process is working on this cell. It creates nothing, so the folder may be read-only."""
    return _is_held(_cell_lock(root, cell_id))


def _lock_first_free(folder: Path, device: str) -> tuple[Path, BinaryIO]:
    number = 0
    while not (lock := _try_lock(path := folder / f"{device}.{number}.running", fcntl.LOCK_EX)):
        number += 1
    return path, lock


@contextmanager
def watch_overlap(
    root: Path, gpu_uuid: str | None, always_shared: frozenset[str] = frozenset()
) -> Iterator[Callable[[], frozenset[str]]]:
    """Make a running cell known to the others on this host and results folder, and watch for them.

    It yields a function that gives the components which other cells have used since its last call:

        with watch_overlap(root, None) as shared_components:
            train()
            "cpu" in shared_components()

    Each running cell locks one file, named after its GPU, and writes a random token there. A changed token
    reveals a cell that began and ended between two calls. Call it at both ends of a metered window.
    """
    folder, device = _host_folder(root), (gpu_uuid or "cpu").removeprefix("GPU-")
    own, lock = _lock_first_free(folder, device)
    seen: dict[Path, bytes] = {}

    def read_tokens() -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in folder.glob("*.running") if path != own}

    def shared_components() -> frozenset[str]:
        nonlocal seen
        earlier, seen = seen, read_tokens()
        others = [path for path, token in seen.items() if token != earlier.get(path) or _is_held(path)]
        if gpu_uuid and any(path.name.startswith(f"{device}.") for path in others):
            return HOST_COMPONENTS | {"gpu"}
        return always_shared | HOST_COMPONENTS if others else always_shared

    with lock:
        try:
            lock.truncate(0)
            lock.write(secrets.token_bytes(8))
        except OSError as error:
            raise WriteError(f"Cannot write {own}: {error.strerror}") from error
        seen = read_tokens()
        try:
            yield shared_components
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # forked loader workers hold the file open too
