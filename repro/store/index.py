"""ROOT/index.parquet, which spares a reader two small files for each cell. It is safe to delete.

An entry is used only while its cell's files have the sizes and times that they had when it was written.
"""

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from repro.errors import InputError
from repro.store.attempts import ATTEMPT, Attempt, read_attempts, stored_cells
from repro.store.parquet import read_table, write_rows
from repro.study.digests import digest_of

INDEX = "index.parquet"
SCHEMA = pa.schema(dict.fromkeys(("cell_id", "stamp", "content"), pa.string()))
# Most of the time goes into decoding many small Parquet files, which other threads need not wait for.
READERS = 4
FEWEST_CELLS = 100  # fewer are read in a moment
_FIELDS = digest_of(ATTEMPT.names)  # an entry from a release with other fields is not used


class Index:
    """Reads the attempts of a results folder, from its index where that is up to date."""

    def __init__(self, root: Path) -> None:
        self._root, self._cells = root, os.path.join(root, "cells")  # noqa: PTH118 (far quicker)
        self._entries: dict[str, tuple[str, str]] = {}
        self._stamps: dict[str, str] = {}
        self.energy: dict[Path, dict[str, Any]] = {}
        """What is known of the energy of the attempts that have been read, by their folders."""
        with suppress(InputError, KeyError):  # there is none, or it is damaged
            cells, stamps, contents = map(read_table(root / INDEX).to_pydict().__getitem__, SCHEMA.names)
            self._entries = dict(zip(cells, zip(stamps, contents, strict=True), strict=True))

    def attempts(self, cells: Collection[str]) -> dict[str, list[Attempt]]:
        """Each cell's attempts, oldest first."""
        found: dict[str, list[Attempt]] = {}
        for cell in cells:
            stamp, content = self._entries.get(cell, ("", "[]"))
            self._stamps[cell] = self._stamp(cell)
            if self._stamps[cell] == stamp:
                found[cell] = [self._attempt(cell, **entry) for entry in json.loads(content)]
        unread = [cell for cell in cells if cell not in found]
        with ThreadPoolExecutor(READERS) as pool:
            return found | dict(
                zip(unread, pool.map(partial(read_attempts, self._root), unread), strict=True)
            )

    def _attempt(self, cell: str, name: str, row: dict[str, Any], energy: dict[str, Any]) -> Attempt:
        attempt = Attempt(Path(f"{self._cells}/{cell}/{name}"), **row)
        self.energy[attempt.folder] = energy
        return attempt

    def _stamp(self, cell: str) -> str:
        """Empty for a cell with no folder."""
        try:
            files = [
                (folder.name, file.name, (status := file.stat()).st_size, status.st_mtime_ns)
                for folder in os.scandir(f"{self._cells}/{cell}")
                if folder.is_dir()
                for file in os.scandir(folder)
            ]
        except FileNotFoundError:  # or a running cell has just replaced a file, and is read directly
            return "changing" if os.path.exists(f"{self._cells}/{cell}") else ""  # noqa: PTH110
        return f"{_FIELDS} {sorted(files)}"

    def write(self, summarise: Callable[[Sequence[Attempt]], Mapping[Path, dict[str, Any]]]) -> None:
        """Index every cell. `summarise` gives what to keep of the energy of finished attempts."""
        if len(cells := stored_cells(self._root)) < FEWEST_CELLS:
            return
        history = self.attempts(cells)
        done = {cell: attempts for cell, attempts in history.items() if all(a.finished for a in attempts)}
        energy = summarise([attempt for attempts in done.values() for attempt in attempts])
        rows = []
        for cell, attempts in done.items():
            content = [
                {
                    "name": a.folder.name,
                    "row": {f: getattr(a, f) for f in ATTEMPT.names},
                    "energy": energy[a.folder],
                }
                for a in attempts
            ]
            rows.append({"cell_id": cell, "stamp": self._stamps[cell], "content": json.dumps(content)})
        write_rows(self._root / INDEX, [row for row in rows if row["stamp"] != "changing"], SCHEMA)
