"""Facts about this machine that are slow to learn, kept in the user's cache folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from repro.files import WriteError, atomic


def path(name: str) -> Path:
    return platformdirs.user_cache_path("repro") / "energy" / f"{name}.json"


def recall(name: str) -> Any:
    """The value that was remembered under this name, or None if it is missing or damaged."""
    try:
        return json.loads(path(name).read_bytes())
    except (OSError, ValueError, RuntimeError):  # the last is for an account with no home folder
        return None


def remember(name: str, value: Any) -> None:
    """Keep a value if the cache can be written. Otherwise the next process learns it again."""
    with suppress(WriteError, RuntimeError):
        if path(name).is_absolute():
            with atomic(path(name)) as scratch:
                scratch.write_text(json.dumps(value))
