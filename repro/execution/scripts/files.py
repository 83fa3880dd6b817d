"""The files around a command: those that it may read, and those that hold its numbers."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from repro.errors import InputError
from repro.files import atomic
from repro.redaction import redacted
from repro.store import logs
from repro.study.commands import OUTPUT, SCRIPTS, named_files
from repro.study.digests import files_in
from repro.study.plan import ScriptCell

MAX_WATCHED = 20_000
_SETTINGS = re.compile(r"(\.(ya?ml|toml|ini|cfg)|(config|settings|params).*\.json)$", re.IGNORECASE)


def own_folders(cell: ScriptCell, folder: Path) -> list[str]:
    """The folders of `inputs` that the command runs in or has its script in, and so may well write to."""
    scripts = [name for name in named_files(cell.command, folder, cell.cwd) if is_code(name)]
    inside = [at(folder, name) for name in (cell.cwd, *scripts)]
    return [
        name
        for name in cell.inputs
        if at(folder, name).is_dir() and any(path.is_relative_to(at(folder, name)) for path in inside)
    ]


def files_read(
    cell: ScriptCell, folder: Path, tracked: Iterable[str], left_out: Collection[Path]
) -> list[str]:
    """The single files that a command may read, but for those in or under `left_out`."""
    names = named_files(cell.command, folder, cell.cwd)
    for script_folder in {Path(name).parent for name in names if is_code(name)}:
        names += [str(script_folder / path.name) for path in at(folder, str(script_folder)).glob("*.py")]
    names += [str(Path(name, file)) for name in own_folders(cell, folder) for file in files_in(folder, name)]
    if len(found := sorted({*names, *tracked})) > MAX_WATCHED:
        raise InputError(
            f"{cell.id} would have {len(found):,} files to watch, and the limit is {MAX_WATCHED:,}. "
            "List its code and its data apart in `inputs`."
        )
    prefixes = tuple(f"{at(folder, str(path))}/" for path in left_out)
    return [name for name in found if not f"{at(folder, name)}/".startswith(prefixes)]


def is_source(name: str, cwd: str) -> bool:
    """Whether a file is code or settings, and so no command's output. Nothing tells who wrote a file."""
    return is_code(name) or bool(_SETTINGS.search(name.removeprefix(f"{cwd}/")))


def is_code(name: str) -> bool:
    return name.lower().endswith(SCRIPTS)


def at(folder: Path, name: str) -> Path:
    """The absolute path of a name that starts at `folder`."""
    return Path(os.path.abspath(folder / os.path.expanduser(name)))  # noqa: PTH100, PTH111


@dataclass(frozen=True)
class Seen:
    """A file as it was before a command ran."""

    changed_ns: int
    content: bytes

    @classmethod
    def of(cls, path: Path) -> "Seen":
        with path.open("rb") as file:
            return cls(path.stat().st_ctime_ns, file.read(logs.MAX_BYTES + 1))


def metric_files(cell: ScriptCell) -> list[str]:
    return sorted({metric.file for metric in cell.metrics.values() if metric.file})


def find(name: str, cwd: Path, attempt_folder: Path) -> list[Path]:
    """The files that a metric's `file` stands for now."""
    output = str(attempt_folder.absolute() / logs.OUTPUT)
    if (exact := at(cwd, name.replace(OUTPUT, output))).is_file():
        return [exact]
    pattern = os.path.expanduser(name).replace(OUTPUT, glob.escape(output))  # noqa: PTH111
    found = glob.glob(pattern, root_dir=cwd, recursive=True)  # noqa: PTH207
    return [path for match in sorted(found) if (path := at(cwd, match)).is_file()]


def keep_copy(name: str, cwd: Path, attempt_folder: Path, before: Mapping[Path, Seen]) -> str | None:
    """Copy what a command wrote to a metric's file into its attempt, or else say why that cannot be done."""
    found = find(name, cwd, attempt_folder)
    written = [
        path for path in found if path not in before or before[path].changed_ns != path.stat().st_ctime_ns
    ]
    if len(written) != 1:
        return f"The command wrote {f'{len(written)} files' if written else 'no file'} by the name {name}."
    content, earlier = Seen.of(written[0]).content, before.get(written[0], Seen(0, b"")).content
    if len(content) > logs.MAX_BYTES:
        return f"The command wrote more than the limit of {logs.MAX_BYTES >> 20} MiB to {name}."
    if earlier.endswith(b"\n") and content.startswith(earlier) and content != earlier:
        # It appended to the lines of other runs, of which only a table's heading is its own too.
        heading = earlier.splitlines(keepends=True)[0] if name.lower().endswith((".csv", ".tsv")) else b""
        content = heading + content.removeprefix(earlier)
    with atomic(logs.copy_of(attempt_folder, name)) as scratch:
        scratch.write_bytes(redacted(content, os.environ))
    return None


def redact_in_place(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as log, atomic(path) as scratch, scratch.open("wb") as clean:
            while lines := log.readlines(1 << 20):
                clean.write(redacted(b"".join(lines), os.environ))
