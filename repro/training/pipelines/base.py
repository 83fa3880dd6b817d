"""What a pipeline is asked for, and what it gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from repro.training.augment.recipe import View


@dataclass(frozen=True)
class Feed:
    """One stream's images for one pass, in order. It has no labels: the trainer adds those allowed."""

    split: str  # train, test or validation
    rows: np.ndarray
    sizes: Sequence[int]  # of each step's batch
    views: Sequence[View]
    rng: np.random.Generator


class Pipeline(Protocol):
    """A way from stored images to views. An attempt records its three attributes."""

    workers: int
    pin_memory: bool
    transport: str  # how a batch reaches the process that trains

    def load(self, feeds: Sequence[Feed]) -> Iterator[list[Tensor]]:
        """For each step, tensors on the device."""

    def finish(self, views: Sequence[Sequence[View]], loaded: Sequence[Tensor]) -> list[list[Tensor]]:
        """Each feed's views, from one step's tensors. This part runs inside the CUDA graph."""
