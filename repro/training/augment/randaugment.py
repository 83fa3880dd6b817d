"""FixMatch's RandAugment for a batch, with each image's own operations and levels.

An operation has only 18 settings. Those that move pixels or map values regardless of the image are therefore
tables, made once by running PIL on an image of positions or of all 256 values.
"""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from repro.training.augment.colour import blend, enhance
from repro.training.augment.pil import LEVELS, OPERATIONS, RANDAUGMENT_ROUNDS, WARPS, enhancement, operate
from repro.training.augment.stage import Stage, apply_where, pick

SETTINGS = tuple((level, sign) for level in LEVELS for sign in (-1, 1))
CURVES = ("posterise", "solarise")


def look_up(images: Tensor, curves: Tensor) -> Tensor:
    """Map each value through its image's and channel's curve, [B, 3, 256]."""
    return curves.gather(2, images.flatten(2).long()).view_as(images)


def autocontrast(images: Tensor) -> Tensor:
    """Stretch each channel to 0..255, in double precision as PIL does, so that the same values round down."""
    low, high = (end.double() for end in images.flatten(2).aminmax(dim=2, keepdim=True))
    values = torch.arange(256, device=images.device)
    scale = torch.full_like(low, 255) / (high - low).clamp(min=1)
    curves = (values * scale - low * scale).floor().clamp(0, 255)
    return look_up(images, torch.where(high > low, curves, values).float())


def equalise(images: Tensor) -> Tensor:
    """Flatten each channel's histogram, leaving its brightest value out of the count."""
    pixels = images.flatten(2).long()
    counts = pixels.new_zeros(len(images), 3, 256).scatter_add_(2, pixels, torch.ones_like(pixels))
    darker = counts.cumsum(2) - counts
    step = darker.gather(2, pixels.amax(2, keepdim=True)) // 255
    curves = ((darker + step // 2) // step.clamp(min=1)).clamp(max=255)
    return look_up(images, torch.where(step > 0, curves, torch.arange(256, device=images.device)).float())


def sharpen(images: Tensor, factor: Tensor) -> Tensor:
    """Blend with PIL's SMOOTH filter: 3x3 ones with 5 in the middle, and the border as it was."""
    rows = images[..., :-2] + images[..., 1:-1] + images[..., 2:]
    total = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:] + 4 * images[..., 1:-1, 1:-1]
    smooth = images.clone()
    smooth[..., 1:-1, 1:-1] = total.div_(13).round_()
    return blend(images, smooth, factor)


def _table(names: tuple[str, ...], probe: np.ndarray) -> Tensor:
    """What each operation makes of `probe` at each setting, [operations, settings, pixels]."""
    image = Image.fromarray(probe)
    results = [[np.asarray(operate(image, name, *setting)) for setting in SETTINGS] for name in names]
    return torch.from_numpy(np.array(results)).flatten(2)


class RandAugment(Stage):
    draws = 3 * RANDAUGMENT_ROUNDS
    factors: Tensor
    curves: Tensor
    sources: Tensor

    def __init__(self, size: int):
        super().__init__()
        self.constant("factors", torch.tensor([enhancement(level) for level, _ in SETTINGS]))
        self.constant("curves", _table(CURVES, np.arange(256, dtype=np.uint8)[None]).float())
        # Positions count from 1, since PIL fills with 0 what comes from outside the image.
        positions = np.arange(1, size * size + 1, dtype=np.int32).reshape(size, size)
        self.constant("sources", _table(WARPS, positions).long())

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        number = OPERATIONS.index
        for chance, which, strength in uniforms.T.split(3):
            op = torch.where(chance < 0.5, pick(which, len(OPERATIONS)), number("identity"))
            setting = pick(strength, len(SETTINGS))
            factor = self.factors[setting]
            curve, warp = op - number(CURVES[0]), op - number(WARPS[0])
            # The first three operations are numbered as `enhance` numbers them.
            images = apply_where(op <= number("colour"), enhance, images, op, factor)
            images = apply_where(op == number("sharpness"), sharpen, images, factor)
            images = apply_where(op == number("autocontrast"), autocontrast, images)
            images = apply_where(op == number("equalise"), equalise, images)
            images = apply_where((curve >= 0) & (curve < len(CURVES)), self.remap, images, curve, setting)
            images = apply_where(warp >= 0, self.warp, images, warp, setting)
        return images

    def remap(self, images: Tensor, curve: Tensor, setting: Tensor) -> Tensor:
        curves = self.curves[curve.clamp(0, len(CURVES) - 1), setting]
        return look_up(images, curves[:, None].expand(-1, 3, -1))

    def warp(self, images: Tensor, warp: Tensor, setting: Tensor) -> Tensor:
        sources = self.sources[warp.clamp(min=0), setting]
        return F.pad(images.flatten(2), (1, 0)).gather(2, sources[:, None].expand(-1, 3, -1)).view_as(images)
