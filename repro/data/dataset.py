"""A data set as training sees it."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Split:
    """Labelled images, in an order that depends on their content alone."""

    images: np.ndarray  # uint8 [N, S, S, 3], a read-only memory map of the cache
    labels: np.ndarray  # int64 [N]


@dataclass(frozen=True)
class Dataset:
    """The decoded images of one data set. With no labels, `classes`, `train` and `test` are empty."""

    classes: tuple[str, ...]
    train: Split
    test: Split
    digest: str
    """Identifies the classes and the training, test and unlabelled images, whatever their files."""
    validation: Split | None = None
    validation_digest: str = ""
    """Apart from `digest`, since a change to the validation images need not make any training stale."""
    unlabelled: np.ndarray | None = None
    """Images with no label, shaped as a split's."""
    summary: list[str] = field(default_factory=list)
    """Sentences for the user: the classes, the counts, and what was left out."""
    bit_depth: int = 16
    """How many bits of a 16-bit file's values were taken to be in use. See `pixels.decode`."""
    fourth_channel: str | None = None
    """What the study says that it is."""
