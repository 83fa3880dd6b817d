"""Digests of the files that a study or a plugin declares, and of a plugin's code."""

import ast
import glob
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from repro.errors import InputError
from repro.files import WriteError, atomic

MAX_FILES = 2_000_000
# Less than this is read every time. More is read again only when a file's size or times have changed.
CACHED_FROM_BYTES = 8 << 20


def digest_of(value: Any) -> str:
    """A short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def code_digest(source: bytes) -> str:
    """A digest of Python code that comments, docstrings and layout do not change. Nothing is run."""
    try:
        return digest_of(_tree(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return hashlib.sha256(source).hexdigest()[:16]


def _tree(node: Any) -> Any:
    """Not `ast.dump`, whose text differs between versions of Python as they add empty fields."""
    if isinstance(node, list):
        return [_tree(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        parts = {name: _tree(part) for name, part in ast.iter_fields(node) if part not in (None, [])}
        return [type(node).__name__, parts]
    return repr(node)


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def exists(folder: Path, name: str) -> bool:
    """Whether the file, folder or pattern `name` in `folder` stands for any file."""
    return next(_files(folder, name), None) is not None


def files_in(folder: Path, name: str) -> list[str]:
    """The files under the folder `name`, each as a path that begins with `./`."""
    return [label for label, _ in _files(folder, name)]


def files_digest(folder: Path, name: str) -> str | None:
    """A digest of the file, folder or pattern `name` in `folder`, or None if there is no such thing."""
    try:
        files = dict(sorted(_files(folder, name)))
        if not files:
            return None
        statuses = [os.stat(path) for path in files.values()]  # noqa: PTH116
        if sum(status.st_size for status in statuses) < CACHED_FROM_BYTES:
            return _contents(files)
        # ctime, unlike mtime, cannot be put back by the program that edited or copied the file.
        times = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]
        note = platformdirs.user_cache_path("repro") / "digests" / digest_of([files, times])
        if note.is_file():
            return note.read_text()
        digest = _contents(files)
        with suppress(WriteError), atomic(note) as scratch:
            scratch.write_text(digest)
        return digest
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _files(folder: Path, name: str) -> Iterator[tuple[str, str]]:
    """Each regular file's name, which is the same wherever the study lies, and its path."""
    name = os.path.expanduser(name)  # noqa: PTH111
    if os.path.exists(folder / name):  # noqa: PTH110
        tops = {".": folder / name}
    else:
        tops = {found: folder / found for found in glob.iglob(name, root_dir=folder, recursive=True)}  # noqa: PTH207
    seen, total = set(), 0
    for label, top in sorted(tops.items()):
        if "__pycache__" in Path(label).parts:
            continue
        if top.is_file():
            yield label, str(top)
        for parent, folders, names in os.walk(top, followlinks=True):
            # A link may lead back up, and running a script writes __pycache__.
            again = (real := os.path.realpath(parent)) in seen
            seen.add(real)
            folders[:] = [] if again else sorted(f for f in folders if f[0] != "." and f != "__pycache__")
            if (total := total + len(names)) > MAX_FILES:
                raise InputError(f"'{name}' holds more than the limit of {MAX_FILES:,} files.")
            for file in () if again else names:
                path = f"{parent}/{file}"
                if file[0] != "." and os.path.isfile(path):  # noqa: PTH113
                    yield label + path.removeprefix(str(top)), path


def _contents(files: dict[str, str]) -> str:
    digests = {}
    for name, path in files.items():
        with Path(path).open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest_of(digests)
