"""What a reader hands to the cache, and the identity of images and data sets."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image

SPLIT_SEED = b"0"  # no study's seed: every run is scored on the same test images


class Row(NamedTuple):
    """One image, less its pixels. Rows sort into the canonical order."""

    key: bytes  # see `pixel_key`
    label: int
    test: bool = False  # whether the source itself puts it in the test split
    name: str = ""


Pictures = Iterator[tuple[Row, bytes]]  # with RGB bytes at the stored size
Splits = tuple[list[Row], list[Row]]  # train, test


@dataclass(frozen=True)
class Source:
    """Data that has been found but not yet read."""

    path: Path
    files: Sequence[str | Path]  # a change to any of these makes the decoded copy stale
    classes: tuple[str, ...]
    image_size: int
    image_count: int
    read: Callable[[], Pictures]
    divide: Callable[[list[Row]], Splits]  # gets sorted rows; refuses the wrong ones


def pixel_key(image: Image.Image) -> bytes:
    """Identify an RGB image, whatever file it came from."""
    return hashlib.sha256(b"%dx%d " % image.size + image.tobytes()).digest()


def split_digest(rows: Sequence[Row]) -> str:
    return hashlib.sha256(
        b"".join(row.key + row.label.to_bytes(4, "big") for row in sorted(rows))
    ).hexdigest()


def dataset_digest(classes: Sequence[str], train: Sequence[Row], test: Sequence[Row]) -> str:
    return hashlib.sha256(json.dumps([classes, split_digest(train), split_digest(test)]).encode()).hexdigest()


def hold_out(rows: Sequence[Row], quotas: Mapping[int, int]) -> Splits:
    """The rows that stay, and `quotas[label]` rows of each class, drawn by a seeded hash of their pixels."""
    left = Counter(quotas)
    kept, held = [], []
    for row in sorted(rows, key=lambda row: hashlib.sha256(SPLIT_SEED + row.key).digest()):
        if left[row.label]:
            left[row.label] -= 1
            held.append(row)
        else:
            kept.append(row)
    return kept, held


def hold_out_fifth(rows: Sequence[Row]) -> Splits:
    """Hold out 20% of each class, and at least one image."""
    sizes = Counter(row.label for row in rows)
    return hold_out(rows, {label: max(1, round(size / 5)) for label, size in sizes.items()})


def some(items: Sequence[str], shown: int = 5) -> str:
    """The first few items, for a message."""
    return ", ".join(items[:shown]) + (f" and {len(items) - shown:,} more" if len(items) > shown else "")
