"""Faster ways to compute a backbone's layers on the tiny feature maps that small images leave.

Each is an algebraic identity: outputs and gradients change by rounding alone, and weights not at all.
Convolutions are rewritten on CPUs only: there they were measured, and on a GPU the extra kernels could cost
more than the arithmetic that they save.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import ResNet

# Maps [B, H, W, C], weights [O, k, k, C] and the stride give maps [B, H, W, O].
Form = Callable[[Tensor, Tensor, int], Tensor]

# For each side of a map, the outputs in one Winograd tile. Larger tiles save more but round worse.
TILES = {2: 2, 3: 3, 4: 4, 6: 6, 8: 4, 16: 4}
POINTS = {3: (0, 1, -1, 2), 4: (0, 1, -1, 0.5, -2), 6: (0, 1, -1, 2, -2, 0.5, -0.5)}
MIN_CHANNELS = 16  # with fewer, transforming the maps costs more than it saves
MIN_BATCH = 32  # and with fewer images, transforming the weights does
MAX_LINEAR_SIDE = 4  # on larger maps oneDNN's own 1x1 convolution is as fast


def speed_up(backbone: nn.Module, device: torch.device) -> None:
    """Rewrite the layers in place. The state dict still loads into the plain model."""
    for module in list(backbone.modules()):
        _pool_before_relu(module)
        if device.type != "cpu":
            continue
        if type(module) is nn.Conv2d and is_ordinary(module):
            module.__class__ = SmallMapConv2d
        elif type(module) is nn.AdaptiveAvgPool2d and module.output_size in (1, (1, 1)):
            module.__class__ = GlobalAvgPool2d


def _pool_before_relu(module: nn.Module) -> None:
    """The two commute, and pooling first leaves the ReLU a quarter of the values."""
    if isinstance(module, ResNet):
        pairs = [("relu", "maxpool")]
    elif isinstance(module, nn.Sequential):
        pairs = list(pairwise(module._modules))
    else:
        return
    for first, second in pairs:
        relu, pool = getattr(module, first), getattr(module, second)
        if type(relu) is nn.ReLU and type(pool) is nn.MaxPool2d:
            setattr(module, first, pool)
            setattr(module, second, relu)


def is_ordinary(conv: nn.Conv2d) -> bool:
    square = all(len(set(pair)) == 1 for pair in (conv.kernel_size, conv.stride, conv.padding))
    centred = conv.padding == (conv.kernel_size[0] // 2,) * 2 and conv.kernel_size[0] % 2 == 1
    grouping = conv.groups == 1 or conv.groups == conv.in_channels == conv.out_channels
    return square and centred and grouping and conv.dilation == (1, 1) and conv.padding_mode == "zeros"


class GlobalAvgPool2d(nn.AdaptiveAvgPool2d):
    """A sum's gradient is a view, where a mean's is a copy in the wrong memory format."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.sum((-2, -1), keepdim=True) / maps.shape[-2:].numel()


class SmallMapConv2d(nn.Conv2d):
    """A convolution that chooses, by the shape of its input, how to compute itself."""

    def forward(self, maps: Tensor) -> Tensor:
        form = self.form(maps)
        if form is None:
            return super().forward(maps)
        result = form(_permute(maps, 0, 2, 3, 1), self.weight.permute(0, 2, 3, 1), self.stride[0])
        result = _permute(result, 0, 3, 1, 2)
        # Added last, so that an in-place activation does not get a view, for which autograd makes copies.
        return result if self.bias is None else result + self.bias.to(result.dtype)[:, None, None]

    def form(self, maps: Tensor) -> Form | None:
        """The quickest form for this input, or None if that is torch's own."""
        batch, channels, side, width = maps.shape
        kernel, stride = self.kernel_size[0], self.stride[0]
        if side != width:
            return None
        precise = maps.dtype in (torch.float32, torch.float64) and not torch.is_autocast_enabled("cpu")
        if self.groups > 1:
            # oneDNN's weight gradient is ten to a hundred times slower once the kernel outgrows the map,
            # and in bfloat16 wherever there is a stride.
            if side < kernel:
                return trimmed if side <= 2 else per_channel
            return None if precise or stride == 1 else in_fp32
        if kernel == 1:
            return pointwise if side <= MAX_LINEAR_SIDE * stride else None
        # Winograd's transforms amplify rounding, which bfloat16 has no digits to spare for.
        suits = (stride == 1 and side in TILES) or (stride == 2 and side == 4)
        if kernel == 3 and suits and precise and channels >= MIN_CHANNELS and batch >= MIN_BATCH:
            return winograd
        return unrolled if side <= 2 else None


def _permute(maps: Tensor, *order: int) -> Tensor:
    """One pixel fits either memory format, and batch norm is slow if input and gradient disagree."""
    shape = [maps.shape[axis] for axis in order]
    return maps.flatten(1).view(shape) if shape[1:].count(1) >= 2 else maps.permute(order)


