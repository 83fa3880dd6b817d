"""What a reader hands to the cache, and the identity of images and data sets."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from PIL import Image

SPLIT_SEED = b"0"  # no study's seed: every run is scored on the same test images
SPLITS = ("train", "test", "validation", "unlabelled")
NO_LABEL = -1


class Example(NamedTuple):
    """One image, less its pixels. Examples sort into the order in which they are stored."""

    key: bytes  # see `pixel_key`
    label: int
    split: str = "train"  # where its files put it, before any images are held out
    name: str = ""


Pictures = Iterator[tuple[Example, bytes]]  # with RGB bytes at the stored size


class Digests(NamedTuple):
    """The values of `Dataset.digest` and `Dataset.validation_digest`."""

    dataset: str
    validation: str


@dataclass
class Splits:
    """The examples of each split, with what was learnt in reading them."""

    train: list[Example]
    test: list[Example]
    validation: list[Example] = field(default_factory=list)
    unlabelled: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    bit_depth: int = 16

    def digests(self, classes: Sequence[str]) -> Digests:
        parts = [classes, split_digest(self.train), split_digest(self.test)]
        if self.unlabelled:
            parts.append(split_digest(self.unlabelled))
        return Digests(
            hashlib.sha256(json.dumps(parts).encode()).hexdigest(),
            split_digest(self.validation) if self.validation else "",
        )


@dataclass(frozen=True)
class RawDataset:
    """A data set that has been found but not yet read."""

    paths: tuple[Path, ...]  # its file or folder, then any separate folder of unlabelled images
    files: Sequence[str | Path]  # a change to any of these makes the decoded copy stale
    classes: tuple[str, ...]
    image_size: int
    image_count: int
    read: Callable[[], Pictures]
    divide: Callable[[list[Example]], Splits]  # gets all that was read, sorted; refuses the wrong examples
    notes: Sequence[str] = ()  # for the summary: what is known without reading an image
    declared: Mapping[str, str] = field(default_factory=dict)  # what the study says about how to read it


def pixel_key(image: Image.Image) -> bytes:
    """Identify an RGB image, whatever file it came from."""
    return hashlib.sha256(b"%dx%d " % image.size + image.tobytes()).digest()


def split_digest(examples: Sequence[Example]) -> str:
    return hashlib.sha256(
        b"".join(example.key + example.label.to_bytes(4, "big", signed=True) for example in sorted(examples))
    ).hexdigest()


def hold_out(examples: Sequence[Example], quotas: Mapping[int, int]) -> tuple[list[Example], list[Example]]:
    """The examples that stay, and `quotas[label]` of each class, drawn by a seeded hash of their pixels."""
    left = Counter(quotas)
    kept, held = [], []
    for example in sorted(examples, key=lambda example: hashlib.sha256(SPLIT_SEED + example.key).digest()):
        if left[example.label]:
            left[example.label] -= 1
            held.append(example)
        else:
            kept.append(example)
    return kept, held


def hold_out_fifth(examples: Sequence[Example]) -> Splits:
    """Hold out 20% of each class for testing, and at least one image."""
    sizes = Counter(example.label for example in examples)
    return Splits(*hold_out(examples, {label: max(1, round(size / 5)) for label, size in sizes.items()}))
