"""The folders in which a built-in data set may lie."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

DEPTH = 4  # reaches NAME/datasets--OWNER--NAME/snapshots/REVISION/plain_text


def places(data_dir: Path, name: str, aliases: str) -> Iterator[tuple[Path, list[str]]]:
    """Yield each likely folder and the names in it, best first.

    These are `data_dir/name` and what is below it, the data folder itself, and the folders in it or in its
    `hub/` whose names match `aliases`. The rest of the data folder, which may be huge, is not searched.
    """
    yield from _below(data_dir / name, DEPTH)
    yield from _below(data_dir, 0)
    for parent in (data_dir, data_dir / "hub"):
        for entry in _entries(parent):
            if re.fullmatch(aliases, entry.name, re.IGNORECASE) and parent / entry.name != data_dir / name:
                yield from _below(parent / entry.name, DEPTH)


def _below(folder: Path, depth: int) -> Iterator[tuple[Path, list[str]]]:
    entries = _entries(folder)
    yield folder, [entry.name for entry in entries]
    for entry in entries if depth else ():
        if entry.is_dir():
            yield from _below(folder / entry.name, depth - 1)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    except OSError:
        return []
    return sorted(visible, key=lambda entry: entry.name)
