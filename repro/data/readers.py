"""Reading many image files, in threads where that is quicker."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from repro.data.pixels import BrokenImage
from repro.machine.host import allowed_cores

MAX_THREADS = 8  # each holds one image at full size
BATCH_IMAGES = 64
# A smaller file is mostly parsed in Python, where threads take twice as long by waiting for each other.
SMALL_FILE_BYTES = 16_000

File = TypeVar("File")
Result = TypeVar("Result")


def read_each(
    read: Callable[[File], Result], files: Sequence[File], path: Callable[[File], str] = str
) -> Iterator[Result | BrokenImage]:
    """What `read` gives for each file, in order, or else why the file is broken."""

    def attempt(file: File) -> Result | BrokenImage:
        try:
            return read(file)
        except BrokenImage as error:
            return error

    with ThreadPoolExecutor(min(MAX_THREADS, allowed_cores())) as pool:
        for start in range(0, len(files), BATCH_IMAGES):
            batch = files[start : start + BATCH_IMAGES]
            small = statistics.fmean(_size(path(file)) for file in batch[::8]) < SMALL_FILE_BYTES
            yield from map(attempt, batch) if small else pool.map(attempt, batch)


def _size(path: str) -> int:
    with suppress(OSError):  # reading it will name the cause
        return Path(path).stat().st_size
    return 0
