"""What the batched operations share.

Between stages a batch is float32 [B, 3, H, W] that holds whole numbers from 0 to 255. Each stage rounds as
PIL does: truncation darkens an image by half a level for each colour change, and that is part of the recipe.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class Stage(nn.Module):
    """`forward(images, uniforms)` with `draws` uniform numbers for each image. It may overwrite `images`."""

    draws: int = 0

    def constant(self, name: str, value: Tensor) -> None:
        self.register_buffer(name, value, persistent=False)


def pick(uniforms: Tensor, count: int | Tensor) -> Tensor:
    """Integers drawn evenly from 0 to `count` - 1."""
    return (uniforms * count).long()


def each(values: Tensor) -> Tensor:
    """One number an image, shaped to broadcast over a batch."""
    return values[:, None, None, None]


def gathers(images: Tensor) -> bool:
    """Whether shapes may depend on the draws. On an accelerator that would make the host wait."""
    return images.device.type == "cpu"


def apply_where(chosen: Tensor, change: Callable[..., Tensor], images: Tensor, *arguments: Tensor) -> Tensor:
    """`change(images, *arguments)` for the chosen images. `change` must leave its input as it is."""
    if not gathers(images):
        return torch.where(each(chosen), change(images, *arguments), images)
    rows = chosen.nonzero()[:, 0]
    if len(rows):
        changed = change(*(tensor.index_select(0, rows) for tensor in (images, *arguments)))
        images.index_copy_(0, rows, changed)
    return images
