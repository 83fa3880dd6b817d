"""Packs: a study's files, its results without weights and its report, in a zip file with checksums.

SHA256SUMS, report.html, report-figures/, study/, results/studies/, results/cells/
"""

import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import lru_cache
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from repro.errors import InputError
from repro.files import atomic
from repro.processes import forked_pool
from repro.redaction import has_credential, redacted
from repro.store.attempts import CHECKPOINT, LIVE_EPOCHS, Attempt
from repro.store.index import Index
from repro.store.parquet import read_table
from repro.store.snapshots import save_snapshot
from repro.study.commands import SCRIPTS
from repro.study.load import companion_files
from repro.study.plan import Plan

CHECKSUMS = "SHA256SUMS"
RESULTS = "results"
MAX_BYTES = 1 << 30
MAX_FILES = 200_000

_NAME = r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*"
# What readers need of a results folder. That leaves out weights, and whatever else a script has written.
PACKED = re.compile(
    rf"studies/{_NAME}\.json|cells/{_NAME}/{_NAME}/"
    rf"({_NAME}\.(parquet|log|jsonl)|evaluations/{_NAME}\.parquet|files/{_NAME})"
)


def write_pack(plan: Plan, root: Path, staged: Path, out: Path) -> list[Attempt]:
    """Pack a study with the report in the scratch folder `staged`. Returns the attempts that it holds."""
    if cell := next((cell for cell in plan.cells if has_credential(cell.command)), None):
        raise InputError(
            f"The command of '{cell.experiments[0]}' seems to hold a token, so it is not packed."
        )
    save_snapshot(staged / RESULTS, plan)
    files = {path.relative_to(staged).as_posix(): path for path in staged.rglob("*") if path.is_file()}
    files |= {f"study/{name}": plan.folder / name for name in _study_files(plan)}
    history = Index(root).attempts([cell.id for cell in plan.cells])
    attempts = [attempt for own in history.values() for attempt in own if attempt.status != "running"]
    for attempt in attempts:
        files |= {f"{RESULTS}/{name}": root / name for name in files_of(attempt) if PACKED.fullmatch(name)}
    _check_size(out, [path.stat().st_size for path in files.values()])
    names, checksums = sorted(files), ""
    with (
        forked_pool() as pool,
        atomic(out) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as pack,
    ):
        contents = pool.map(shareable, map(files.__getitem__, names), chunksize=64)
        for name, content in zip(names, contents, strict=True):
            pack.writestr(name, content)
            checksums += f"{hashlib.sha256(content).hexdigest()}  {name}\n"
        pack.writestr(CHECKSUMS, checksums)
    return attempts


def _study_files(plan: Plan) -> list[str]:
    """The study, with the SQL, references, scripts and plugins that lie in its folder.

    Code that has a home folder in it is left out, since a changed copy would make its results stale.
    """
    named = [plan.path, *companion_files(Path(plan.path)), *(file.path for file in plan.plugins.files)]
    paths = {
        name: plan.folder / name for name in (os.path.relpath(plan.folder / n, plan.folder) for n in named)
    }
    return [
        name
        for name, path in paths.items()
        if not name.startswith("../")
        and path.is_file()
        and (not name.lower().endswith(SCRIPTS) or shareable(path) == path.read_bytes())
    ]


def files_of(attempt: Attempt) -> Iterator[str]:
    """An attempt's files, from the results folder, without links or what serves only to resume it."""
    for path in attempt.folder.rglob("[!.]*"):
        if path.is_file() and not path.is_symlink() and path.name not in (CHECKPOINT, LIVE_EPOCHS):
            yield path.relative_to(attempt.folder.parents[2]).as_posix()


def shareable(path: Path) -> bytes:
    """A file without home folders or tokens. One that has none is unchanged."""
    content = path.read_bytes()
    if path.parent.name == "studies" and path.suffix == ".json":
        return json.dumps(_redacted(json.loads(content))).encode()
    if path.suffix != ".parquet":
        return content if path.suffix == ".pdf" else redacted(content, os.environ)
    table = read_table(path)
    texts = [field.name for field in table.schema if "string" in str(field.type)]
    # A table of many rows repeats a few texts, which are all that need be searched.
    values = [
        table[name].unique() if len(table) > 1 and pa.types.is_string(table[name].type) else table[name]
        for name in texts
    ]
    if _redacted(found := [column.to_pylist() for column in values]) == found:
        return content
    clean = _redacted(table.select(texts).to_pydict())
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(table.to_pydict() | clean, table.schema), sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def _redacted(value: Any) -> Any:
    if isinstance(value, str):
        return _redacted_text(value)
    if isinstance(value, dict):
        return {_redacted(key): _redacted(item) for key, item in value.items()}
    return list(map(_redacted, value)) if isinstance(value, list) else value


@lru_cache(maxsize=4096)  # the cells of a study share most of their texts
def _redacted_text(text: str) -> str:
    return redacted(text.encode(errors="surrogateescape"), {}).decode(errors="surrogateescape")


def read_pack(source: Path) -> Mapping[str, Traversable]:
    """The files of a pack's results folder, by name, once every checksum holds. It may have been unzipped."""
    files: Mapping[str, Traversable]
    if source.is_dir():
        paths = [path for path in source.rglob("[!.]*") if path.is_file()]
        _check_size(source, [path.stat().st_size for path in paths])
        files = {path.relative_to(source).as_posix(): path for path in paths}
    else:
        _check_size(source, [source.stat().st_size])
        pack = zipfile.ZipFile(io.BytesIO(source.read_bytes()))  # so that what is checked is what is merged
        _check_size(source, [member.file_size for member in pack.infolist()])
        files = {name: zipfile.Path(pack, name) for name in pack.namelist() if not name.endswith("/")}
    if CHECKSUMS not in files:
        raise InputError(f"{source} has no {CHECKSUMS}, so `repro pack` did not write it.")
    lines = files[CHECKSUMS].read_bytes().decode().splitlines()
    listed = {line[66:]: line[:64] for line in lines}
    for name in sorted({*listed, *files} - {CHECKSUMS}):
        if name not in files or listed.get(name) != checksum(files[name]):
            change = "removed" if name not in files else "changed" if name in listed else "added"
            raise InputError(f"{name} was {change} after {source} was packed. Ask for the pack again.")
    results = {name.partition("/")[2]: file for name, file in files.items() if name.startswith(f"{RESULTS}/")}
    if name := next((name for name in results if not PACKED.fullmatch(name)), None):
        raise InputError(f"{source} has {name!r} among its results, which no pack holds.")
    return results


def checksum(file: Traversable) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(cast(io.BufferedReader, content), "sha256").hexdigest()


def _check_size(pack: Path, sizes: list[int]) -> None:
    if sum(sizes) > MAX_BYTES or len(sizes) > MAX_FILES:
        raise InputError(
            f"{pack} is past the limit of {MAX_BYTES >> 30} GiB, unzipped, and {MAX_FILES:,} files. "
            "`repro merge` takes a results folder of any size."
        )
