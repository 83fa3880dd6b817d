"""The sentences that tell a user what a data set holds."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from repro.data.raw import SPLITS
from repro.english import count, listed

CLASSES_SHOWN = 30


def summarise(classes: Sequence[str], labels: Mapping[str, np.ndarray], notes: Sequence[str]) -> list[str]:
    """The size of each split, the classes with their training images, and then the notes."""
    words = {split: "training" if split == "train" else split for split in SPLITS}
    sizes = [count(len(labels[split]), f"{words[split]} image") for split in SPLITS if len(labels[split])]
    lines = [f"Found {listed(sizes)}."]
    if classes:
        shares = np.bincount(labels["train"], minlength=len(classes))
        names = [f"{name} ({share:,})" for name, share in zip(classes, shares, strict=True)]
        lines.append(
            f"The {len(classes):,} classes, with their training images: {some(names, CLASSES_SHOWN)}."
        )
    else:
        lines.append("There are no classes, so nothing that needs labels can be trained or scored.")
    # A file's name need not be UTF-8, and a summary is printed and stored as text.
    return [os.fsencode(line).decode(errors="backslashreplace") for line in (*lines, *notes)]


def some(items: Sequence[str], shown: int = 5) -> str:
    """The first few items, for a message."""
    return ", ".join(items[:shown]) + (f" and {len(items) - shown:,} more" if len(items) > shown else "")
