"""Adding packs and other results folders to a results folder. No file is ever replaced."""

import hashlib
import logging
import shutil
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath
from typing import cast

from repro.english import count
from repro.errors import InputError
from repro.files import atomic
from repro.processes import in_parallel, in_parts
from repro.store.attempts import PROGRESS, RECORD, Attempt, read_attempts, stored_cells
from repro.store.format1 import attempt_row
from repro.store.packs import CHECKSUMS, PACKED, checksum, files_of, read_pack, shareable
from repro.store.parquet import DamagedError, read_table
from repro.store.snapshots import read_snapshot

log = logging.getLogger(__name__)

FILES_IN_A_PART = 1000
WRITERS = 8  # most of their time goes into waiting for the disk


def merge_into(root: Path, sources: Sequence[Path]) -> list[str]:
    """Add what `root` lacks, after checking every source. Returns the names of the files that were added."""
    added: dict[str, Traversable] = {}
    for source in sources:
        for name, file in _checked_files(source).items():
            if not (earlier := (root / name) if (root / name).exists() else added.get(name)):
                added[name] = file
            elif not name.endswith(f"/{PROGRESS}") and not _same(earlier, file):
                raise InputError(
                    f"{name} in {source} differs from {earlier}, so nothing was merged. "
                    "Delete the one that is out of date, or merge into another folder."
                )
    # A record vouches for the rest of its attempt, so a merge that is cut short leaves none half there.
    with ThreadPoolExecutor(WRITERS) as pool:
        for records in (False, True):
            names = [name for name in added if _is_record(name) == records]
            list(pool.map(lambda name: _copy(added[name], root / name), names))
    return list(added)


def _copy(file: Traversable, to: Path) -> None:
    with atomic(to) as scratch, file.open("rb") as data, scratch.open("wb") as copy:
        shutil.copyfileobj(data, copy)


def _is_record(name: str) -> bool:
    path = PurePosixPath(name)
    return len(path.parts) == 4 and (path.name in (RECORD, PROGRESS) or path.name.startswith("rescored-"))


def _same(one: Traversable, other: Traversable) -> bool:
    """Whether two files are equal, or one is the other as a pack holds it."""
    return checksum(one) == checksum(other) or any(
        isinstance(own, Path) and hashlib.sha256(shareable(own)).hexdigest() == checksum(packed)
        for own, packed in ((one, other), (other, one))
    )


def _checked_files(source: Path) -> Mapping[str, Traversable]:
    try:
        is_pack = not source.is_dir() or (source / CHECKSUMS).exists()
        files = read_pack(source) if is_pack else _folder_files(source)
        parts = in_parts(list(filter(PACKED.fullmatch, files)), FILES_IN_A_PART)
        in_parallel(lambda names: list(map(partial(_check, files, source), names)), parts)
    except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from None
    return files


def _folder_files(source: Path) -> dict[str, Path]:
    attempts = [attempt for cell in stored_cells(source) for attempt in read_attempts(source, cell)]
    names = [name for attempt in attempts if attempt.status != "running" for name in files_of(attempt)]
    names += [f"studies/{path.name}" for path in (source / "studies").glob("[!.]*.json")]
    if not names:
        raise InputError(f"{source} is no results folder: it has nothing under cells/ or studies/.")
    if running := sum(attempt.status == "running" for attempt in attempts):
        log.warning("%s in %s did not end, and will stay there.", count(running, "attempt"), source)
    return {name: source / name for name in names}


def _check(files: Mapping[str, Traversable], source: Path, name: str) -> None:
    """A file that could not be read would stop every reading command in the folder that it joins."""
    path, file = PurePosixPath(name), cast(Path, files[name])  # these readers only call `read_bytes`
    try:
        if path.parts[0] == "studies":
            read_snapshot(file)
        elif _is_record(name):
            (row,) = read_table(file).to_pylist()
            attempt = Attempt(file, **attempt_row(row))
            tables = [f"{path.parent}/{table}.parquet" for table in ("epochs", "energy") if attempt.finished]
            if attempt.cell_id != path.parts[1] or not all(table in files for table in tables):
                raise ValueError
        elif path.suffix == ".parquet" and path.parts[3] != "files":
            read_table(file)
    except (DamagedError, TypeError, ValueError):
        raise InputError(f"{name} in {source} is damaged or incomplete, so nothing was merged.") from None
