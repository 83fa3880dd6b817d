"""Batched operations that move or mix pixels. Resizing and blurring are matrix products."""

import math

import torch
from torch import Tensor

from repro.training.augment import recipe
from repro.training.augment.pil import CUTOUT_GREY
from repro.training.augment.stage import Stage, apply_where, pick

CROP_ATTEMPTS = 10  # torchvision's; after them it takes the whole image
BLUR_PASSES = 3  # PIL's Gaussian is this many box filters
BLUR_HALF = 0.5 - 2e-4  # at radius 1 a sixth of the sums are ties, and PIL's 24-bit weights round them down


def resample(images: Tensor, down: Tensor, across: Tensor, passes: int = 1, half: float = 0.5) -> Tensor:
    """Mix the pixels of each row by `across`, then of each column by `down`, both [B, out, in].

    Like PIL, it rounds after each product, by adding `half` and flooring. Products made in place stay float32
    under autocast.
    """
    batch, channels, height, _ = images.shape
    size = down.shape[1]
    images, across = images.flatten(1, 2), across.mT
    for _ in range(passes):
        images = images.new_full((batch, channels * height, size), half).baddbmm_(images, across).floor_()
    images, down = images.view(-1, height, size), down.repeat_interleave(channels, dim=0)
    for _ in range(passes):
        images = images.new_full((batch * channels, size, size), half).baddbmm_(down, images).floor_()
    return images.view(batch, channels, size, size)


def bilinear(start: Tensor, length: Tensor, source_size: int, size: int) -> Tensor:
    """PIL's weights [B, size, source_size] for resizing each span. The triangle widens when it shrinks."""
    start, length = start[:, None, None], length[:, None, None]
    sources = torch.arange(source_size, device=start.device) + 0.5 - start
    centres = (torch.arange(size, device=start.device)[:, None] + 0.5) * (length / size)
    reach = (length / size).clamp(min=1)
    weights = (reach - (sources - centres).abs_()).clamp_(min=0)
    weights *= ((sources > 0) & (sources < length)).float()
    return weights.div_(weights.sum(2, keepdim=True))


def box_filter(radius: Tensor, size: int) -> Tensor:
    """One pass of PIL's blur, [B, size, size]: a box of fractional width, with the edge pixels repeated."""
    variance = radius[:, None, None].square() / BLUR_PASSES
    whole = (((12 * variance + 1).sqrt() - 1) / 2).floor()
    # The share of its two outermost pixels that gives the box this variance
    part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1).square()))
    width = 2 * (whole + part) + 1
    centres = torch.arange(size, device=radius.device)[:, None]
    borders = torch.arange(size + 1, device=radius.device) - 0.5
    share_before = ((borders - centres) / width + 0.5).clamp_(0, 1)
    share_before[..., 0].fill_(0)
    share_before[..., -1].fill_(1)
    return share_before.diff(dim=2)


class Resize(Stage):
    weights: Tensor

    def __init__(self, source_size: int, size: int):
        super().__init__()
        self.constant("weights", bilinear(torch.zeros(1), torch.tensor([source_size]), source_size, size))

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        weights = self.weights.expand(len(images), -1, -1)
        return resample(images, weights, weights)


class ResizedCrop(Stage):
    draws = 2 * CROP_ATTEMPTS + 2

    def __init__(self, op: recipe.ResizedCrop, source_size: int, size: int):
        super().__init__()
        self.op, self.source_size, self.size = op, source_size, size

    def boxes(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """Each image's (top, left) and (height, width): the first of its attempts that fits."""
        area, aspect, place = uniforms.split(CROP_ATTEMPTS, dim=1)
        area = (self.op.min_area + (self.op.max_area - self.op.min_area) * area) * self.source_size**2
        aspect = ((2 * aspect - 1) * math.log(4 / 3)).exp()
        attempts = torch.stack([area / aspect, area * aspect], dim=2).sqrt().round()
        attempts = torch.cat([attempts, torch.full_like(attempts[:, :1], self.source_size)], dim=1)
        fits = ((attempts > 0) & (attempts <= self.source_size)).all(2, keepdim=True)
        sides = (attempts * (fits & (fits.cumsum(1) == 1))).sum(1)
        return pick(place, self.source_size - sides + 1), sides

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        corners, sides = self.boxes(uniforms)
        weights = bilinear(corners.T.flatten(), sides.T.flatten(), self.source_size, self.size)
        down, across = weights.chunk(2)
        return resample(images, down, across)


class Flip(Stage):
    draws = 1

    def __init__(self, axis: int):
        super().__init__()
        self.axis = axis

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        return apply_where(uniforms[:, 0] < 0.5, lambda chosen: chosen.flip(self.axis), images)


class QuarterTurns(Stage):
    draws = 1

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        turns = pick(uniforms[:, 0], 4)
        images = apply_where(turns >= 2, lambda chosen: chosen.flip(2, 3), images)
        return apply_where(turns % 2 == 1, lambda chosen: chosen.rot90(1, (2, 3)), images).contiguous()


class PadCrop(Stage):
    draws = 2
    windows: Tensor

    def __init__(self, op: recipe.PadCrop, size: int):
        super().__init__()
        if op.padding >= size:
            raise ValueError(f"A {size} pixel image cannot be reflected by {op.padding} pixels.")
        last = size - 1
        reflected = last - (last - torch.arange(-op.padding, size + op.padding).abs()).abs()
        self.constant("windows", reflected.unfold(0, size, 1).contiguous())

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        rows, columns = self.windows[pick(uniforms, len(self.windows))].unbind(1)
        sources = (rows[:, :, None] * images.shape[3] + columns[:, None, :]).flatten(1)
        return images.flatten(2).gather(2, sources[:, None].expand(-1, 3, -1)).view_as(images)


class Blur(Stage):
    draws = 2
    usual: Tensor

    def __init__(self, op: recipe.Blur, size: int):
        super().__init__()
        self.op, self.size = op, size
        self.constant("usual", box_filter(torch.tensor([float(op.min_radius)]), size))

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        return apply_where(uniforms[:, 0] < self.op.p, self.blur, images, uniforms[:, 1])

    def blur(self, images: Tensor, share: Tensor) -> Tensor:
        spread = self.op.max_radius - self.op.min_radius
        if spread:
            weights = box_filter(self.op.min_radius + share * spread, self.size)
        else:
            weights = self.usual.expand(len(images), -1, -1)
        return resample(images, weights, weights, BLUR_PASSES, BLUR_HALF)


class Cutout(Stage):
    draws = 2

    def __init__(self, op: recipe.Cutout, size: int):
        super().__init__()
        self.op, self.size = op, size

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        corners = (uniforms * self.size - self.op.side / 2).clamp(min=0).floor()
        offsets = torch.arange(self.size, device=images.device) - corners[:, :, None]
        rows, columns = ((offsets >= 0) & (offsets < self.op.filled)).unbind(1)
        return images.masked_fill_(rows[:, None, :, None] & columns[:, None, None, :], CUTOUT_GREY)
