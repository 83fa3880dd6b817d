"""The reference pipeline, as papers run it: PIL transforms in DataLoader workers, started each epoch."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from repro.machine.host import allowed_cores
from repro.training.augment.pil import pil_transform
from repro.training.augment.recipe import View
from repro.training.pipelines.base import Feed
from repro.training.pipelines.images import Images

SHARED_MEMORY = Path("/dev/shm")
PIXEL_BYTES = 3 * 4  # three channels of float32
BATCHES_IN_FLIGHT = 3  # for each worker: two prefetched, and one in use


@dataclass
class Views:
    """One step's views. Workers pass tensors through shared memory, and arrays through a pipe."""

    images: list[Tensor] | list[np.ndarray]

    def pin_memory(self) -> "Views":
        """The loader's pinning thread calls this. Left to itself, it would pass arrays by."""
        return Views([torch.as_tensor(view).pin_memory() for view in self.images])


class Steps(Dataset):
    """Item i is all the views of step i. Each image has its own seed, so any worker makes the same views."""

    def __init__(self, images: dict[str, Images], feeds: Sequence[Feed], as_arrays: bool):
        self.images, self.feeds, self.as_arrays = images, feeds, as_arrays
        self.transforms = [[pil_transform(view) for view in feed.views] for feed in feeds]
        self.seeds = [feed.rng.integers(2**32, size=len(feed.rows)).tolist() for feed in feeds]
        self.starts = [[0, *accumulate(feed.sizes)] for feed in feeds]

    def __len__(self) -> int:
        return len(self.feeds[0].sizes)

    def __getitem__(self, step: int) -> Views:
        views: list[Tensor] = []
        with torch.random.fork_rng(devices=[]):
            for feed, transforms, seeds, starts in zip(
                self.feeds, self.transforms, self.seeds, self.starts, strict=True
            ):
                samples = []
                for position in range(starts[step], starts[step + 1]):
                    torch.default_generator.manual_seed(seeds[position])
                    image = Image.fromarray(self.images[feed.split][feed.rows[position : position + 1]][0])
                    samples.append([transform(image) for transform in transforms])
                views += [torch.stack(view) for view in zip(*samples, strict=True)]
        return Views([view.numpy() for view in views] if self.as_arrays else views)


class ReferencePipeline:
    def __init__(
        self, images: dict[str, Images], device: torch.device, workers: int, pin_memory: bool, pixels: int
    ):
        """`pixels` is the most that one step will load."""
        self.images, self.device, self.workers = images, device, min(workers, allowed_cores())
        self.pin_memory = pin_memory and device.type == "cuda"
        if not self.workers:
            self.transport = "in process"
        elif _fits_shared_memory(PIXEL_BYTES * pixels * BATCHES_IN_FLIGHT * self.workers):
            self.transport = "shared memory"
        else:
            self.transport = "pipe"

    def load(self, feeds: Sequence[Feed]) -> Iterator[list[Tensor]]:
        loader = DataLoader(
            Steps(self.images, feeds, as_arrays=self.transport == "pipe"),
            batch_size=None,
            num_workers=self.workers,
            pin_memory=self.pin_memory,
            multiprocessing_context="fork" if self.workers else None,
            generator=torch.Generator(),  # or it would draw from the network's stream
        )
        for views in loader:
            yield [
                torch.as_tensor(view).to(self.device, non_blocking=self.pin_memory) for view in views.images
            ]

    def finish(self, views: Sequence[Sequence[View]], loaded: Sequence[Tensor]) -> list[list[Tensor]]:
        remaining = iter(loaded)
        return [[next(remaining) for _ in recipes] for recipes in views]


def _fits_shared_memory(needed: int) -> bool:
    """Docker gives /dev/shm 64 MB, and a worker that overfills it dies of a bus error."""
    return SHARED_MEMORY.is_dir() and shutil.disk_usage(SHARED_MEMORY).free > 2 * needed
