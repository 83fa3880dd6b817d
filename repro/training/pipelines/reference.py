"""The reference pipeline, as papers run it: PIL transforms in DataLoader workers, started each epoch."""

import os
import shutil
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from repro.training.augment.pil import pil_transform
from repro.training.augment.recipe import View
from repro.training.pipelines.base import Feed
from repro.training.pipelines.images import Images

SHARED_MEMORY = Path("/dev/shm")
BATCHES_IN_FLIGHT = 3  # for each worker: two prefetched, and one in use


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Steps(Dataset):
    """Item i is all the views of step i. Each image has its own seed, so any worker makes the same views."""

    def __init__(self, images: dict[str, Images], feeds: Sequence[Feed], as_arrays: bool):
        self.images, self.feeds, self.as_arrays = images, feeds, as_arrays
        self.transforms = [[pil_transform(view) for view in feed.views] for feed in feeds]
        self.seeds = [feed.rng.integers(2**32, size=len(feed.rows)).tolist() for feed in feeds]
        self.starts = [[0, *accumulate(feed.sizes)] for feed in feeds]

    def __len__(self) -> int:
        return len(self.feeds[0].sizes)

    def __getitem__(self, step: int) -> list[Tensor] | list[np.ndarray]:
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
        return [view.numpy() for view in views] if self.as_arrays else views


class ReferencePipeline:
    def __init__(self, images: dict[str, Images], device: torch.device, workers: int, pin_memory: bool):
        self.images, self.device, self.workers = images, device, min(workers, cores())
        self.pin_memory = pin_memory and device.type == "cuda"

    def load(self, feeds: Sequence[Feed]) -> Iterator[list[Tensor]]:
        loader = DataLoader(
            Steps(self.images, feeds, as_arrays=not self._fits_shared_memory(feeds)),
            batch_size=None,
            collate_fn=list,
            num_workers=self.workers,
            pin_memory=self.pin_memory,
            multiprocessing_context="fork" if self.workers else None,
            generator=torch.Generator(),  # or it would draw from the network's stream
        )
        for views in loader:
            yield [torch.as_tensor(view).to(self.device, non_blocking=self.pin_memory) for view in views]

    def finish(self, views: Sequence[Sequence[View]], loaded: Sequence[Tensor]) -> list[list[Tensor]]:
        remaining = iter(loaded)
        return [[next(remaining) for _ in recipes] for recipes in views]

    def _fits_shared_memory(self, feeds: Sequence[Feed]) -> bool:
        """Workers pass tensors through /dev/shm, of which Docker gives 64 MB. Arrays go through a pipe."""
        step_bytes = sum(4 * 3 * view.size**2 * feed.sizes[0] for feed in feeds for view in feed.views)
        needed = step_bytes * BATCHES_IN_FLIGHT * self.workers
        return SHARED_MEMORY.is_dir() and shutil.disk_usage(SHARED_MEMORY).free > 2 * needed
