"""Decoded copies, one for each data set and image size.

A copy is a `.npy` file of all its images, split after split, and a `.json` file that describes them. Each is
replaced by rename, so a process that has the images mapped keeps what it had.
"""

import fcntl
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from repro.data.dataset import Dataset, Split
from repro.data.progress import Progress
from repro.data.raw import SPLITS, Digests, Example, RawDataset
from repro.data.summary import summarise
from repro.errors import InputError
from repro.files import WriteError, atomic

REVISION = 3  # raise it with any change to decoding, splitting or the files' layout
CHUNK_BYTES = 1 << 20


def root() -> Path:
    """The cache's folder, which need not exist yet."""
    with suppress(RuntimeError):  # with no home folder, platformdirs raises this or leaves "~" in the path
        if (path := platformdirs.user_cache_path("repro")).is_absolute():
            return path
    raise InputError(
        "This account has no home folder in which to cache decoded images. "
        "Set XDG_CACHE_HOME to the full path of a writable folder."
    )


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Let one process do the work while the others wait for its result."""
    path = root() / "locks" / name
    with ExitStack() as stack:
        # Some cluster file systems have no locks. Writes are atomic, so that only costs repeated work.
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(path.open("a")), fcntl.LOCK_EX)
        yield


def decoded(kind: str, raw: RawDataset) -> Dataset:
    """Map the decoded copy, first making it if it is missing, stale or damaged."""
    path = root() / "decoded" / f"{kind}-{raw.image_size}-{_place(raw)}.npy"
    stamp = _stamp(raw)
    if dataset := _open(path, stamp, raw):
        return dataset
    with lock(path.stem):
        if dataset := _open(path, stamp, raw):
            return dataset
        try:
            _write(path, stamp, raw)
        except WriteError as error:
            raise WriteError(f"{error}. Set XDG_CACHE_HOME to a writable folder with room.") from error
        if dataset := _open(path, stamp, raw):
            return dataset
    raise InputError(f"{path} does not read back as written. Check its disk, or set XDG_CACHE_HOME.")


def digests(raw: RawDataset) -> Digests:
    """The data set's digests. Its images are read only if a file has changed since they last were."""
    stamp = _stamp(raw)
    # The cache only saves time here, so a command that reads results works without one.
    with suppress(InputError, OSError, ValueError, KeyError):
        return Digests(*json.loads(_digests_path(raw).read_bytes())[stamp])
    found = raw.divide(sorted(example for example, _ in raw.read())).digests(raw.classes)
    with suppress(InputError):
        _save(_digests_path(raw), {stamp: found})
    return found


def _digests_path(raw: RawDataset) -> Path:
    return root() / "digests" / f"{_place(raw)}.json"


def _place(raw: RawDataset) -> str:
    declared = [json.dumps(raw.declared).encode()] if raw.declared else []
    return hashlib.sha256(
        b"\0".join([*(bytes(path.resolve()) for path in raw.paths), *declared])
    ).hexdigest()[:16]


def _stamp(raw: RawDataset) -> str:
    # ctime, unlike mtime, cannot be put back by the program that edited or copied the file.
    stamp = hashlib.sha256(b"%d" % REVISION)
    first, last = str(raw.paths[0]), str(raw.paths[-1])
    for file in map(str, raw.files):
        try:
            status = os.stat(file)  # noqa: PTH116 (a Path for each file would double the time)
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}. Restore or remove it.") from error
        name = file.removeprefix(first if file.startswith(first) else last)
        stamp.update(os.fsencode(f"{name}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\0"))
    return stamp.hexdigest()


def _checksum(path: Path, about: dict[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(about).encode())
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _save(path: Path, content: object) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content))


def _open(path: Path, stamp: str, raw: RawDataset) -> Dataset | None:
    try:
        checksum, about = json.loads(path.with_suffix(".json").read_bytes())
        if checksum != _checksum(path, about) or about["stamp"] != stamp:
            return None
        images = np.load(path, mmap_mode="r")
    except (OSError, ValueError):
        return None
    labels = {name: np.array(about["labels"][name], np.int64) for name in SPLITS}
    parts = np.split(images, np.cumsum([len(labels[name]) for name in SPLITS[:-1]]))
    train, test, validation, unlabelled = map(Split, parts, labels.values())
    digest, validation_digest = about["digests"]
    return Dataset(
        classes=raw.classes,
        train=train,
        test=test,
        digest=digest,
        validation=validation if len(validation.images) else None,
        validation_digest=validation_digest,
        unlabelled=unlabelled.images if len(unlabelled.images) else None,
        summary=summarise(raw.classes, labels, [*about["notes"], *raw.notes]),
        bit_depth=about["bit_depth"],
        fourth_channel=raw.declared.get("fourth_channel"),
    )


def _write(path: Path, stamp: str, raw: RawDataset) -> None:
    image_bytes = 3 * raw.image_size**2
    # The order is known only when every image has been seen, so the pixels wait on disk, not in memory.
    with atomic(path) as scratch, tempfile.TemporaryFile(dir=path.parent) as unsorted:
        examples: list[Example] = []
        offsets = {}
        with closing(Progress(f"Decoding {raw.paths[0]}", "images", raw.image_count)) as progress:
            for example, pixels in raw.read():
                offsets[example.key] = len(examples) * image_bytes
                examples.append(example)
                unsorted.write(pixels)
                progress.update(1)
        unsorted.flush()
        splits = raw.divide(sorted(examples))
        ordered = {name: sorted(getattr(splits, name)) for name in SPLITS}
        keys = [example.key for split in ordered.values() for example in split]

        # Not through a memory map, where a full disk would kill the process with SIGBUS.
        with scratch.open("wb", buffering=CHUNK_BYTES) as file:
            shape = (len(keys), raw.image_size, raw.image_size, 3)
            np.lib.format.write_array_header_1_0(
                file, {"descr": "|u1", "fortran_order": False, "shape": shape}
            )
            file.writelines(os.pread(unsorted.fileno(), image_bytes, offsets[key]) for key in keys)
        about = {
            "stamp": stamp,
            "digests": splits.digests(raw.classes),
            "labels": {name: [example.label for example in split] for name, split in ordered.items()},
            "notes": splits.notes,
            "bit_depth": splits.bit_depth,
        }
        checksum = _checksum(scratch, about)
    _save(path.with_suffix(".json"), [checksum, about])
    _save(_digests_path(raw), {stamp: about["digests"]})
