"""How a snapshot finds its study and plugins again, without telling its readers where the user keeps files.

A file in the same project is written as a relative path. For any other, that path would spell out the
absolute one, so the snapshot gets a token and the path stays in the user's own cache.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from repro.files import WriteError, atomic

PRIVATE = "private:"


def _note(token: str) -> Path:
    return platformdirs.user_cache_path("repro") / "locations" / Path(token).name


def _is_near(path: Path, start: Path) -> bool:
    common = Path(os.path.commonpath([path, start]))
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111
    if path.is_relative_to(home) and not common.is_relative_to(home):
        return False
    # A folder such as /tmp or /scratch is shared with everyone, unless the file itself lies there.
    return len(common.parts) > 2 or (len(common.parts) == 2 and common in (path.parent, start))


def write_location(path: Path, start: Path) -> str:
    """What to store so that `read_location` finds `path` from the folder `start`."""
    path, start = path.parent.resolve() / path.name, start.resolve()
    if _is_near(path, start):
        return os.path.relpath(path, start)
    token = hashlib.sha256(bytes(path)).hexdigest()[:16]
    # Without the note, a reading command says that it could not find the file.
    with suppress(WriteError), atomic(_note(token)) as scratch:
        scratch.write_bytes(bytes(path))
    return f"{PRIVATE}{token}/{path.name}"


def private_path(location: str) -> Path | None:
    """The path that a token stands for, if the location is one and this user's cache has it."""
    if location.startswith(PRIVATE):
        with suppress(OSError):
            return Path(os.fsdecode(_note(location.removeprefix(PRIVATE).partition("/")[0]).read_bytes()))
    return None


def read_location(location: str, start: Path | None) -> Path | None:
    """The file, if it is still there."""
    path = private_path(location)
    if start and not location.startswith(PRIVATE):
        path = Path(os.path.normpath(start.resolve() / location))
    return path if path and os.path.isfile(path) else None  # noqa: PTH113
