"""ROOT/index.parquet, which spares a reader several small files for each cell. It is safe to delete.

An entry is used only while its cell's files have the sizes and times that they had when it was written.
"""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import from_json  # twice as quick as json, and it shares equal texts

from repro.errors import InputError
from repro.processes import in_parallel, in_parts
from repro.store.attempts import ATTEMPT, Attempt, read_attempts, stored_cells
from repro.store.evaluations import EVALUATION, EVALUATIONS, Records, read_records
from repro.store.parquet import read_table, write_rows
from repro.study.digests import digest_of

INDEX = "index.parquet"
# A row for each attempt. The last three are JSON.
SCHEMA = pa.schema(dict.fromkeys(("cell_id", "stamp", "name", "row", "energy", "evaluations"), pa.string()))
# Most of the time goes into decoding many small Parquet files, which other threads need not wait for.
READERS = 4
CELLS_IN_A_PART = 500
FEWEST_CELLS = 100  # fewer are read in a moment
_FIELDS = digest_of([ATTEMPT.names, EVALUATION.names])  # an entry with other fields is not used

Summarise = Callable[[Sequence[Attempt]], Mapping[Path, dict[str, Any]]]


class Index:
    """Reads the attempts of a results folder, from its index where that is up to date."""

    def __init__(self, root: Path) -> None:
        self._root, self._cells = root, root / "cells"
        self._entries: dict[tuple[str, str | None], list[list[str]]] = {}
        self._stamps: dict[str, str | None] = {}
        self._evaluations: dict[Path, str] = {}
        self.energy: dict[Path, dict[str, Any]] = {}
        """What is known of the energy of the attempts that have been read, by their folders."""
        with suppress(InputError, KeyError):  # there is none, or it is damaged
            columns = read_table(root / INDEX).select(SCHEMA.names).to_pydict().values()
            for cell, stamp, *entry in zip(*columns, strict=True):
                self._entries.setdefault((cell, stamp), []).append(entry)

    def attempts(self, cells: Collection[str]) -> dict[str, list[Attempt]]:
        """Each cell's attempts, oldest first."""
        found: dict[str, list[Attempt]] = {}
        for cell in cells:
            stamp = self._stamps[cell] = self._stamp(cell)
            if stamp == "" or (cell, stamp) in self._entries:
                found[cell] = [self._attempt(cell, *entry) for entry in self._entries.get((cell, stamp), ())]
        unread = [cell for cell in cells if cell not in found]
        with ThreadPoolExecutor(READERS) as pool:
            read = pool.map(partial(read_attempts, self._root), unread)
            return found | dict(zip(unread, read, strict=True))

    def records(self, attempt: Attempt) -> Records | None:
        """An attempt's evaluations, if it came from the index."""
        text = self._evaluations.get(attempt.folder)
        return None if text is None else from_json(text)

    def _attempt(self, cell: str, name: str, row: str, energy: str, evaluations: str) -> Attempt:
        folder = self._cells / f"{cell}/{name}"
        self.energy[folder], self._evaluations[folder] = from_json(energy), evaluations
        return Attempt(folder, *from_json(row))

    def _stamp(self, cell: str) -> str | None:
        """Empty for a cell with no folder, and None for one that is changing."""
        folder = f"{self._cells}/{cell}"
        try:
            return f"{_FIELDS} {sorted(_files(folder))}"
        except FileNotFoundError:
            return None if os.path.exists(folder) else ""  # noqa: PTH110 (far quicker)

    def write(self, summarise: Summarise) -> None:
        """Index every cell. `summarise` gives what to keep of the energy of finished attempts."""
        if len(cells := stored_cells(self._root)) < FEWEST_CELLS:
            return
        parts = in_parallel(lambda part: self._rows(part, summarise), in_parts(cells, CELLS_IN_A_PART))
        write_rows(self._root / INDEX, [row for rows in parts for row in rows], SCHEMA)

    def _rows(self, cells: Sequence[str], summarise: Summarise) -> list[dict[str, Any]]:
        history = self.attempts(cells)
        done = [cell for cell in cells if self._stamps[cell] and all(a.finished for a in history[cell])]
        energy = summarise([attempt for cell in done for attempt in history[cell]])
        return [
            {
                "cell_id": cell,
                "stamp": self._stamps[cell],
                "name": attempt.folder.name,
                "row": json.dumps([getattr(attempt, name) for name in ATTEMPT.names]),
                "energy": json.dumps(energy[attempt.folder]),
                "evaluations": self._evaluations.get(attempt.folder) or _as_json(attempt),
            }
            for cell in done
            for attempt in history[cell]
        ]


def _as_json(attempt: Attempt) -> str:
    try:
        return json.dumps(read_records(attempt))
    except InputError:  # the command that needs a damaged evaluation reads its file, and names it
        return "null"


def _files(cell_folder: str) -> Iterator[tuple[str, str, int, int]]:
    """The size and time of each file of a cell's attempts and of their evaluations."""
    folders = [(entry.name, entry.path) for entry in os.scandir(cell_folder) if entry.is_dir()]
    for attempt, folder in folders:
        for entry in os.scandir(folder):
            if entry.name == EVALUATIONS and entry.is_dir():
                folders.append((attempt, entry.path))
            else:
                status = entry.stat()
                yield attempt, entry.name, status.st_size, status.st_mtime_ns
