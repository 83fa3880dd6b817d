"""The user's own images: labelled by folders, a CSV file or Parquet files, with no labels, or both."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from repro.data import pixels
from repro.data.layout import ImageFile, Layout, layout
from repro.data.raw import NO_LABEL, Example, Pictures, RawDataset, Splits, hold_out_fifth, pixel_key
from repro.data.readers import read_each
from repro.data.summary import some
from repro.errors import InputError
from repro.study.datasets import Folder

# Of a picture's copies, the one in the first of these splits is kept, so that none is trained and scored on.
PRECEDENCE = ("test", "train", "validation", "unlabelled")

Result = TypeVar("Result")


def raw(dataset: Folder, image_size: int) -> RawDataset:
    paths = tuple(Path(path).absolute() for path in (dataset.folder, dataset.unlabelled) if path)
    folder = _Folder(paths[0], layout(dataset, *paths), image_size, dataset.fourth_channel)
    found = folder.found
    notes = []
    if found.test_place:
        notes.append(f"The test images are those in {found.test_place}.")
    elif found.classes:
        notes.append("There is no test folder, so a fifth of each class was held out for testing.")
    read = set(map(str, found.tables))
    for reason, left_out in found.left_out.items():
        if names := [name for name in dict.fromkeys(left_out) if name not in read]:
            notes.append(folder.left_out(reason, names))
    # A row of a Parquet file is no file of its own.
    files = [*sorted(read), *(im.path for im in found.images if im.path.rpartition("#")[0] not in read)]
    declared = dataset.model_dump(exclude={"folder", "hub", "name", "unlabelled"}, exclude_none=True)
    return RawDataset(
        paths,
        files,
        found.classes,
        image_size,
        len(found.images),
        folder.read,
        folder.divide,
        notes,
        declared,
    )


@dataclass
class _Folder:
    root: Path
    found: Layout
    image_size: int
    fourth_channel: str | None
    bit_depth: int | None = None  # known once any 16-bit files have been read

    def read(self) -> Pictures:
        def stored(file: ImageFile, image: Image.Image) -> tuple[Example, bytes]:
            example = Example(pixel_key(image), file.label, file.split, file.path)
            return example, pixels.square(image, self.image_size)

        def first_look(file: ImageFile) -> tuple[Example, bytes] | np.ndarray:
            picture = pixels.read(self.found.content(file.path), self.fourth_channel)
            return pixels.bits_used(picture) if isinstance(picture, np.ndarray) else stored(file, picture)

        # One scale for all the 16-bit files keeps a dark picture darker than a bright one, so they wait.
        waiting, bits = [], np.zeros(17, np.int64)
        for file, result in _each(first_look, self.found.images):
            if isinstance(result, np.ndarray):
                waiting.append(file)
                bits += result
            else:
                yield result
        if waiting:
            depth = self.bit_depth = pixels.common_depth(bits)

            def scaled(file: ImageFile) -> tuple[Example, bytes]:
                return stored(file, pixels.decode(self.found.content(file.path), depth, self.fourth_channel))

            yield from (picture for _, picture in _each(scaled, waiting))

    def divide(self, examples: list[Example]) -> Splits:
        distinct, copies = _distinct(examples)
        if self.found.test_place:
            splits = Splits(distinct["train"], distinct["test"], distinct["validation"])
            cause = "all its training images are also test images. Remove the copies from one side."
        else:
            splits = replace(hold_out_fifth(distinct["train"]), validation=distinct["validation"])
            cause = "a class needs two different images, since one is held out. Add some, or remove it."
        sizes = Counter(example.label for example in splits.train)
        if empty := [name for label, name in enumerate(self.found.classes) if not sizes[label]]:
            raise InputError(
                f"In {self.root}, nothing is left to train on in the class {some(empty)}: {cause}"
            )

        splits.unlabelled = distinct["unlabelled"]
        if self.bit_depth:
            splits.bit_depth = self.bit_depth
            splits.notes.append(
                f"The 16-bit files use {self.bit_depth} bits, so {2**self.bit_depth - 1:,} is white."
            )
        splits.notes += [self.left_out(reason, names) for reason, names in copies.items()]
        return splits

    def left_out(self, reason: str, paths: Sequence[str]) -> str:
        # Relative names, since the summary goes into a report that is sent to others.
        return f"Left out as {reason}: {some([os.path.relpath(path, self.root) for path in paths])}."


def _each(
    work: Callable[[ImageFile], Result], files: Sequence[ImageFile]
) -> Iterator[tuple[ImageFile, Result]]:
    """Work on the files, and at the end refuse all those that were broken."""
    broken = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # about metadata that is not used
        for file, result in zip(files, read_each(work, files, lambda file: file.path), strict=True):
            if isinstance(result, pixels.BrokenImage):
                broken.append(f"{file.path} ({result})")
            else:
                yield file, result
    if broken:
        raise InputError(
            f"Cannot read {some(broken, 20)}. Repair, convert to 8-bit PNG or JPEG, or remove each."
        )


def _distinct(examples: list[Example]) -> tuple[dict[str, list[Example]], dict[str, list[str]]]:
    """One example for each picture, by split, and the names of the copies, by what they are."""
    kept: dict[bytes, Example] = {}
    copies: dict[str, list[str]] = {}
    conflicts = []
    for example in sorted(examples, key=lambda example: (PRECEDENCE.index(example.split), example.name)):
        first = kept.setdefault(example.key, example)
        if example.label not in (first.label, NO_LABEL):
            conflicts.append(f"{example.name} = {first.name}")
        elif first is not example:
            copies.setdefault(_kind_of_copy(example, first), []).append(example.name)
    if conflicts:
        raise InputError(f"The same picture is in two classes: {some(conflicts, 20)}. Remove the wrong copy.")
    by_split = {split: [one for one in kept.values() if one.split == split] for split in PRECEDENCE}
    return by_split, copies


def _kind_of_copy(copy: Example, original: Example) -> str:
    if copy.split == original.split:
        return "copies of other images"
    if copy.split == "unlabelled":
        return "copies of labelled images"
    return "copies of test images" if original.split == "test" else "copies of training images"
