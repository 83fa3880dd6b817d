"""Decoded copies, one file for each source and size.

A file holds the training images, the test images, their labels, a JSON description, the description's
length, and a CRC-32 of all that. It is replaced by rename, so a process that has it mapped keeps what it had.
"""

import fcntl
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs

from repro.data.dataset import Dataset, Split
from repro.data.progress import progress
from repro.data.source import Row, Source, dataset_digest
from repro.errors import InputError
from repro.files import WriteError, atomic

REVISION = 1  # raise it with any change to decoding, splitting or the file's layout
CHUNK_BYTES = 1 << 20


def root() -> Path:
    return platformdirs.user_cache_path("repro")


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


def decoded(kind: str, source: Source) -> Dataset:
    """Map the source's decoded copy, first making it if it is missing, stale or damaged."""
    place = hashlib.sha256(bytes(source.path.resolve())).hexdigest()[:16]
    path = root() / "decoded" / f"{kind}-{source.image_size}-{place}.bin"
    stamp = _stamp(source)
    if dataset := _open(path, stamp):
        return dataset
    with lock(path.stem):
        if dataset := _open(path, stamp):
            return dataset
        try:
            _write(path, stamp, source)
        except WriteError as error:
            raise WriteError(f"{error}. Set XDG_CACHE_HOME to a writable folder with room.") from error
        if dataset := _open(path, stamp):
            return dataset
    raise InputError(f"{path} does not read back as written. Check its disk, or set XDG_CACHE_HOME.")


def _stamp(source: Source) -> str:
    # ctime, unlike mtime, cannot be put back by the program that edited or copied the file.
    stamp = hashlib.sha256(b"%d" % REVISION)
    prefix = len(str(source.path))
    for file in map(str, source.files):
        try:
            status = os.stat(file)  # noqa: PTH116 (a Path for each file would double the time)
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}. Restore or remove it.") from error
        stamp.update(
            os.fsencode(f"{file[prefix:]}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\0")
        )
    return stamp.hexdigest()


def _open(path: Path, stamp: str) -> Dataset | None:
    try:
        with path.open("rb") as file:
            left, checksum = os.fstat(file.fileno()).st_size - 4, 0
            while left > 0 and (chunk := file.read(min(left, CHUNK_BYTES))):
                left, checksum = left - len(chunk), zlib.crc32(chunk, checksum)
            if file.read() != checksum.to_bytes(4, "big"):
                return None
            file.seek(-8, os.SEEK_END)
            length = int.from_bytes(file.read(4), "big")
            file.seek(-8 - length, os.SEEK_END)
            about = json.loads(file.read(length))
            if about["stamp"] != stamp:
                return None
            train, count, size = about["train"], about["train"] + about["test"], about["image_size"]
            images = np.memmap(file, np.uint8, "r", shape=(count, size, size, 3))
            file.seek(images.nbytes)
            labels = np.frombuffer(file.read(8 * count), "<i8").astype(np.int64)
    except (OSError, ValueError):
        return None
    return Dataset(
        classes=tuple(about["classes"]),
        train=Split(images[:train], labels[:train]),
        test=Split(images[train:], labels[train:]),
        digest=about["digest"],
    )


def _write(path: Path, stamp: str, source: Source) -> None:
    image_bytes = 3 * source.image_size**2
    # The order is known only when every image has been seen, so the pixels wait on disk, not in memory.
    with atomic(path) as scratch, tempfile.TemporaryFile(dir=path.parent) as unsorted:
        rows: list[Row] = []
        offsets = {}
        with progress(f"Decoding {source.path}", source.image_count, "images") as advance:
            for row, pixels in source.read():
                offsets[row.key] = len(rows) * image_bytes
                rows.append(row)
                unsorted.write(pixels)
                advance(1)
        unsorted.flush()
        train, test = map(sorted, source.divide(sorted(rows)))
        about = {
            "stamp": stamp,
            "classes": source.classes,
            "image_size": source.image_size,
            "train": len(train),
            "test": len(test),
            "digest": dataset_digest(source.classes, train, test),
        }

        def parts() -> Iterator[bytes]:
            for row in train + test:
                yield os.pread(unsorted.fileno(), image_bytes, offsets[row.key])
            yield np.array([row.label for row in train + test], "<i8").tobytes()
            description = json.dumps(about).encode()
            yield description + len(description).to_bytes(4, "big")

        with scratch.open("wb", buffering=CHUNK_BYTES) as file:
            checksum = 0
            for part in parts():
                file.write(part)
                checksum = zlib.crc32(part, checksum)
            file.write(checksum.to_bytes(4, "big"))
