"""Batched colour changes, in PIL's arithmetic."""

from itertools import permutations

import torch
from torch import Tensor

from repro.training.augment import recipe
from repro.training.augment.stage import Stage, apply_where, each, pick

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)  # torchvision's numbering
ORDERS = tuple(permutations(range(4)))


def luma(images: Tensor) -> Tensor:
    """PIL's mode L, [B, 1, H, W]. Its 16-bit weights keep every sum exact in float32."""
    red, green, blue = images.split(1, dim=1)
    total = (red * (19595 / 65536)).add_(green, alpha=38470 / 65536).add_(blue, alpha=7471 / 65536)
    return total.add_(0.5).floor_()


def blend(images: Tensor, base: Tensor, factor: Tensor) -> Tensor:
    """base + factor (images - base), truncated."""
    return (images - base).mul_(each(factor)).add_(base).clamp_(0, 255).floor_()


def enhance(images: Tensor, kind: Tensor, factor: Tensor) -> Tensor:
    """Blend each image with black (brightness), its mean luma (contrast) or its luma (saturation)."""
    base = luma(images)
    mean = base.mean((1, 2, 3)).add_(0.5).floor_()
    base.mul_(each(kind == SATURATION).float()).add_(each(mean * (kind == CONTRAST)))
    return blend(images, base, factor)


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Through 8-bit HSV and back, with no branch on which channel is largest."""
    red, green, blue = images.split(1, dim=1)
    value = torch.maximum(red, green).clamp_(min=blue)
    least = torch.minimum(red, green).clamp_(max=blue)
    chroma = value - least
    # From red to cyan, by either side of the hexagon, this sum climbs by one chroma in each sixth of a turn.
    hue = (green + blue).sub_(red).add_(chroma).sub_(least)
    hue.mul_(255 / 6).div_(chroma.clamp(min=1)).copysign_(green - blue).floor_()
    hue.add_(hue.clamp(-1, 0), alpha=-255)
    # A turn is 255 steps, but torchvision lets the byte wrap at 256.
    hue.add_(each((turns * 255).trunc())).div_(256)
    sixths = hue.sub_(hue.floor()).mul_(256 * 6 / 255)
    drop = chroma.mul_(255).div_(value.clamp(min=1)).floor_().mul_(value)

    # Each channel falls from the value as the hue leaves its own third of the circle.
    result = torch.empty_like(images)
    for channel, centre in enumerate((3, 2, 4)):
        torch.sub(sixths, centre, out=result[:, channel : channel + 1])
    result.abs_().sub_(1).clamp_(0, 1)
    result[:, 0].neg_().add_(1)  # measured from cyan, since red lies across the wrap
    return result.mul_(drop.div_(-255)).add_(value).round_()


class Jitter(Stage):
    """Hue is the costly change, so it runs once, with three places for the others on either side of it."""

    draws = 6
    places: Tensor
    low: Tensor
    spread: Tensor

    def __init__(self, op: recipe.Jitter):
        super().__init__()
        self.op = op
        strengths = (op.brightness, op.contrast, op.saturation)
        low = torch.tensor([*(max(0.0, 1 - strength) for strength in strengths), -op.hue])
        high = torch.tensor([*(1.0 + strength for strength in strengths), op.hue])
        self.constant("low", low)
        self.constant("spread", high - low)
        # Each order is slid along until its hue is in the middle; HUE elsewhere marks an empty place.
        places = [(HUE,) * (3 - order.index(HUE)) + order + (HUE,) * order.index(HUE) for order in ORDERS]
        self.constant("places", torch.tensor(places))

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        chosen = uniforms[:, 0] < self.op.p
        kinds = self.places[pick(uniforms[:, 1], len(ORDERS))]
        amounts = (self.low + self.spread * uniforms[:, 2:]).gather(1, kinds)
        for place, (kind, amount) in enumerate(zip(kinds.T, amounts.T, strict=True)):
            if place != 3:
                images = apply_where(chosen & (kind != HUE), enhance, images, kind, amount)
            elif self.op.hue:  # the round trip loses colours, and torchvision skips it too
                images = apply_where(chosen, shift_hue, images, amount)
        return images


class Grey(Stage):
    draws = 1

    def __init__(self, op: recipe.Grey):
        super().__init__()
        self.p = op.p

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        return apply_where(uniforms[:, 0] < self.p, lambda chosen: luma(chosen).expand_as(chosen), images)


class Solarise(Stage):
    draws = 1

    def __init__(self, op: recipe.Solarise):
        super().__init__()
        self.p = op.p

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        return apply_where(uniforms[:, 0] < self.p, lambda chosen: chosen.minimum(255 - chosen), images)