def pointwise(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """A 1x1 convolution is a linear layer over the pixels."""
    return F.linear(maps[:, ::stride, ::stride].contiguous(), weight.flatten(1))


def _taps(side: int, kernel: int, stride: int) -> Tensor:
    """Along one axis, the tap that joins each output to each input; outside the kernel where none does."""
    return torch.arange(side) - torch.arange(0, side, stride)[:, None] + kernel // 2


def unrolled(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Where every output sees every pixel: one linear layer over the whole map, with no padding."""
    batch, side = maps.shape[:2]
    starts = [weight.shape[1] // 2 - position for position in range(0, side, stride)]
    windows = [weight[:, y : y + side, x : x + side].flatten(1) for y in starts for x in starts]
    matrix = torch.cat(windows) if len(windows) > 1 else windows[0]
    return F.linear(maps.flatten(1), matrix).view(batch, len(starts), len(starts), -1)


def trimmed(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """A depthwise convolution with only the taps that reach a pixel, on a map that is padded beforehand."""
    side, centre = maps.shape[1], weight.shape[1] // 2
    last = (side - 1) // stride * stride  # where the last output is centred
    before, after = min(centre, last), min(centre, side - 1)
    taps = slice(centre - before, centre + after + 1)
    maps, weight = maps.permute(0, 3, 1, 2), weight[:, taps, taps].permute(0, 3, 1, 2)
    if last:
        maps = F.pad(maps, (before, last + after + 1 - side) * 2)
    return F.conv2d(maps, weight, stride=stride if last else 1, groups=len(weight)).permute(0, 2, 3, 1)


def in_fp32(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """A depthwise convolution of bfloat16 maps, computed in full precision."""
    maps, weight = maps.permute(0, 3, 1, 2).float(), weight.permute(0, 3, 1, 2)
    with torch.autocast("cpu", enabled=False):
        result = F.conv2d(maps, weight, stride=stride, padding=weight.shape[2] // 2, groups=len(weight))
    return result.bfloat16().permute(0, 2, 3, 1)


def per_channel(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """A depthwise convolution as one small matrix for each channel, from input pixels to output pixels."""
    batch, side, _, channels = maps.shape
    kernel = weight.shape[1]
    taps = _taps(side, kernel, stride) + side
    matrices = F.pad(weight[..., 0], (side,) * 4)[:, taps[:, None, :, None], taps[None, :, None, :]]
    planes = _Transpose.apply(maps.reshape(-1, channels)).view(channels, batch, -1)
    result = torch.bmm(planes, matrices.reshape(channels, -1, side * side).mT)
    return _Transpose.apply(result.flatten(1)).view(batch, len(taps), len(taps), channels)


def winograd(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """A 3x3 convolution as A [(G w) (T x)] along both axes: a quarter of the products, at best.

    This is Winograd's minimal filtering, with T, G and A by Toom-Cook. The pixels are moved in front of
    the batch, so that each transform is a product with a long matrix.
    """
    batch, side, _, channels = maps.shape
    t, g, a = (torch.as_tensor(matrix, dtype=maps.dtype) for matrix in _transforms(side, stride))
    points, size = len(t), len(a)
    kernels = (g @ _Transpose.apply(weight.flatten(1)).view(9, -1)).view(len(g), channels, -1)
    pixels = _Transpose.apply(maps.reshape(batch, side * side, channels))
    spectra = t @ _times(t, pixels.view(side, side, -1)).flatten(1)
    products = torch.bmm(spectra.view(len(kernels), -1, channels), kernels)
    pixels = _times(a, (a @ products.view(points, -1)).view(size, points, -1))
    return _Transpose.apply(pixels.view(size * size, batch, -1)).view(batch, size, size, -1)


def _times(matrix: Tensor, stack: Tensor) -> Tensor:
    """`matrix @ stack`, which matmul would compute by transposing a copy of the stack."""
    return torch.bmm(matrix.expand(len(stack), -1, -1), stack)


@cache
def _transforms(side: int, stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """T [points, side] and A [outputs, points] for one axis, and G [products, 9] for both."""
    if stride > 1:  # nothing to share between outputs, but the products with padding are left out
        taps = _taps(side, 3, stride).numpy()
        outputs, inputs = np.nonzero((taps >= 0) & (taps < 3))
        g = np.eye(3)[taps[outputs, inputs]]
        return np.eye(side)[inputs], np.kron(g, g), np.eye(len(taps))[:, outputs]
    if side == 2:  # a 2x2 Toeplitz matrix takes three products, as in Karatsuba's multiplication
        g = np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]])
        return np.array([[1, 1], [0, 1], [1, 0]]), np.kron(g, g), np.array([[1, 1, 0], [1, 0, 1]])
    tile = TILES[side]
    tiles = side // tile

    def values(terms: int) -> np.ndarray:
        """A polynomial's coefficients to its values at the points and at infinity."""
        return np.vstack([np.vander(POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    t = np.zeros((tile + 2, tiles, side + 2))
    a = np.zeros((side, tile + 2, tiles))
    for number, start in enumerate(range(0, side, tile)):
        t[:, number, start : start + tile + 2] = np.linalg.inv(values(tile + 2)).T
        a[start : start + tile, :, number] = values(tile).T
    # The tiles of one row lie side by side in memory and share a product; each row of tiles has its own.
    g = np.kron(values(3).repeat(tiles, axis=0), values(3))
    return t.reshape(-1, side + 2)[:, 1:-1].copy(), g, a.reshape(side, -1)


class _Transpose(torch.autograd.Function):
    """Swap the first two axes by a copy, in the gradient too, since strided tensors take slow paths."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.transpose(0, 1).contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient.transpose(0, 1).contiguous()
