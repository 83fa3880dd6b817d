"""Changes that may make the compiled step faster. None enters the package until a GPU shows that it does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor, nn

from repro.training import joining, rewrites
from repro.training.augment.recipe import View
from repro.training.pipelines.base import Feed
from repro.training.pipelines.fast import FastPipeline
from repro.training.trainer import Trainer, encoders_of

TINY_SIDE = 2  # on maps up to this side, every output of a convolution sees every pixel
STEPS_AT_ONCE = 16


class TinyMapConv2d(rewrites.SmallMapConv2d):
    """On a tiny map, a linear layer or, if depthwise, a product and a sum that the compiler can fuse."""

    def form(self, maps: Tensor) -> rewrites.Form | None:
        if not maps.shape[2] == maps.shape[3] <= TINY_SIDE:
            return None
        if self.groups > 1:
            return depthwise_product
        return rewrites.pointwise if self.kernel_size[0] == 1 else rewrites.unrolled


def depthwise_product(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """The taps that meet no pixel get a gradient of zero, and so still decay."""
    batch, side = maps.shape[:2]
    starts = [weight.shape[1] // 2 - position for position in range(0, side, stride)]
    windows = torch.stack([weight[:, y : y + side, x : x + side, 0] for y in starts for x in starts])
    sums = (maps[:, None] * windows.permute(0, 2, 3, 1)).sum((2, 3))
    return sums.to(maps.dtype).view(batch, len(starts), len(starts), -1)


def use_products(trainer: Trainer) -> None:
    joining.PER_IMAGE.add(TinyMapConv2d)
    for encoder in encoders_of(trainer.method):
        for module in encoder.modules():
            if isinstance(module, nn.Conv2d) and rewrites.is_ordinary(module):
                module.__class__ = TinyMapConv2d


class AugmentedAhead(FastPipeline):
    """Makes the views of many steps in one call, outside the step's graph, from the same random draws."""

    def load(self, feeds: Sequence[Feed]) -> Iterator[list[Tensor]]:
        starts = range(0, len(feeds[0].sizes), STEPS_AT_ONCE)
        merged = [
            replace(feed, sizes=[sum(feed.sizes[start : start + STEPS_AT_ONCE]) for start in starts])
            for feed in feeds
        ]
        for start, loaded in zip(starts, super().load(merged), strict=True):
            finished = super().finish([feed.views for feed in feeds], loaded)
            columns = [
                view.split(list(feed.sizes[start : start + STEPS_AT_ONCE]))
                for feed, views in zip(feeds, finished, strict=True)
                for view in views
            ]
            yield from map(list, zip(*columns, strict=True))

    def finish(self, views: Sequence[Sequence[View]], loaded: Sequence[Tensor]) -> list[list[Tensor]]:
        made = iter(loaded)
        return [list(islice(made, len(own))) for own in views]


def augment_ahead(trainer: Trainer) -> None:
    assert isinstance(trainer.pipeline, FastPipeline)
    trainer.pipeline.__class__ = AugmentedAhead
    if trainer.device.type == "cuda":
        for view in {view for own in trainer.views for view in own}:
            trainer.pipeline.augmenter(view).compile(dynamic=False)


def set_inductor_options(trainer: Trainer) -> None:
    """Two options that are off by default: 1x1 convolutions as matrix products, and small kernels merged."""
    from torch._inductor import config

    config.conv_1x1_as_mm = config.combo_kernels = True


TRIALS: dict[str, Callable[[Trainer], None]] = {
    "products": use_products,
    "augment_ahead": augment_ahead,
    "inductor_options": set_inductor_options,
}
