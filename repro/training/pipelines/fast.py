"""The fast pipeline: images stay on the device, and a whole batch is augmented there at once."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from repro.training.augment.batched import BatchedView
from repro.training.augment.recipe import View
from repro.training.pipelines.base import Feed
from repro.training.pipelines.images import Images

RESIDENT_SHARE = 0.25  # of the device's free memory; a larger split streams from the host


class FastPipeline:
    workers = 0
    pin_memory = False

    def __init__(self, images: dict[str, Images], device: torch.device):
        self.images, self.device = images, device
        self.resident: dict[str, Tensor] = {}
        self.augmenters: dict[View, BatchedView] = {}
        for split, pixels in images.items():
            if 0 < pixels.nbytes <= self.room():
                self.resident[split] = torch.from_numpy(pixels[np.arange(len(pixels))]).to(device)
        self.transport = "resident" if "train" in self.resident else "in process"

    def room(self) -> float:
        """Bytes that a split may take on the device. The CPU reads straight from the memory map."""
        return RESIDENT_SHARE * torch.cuda.mem_get_info(self.device)[0] if self.device.type == "cuda" else 0

    def augmenter(self, view: View) -> BatchedView:
        if view not in self.augmenters:
            self.augmenters[view] = BatchedView(view, self.images["train"].side).to(self.device)
        return self.augmenters[view]

    def load(self, feeds: Sequence[Feed]) -> Iterator[list[Tensor]]:
        """For each feed, a batch of stored images and a row of uniform numbers for each image."""
        columns = [column for feed in feeds for column in (self._images(feed), self._uniforms(feed))]
        return map(list, zip(*columns, strict=True))

    def finish(self, views: Sequence[Sequence[View]], loaded: Sequence[Tensor]) -> list[list[Tensor]]:
        finished = []
        for recipes, images, uniforms in zip(views, loaded[::2], loaded[1::2], strict=True):
            augmenters = [self.augmenter(view) for view in recipes]
            draws = uniforms.split_with_sizes([augmenter.draws for augmenter in augmenters], dim=1)
            finished.append([augment(images, own) for augment, own in zip(augmenters, draws, strict=True)])
        return finished

    def _images(self, feed: Feed) -> Iterator[Tensor]:
        rows = torch.from_numpy(feed.rows)
        if feed.split in self.resident:
            for batch in rows.to(self.device).split_with_sizes(feed.sizes):
                yield self.resident[feed.split][batch]
        else:
            for batch in rows.split_with_sizes(feed.sizes):
                yield torch.from_numpy(self.images[feed.split][batch.numpy()]).to(
                    self.device, non_blocking=True
                )

    def _uniforms(self, feed: Feed) -> Iterator[Tensor]:
        draws = sum(self.augmenter(view).draws for view in feed.views)
        uniforms = feed.rng.random((len(feed.rows), draws), dtype=np.float32)
        return iter(torch.from_numpy(uniforms).to(self.device).split_with_sizes(feed.sizes))
