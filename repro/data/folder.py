"""The user's own images, in a folder for each class."""

import logging
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from repro.data.pixels import BrokenImage, decode, square
from repro.data.source import Pictures, Row, Source, Splits, hold_out_fifth, pixel_key, some
from repro.data.tree import ImageFile, Listing, listing
from repro.errors import InputError

log = logging.getLogger(__name__)

MAX_THREADS = 8  # each holds one image at full size
BATCH_IMAGES = 64


def source(root: Path, image_size: int) -> Source:
    found = listing(root)
    return Source(
        path=root,
        files=[image.path for image in found.images],
        classes=found.classes,
        image_size=image_size,
        image_count=len(found.images),
        read=lambda: _read(found, image_size),
        divide=lambda rows: _divide(root, found.classes, rows),
    )


def _read(found: Listing, image_size: int) -> Pictures:
    if found.unused:
        log.warning("Left out, as not images of a training or test class: %s", some(found.unused))

    def picture(file: ImageFile) -> tuple[Row, bytes] | str:
        try:
            image = decode(Path(file.path))
        except BrokenImage as error:
            return f"{file.path} ({error})"
        return Row(pixel_key(image), file.label, file.test, file.path), square(image, image_size)

    broken = []
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        for start in range(0, len(found.images), BATCH_IMAGES):
            for result in pool.map(picture, found.images[start : start + BATCH_IMAGES]):
                if isinstance(result, str):
                    broken.append(result)
                else:
                    yield result
    if broken:
        raise InputError(f"Cannot read {some(broken, 20)}. Repair, convert to PNG or JPEG, or remove each.")


def _divide(root: Path, classes: tuple[str, ...], rows: list[Row]) -> Splits:
    distinct = _distinct(rows)
    if any(row.test for row in rows):
        train, test = [row for row in distinct if not row.test], [row for row in distinct if row.test]
        cause = "all its training images are also test images. Remove the copies from one side."
    else:
        train, test = hold_out_fifth(distinct)
        cause = (
            "a class needs two different images, since one is held out for testing. Add some, or remove it."
        )
    sizes = Counter(row.label for row in train)
    if empty := [name for label, name in enumerate(classes) if not sizes[label]]:
        raise InputError(f"In {root}, nothing is left to train on in the class {some(empty)}: {cause}")
    return train, test


def _distinct(rows: list[Row]) -> list[Row]:
    """One row for each picture, so that none is both trained and tested on. A test image keeps its place."""
    kept: dict[bytes, Row] = {}
    copies, conflicts = [], []
    for row in sorted(rows, key=lambda row: (not row.test, row.name)):
        first = kept.setdefault(row.key, row)
        if first.label != row.label:
            conflicts.append(f"{row.name} = {first.name}")
        elif first is not row:
            copies.append(f"{row.name} = {first.name}")
    if conflicts:
        raise InputError(f"The same picture is in two classes: {some(conflicts, 20)}. Remove the wrong copy.")
    if copies:
        log.warning("Left out, as copies of another image: %s", some(copies))
    return list(kept.values())
