"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from repro.errors import InputError


class WriteError(InputError):
    """A file could not be written: the disk is full, or the folder is read-only."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write, which replaces `path` once it is safely on disk."""
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}") from error
