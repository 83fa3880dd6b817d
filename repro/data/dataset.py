"""A data set as training sees it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Split:
    """Images in an order that depends on their content alone."""

    images: np.ndarray  # uint8 [N, S, S, 3], a read-only memory map of the cache
    labels: np.ndarray  # int64 [N]


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    train: Split
    test: Split
    digest: str  # of the content alone: not of its format, row order, path or stored size
