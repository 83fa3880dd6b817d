"""Several views in one pass through a network, each with its own batch-norm statistics.

The mathematics is that of a pass for each view, in half as many operations for two views. Batch norm is
written out here in elementary operations, so this pays only once a compiler has fused them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from lightly.models import resnet as lightly_resnet
from lightly.models.modules import heads
from torch import Tensor, nn
from torchvision import ops
from torchvision.models import efficientnet, mobilenetv2, mobilenetv3, resnet, squeezenet

from repro.training.backbones import Encoder
from repro.training.layers import GroupedBatchNorm, each_view
from repro.training.rewrites import GlobalAvgPool2d, SmallMapConv2d

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, GroupedBatchNorm)
# Modules whose own code treats each image apart from the others, and remembers nothing from call to call.
# Nothing is assumed of any other class, even a subclass: a network that holds one takes a pass for each view.
PER_IMAGE = {
    *(nn.Sequential, nn.Identity, nn.Flatten, nn.Linear, nn.Conv2d, nn.Dropout, nn.GroupNorm, nn.LayerNorm),
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Sigmoid, nn.Hardswish, nn.Hardsigmoid),
    *(nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d),
    *(resnet.ResNet, resnet.BasicBlock, resnet.Bottleneck, lightly_resnet.BasicBlock, squeezenet.Fire),
    *(efficientnet.MBConv, mobilenetv2.InvertedResidual, mobilenetv3.InvertedResidual),
    *(ops.Conv2dNormActivation, ops.SqueezeExcitation),
    *(heads.NNCLRProjectionHead, heads.SwaVProjectionHead),
    *(Encoder, SmallMapConv2d, GlobalAvgPool2d),
}


class Joiner:
    """Stands in for a method's `each_view`, and for the `forward` of each of its `batch_norms`."""

    def __init__(self, method: nn.Module):
        uses = Counter(module for _, module in method.named_modules(remove_duplicate=False))
        known = {module for module in uses if _is_known(module, shared=uses[module] > 1)}
        self.joinable = {id(module) for module in known if known.issuperset(module.modules())}
        self.batch_norms = [module for module in known if type(module) in BATCH_NORMS]
        self.views = 1  # how many lie one after another in the batch that is passing through

    def each_view(self, views: Sequence[Tensor], *layers: nn.Module) -> Iterator[Tensor]:
        """Neighbouring views of one shape go together as far as the first layer that is not joinable."""
        depth = 0
        while depth < len(layers) and id(layers[depth]) in self.joinable:
            depth += 1
        for alike in _runs_of_one_shape(views):
            self.views = len(alike)
            (joined,) = each_view([torch.cat(alike)], *layers[:depth])
            self.views = 1
            yield from each_view(joined.chunk(len(alike)), *layers[depth:])

    def batch_norm(self, norm: Any, maps: Tensor) -> Tensor:
        if self.views == 1 or not norm.training:
            return type(norm).forward(norm, maps)
        if not isinstance(norm, GroupedBatchNorm):  # which counts no batches
            norm.num_batches_tracked.add_(self.views)
        return batch_norm_by_view(norm, maps, self.views)


def _is_known(module: Any, shared: bool) -> bool:
    """Whether a module, apart from its children, is known to give the same results for joined views."""
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        return False
    if type(module) in BATCH_NORMS:
        # One that is used twice in a pass would update its running statistics in another order.
        ordinary = module.affine and module.track_running_stats and module.momentum is not None
        return ordinary and not shared and not any(module.children())
    if type(module) is ops.StochasticDepth:
        return module.mode == "row"
    return type(module) in PER_IMAGE


def _runs_of_one_shape(views: Sequence[Tensor]) -> list[list[Tensor]]:
    runs: list[list[Tensor]] = []
    for view in views:
        if runs and runs[-1][0].shape == view.shape:
            runs[-1].append(view)
        else:
            runs.append([view])
    return runs


def batch_norm_by_view(norm: Any, maps: Tensor, views: int) -> Tensor:
    """What training calls of `norm` on each view in turn would return, and would leave in its statistics."""
    groups = norm.groups if isinstance(norm, GroupedBatchNorm) else 1
    # [view, image, group, channel, ...], in the weights' precision even if the maps are in bfloat16.
    apart = maps.unflatten(0, (views, -1, groups)).to(norm.weight.dtype)
    variance, mean = torch.var_mean(apart.detach(), _pooled_axes(apart), correction=0, keepdim=True)
    normed = _Normalise.apply(apart, norm.weight, norm.bias, mean, (variance + norm.eps).rsqrt())

    count, momentum = apart.numel() // mean.numel(), norm.momentum
    unbiased = variance * (count / (count - 1))
    for running, statistics in ((norm.running_mean, mean), (norm.running_var, unbiased)):
        average = running
        for statistic in statistics.view(views, groups, -1).mean(1):
            average = (1 - momentum) * average + momentum * statistic
        running.copy_(average)
    return normed.flatten(0, 2).to(maps.dtype)


class _Normalise(torch.autograd.Function):
    """Batch norm of [view, image, group, channel, ...], given the statistics of its images and pixels.

    The gradient is written out because it takes two sums over the maps, where autograd's would take more.
    No cast belongs in here: torch 2.11 compiles a gradient of zero for a result whose cast changed nothing.
    """

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, inverse_std: Tensor
    ) -> Tensor:
        ctx.save_for_backward(maps, weight, mean, inverse_std)
        return (maps - mean) * inverse_std * _per_channel(weight, maps) + _per_channel(bias, maps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        maps, weight, mean, inverse_std = ctx.saved_tensors
        standard = (maps - mean) * inverse_std
        of_bias = gradient.sum(_pooled_axes(maps), keepdim=True)
        of_weight = (gradient * standard).sum(_pooled_axes(maps), keepdim=True)
        centred = gradient - (of_bias + standard * of_weight) / (maps.numel() // mean.numel())
        of_maps = centred * inverse_std * _per_channel(weight, maps)
        channels = (-1, len(weight))
        return of_maps, of_weight.view(channels).sum(0), of_bias.view(channels).sum(0), None, None


def _pooled_axes(maps: Tensor) -> list[int]:
    return [1, *range(4, maps.dim())]


def _per_channel(vector: Tensor, maps: Tensor) -> Tensor:
    return vector.view([-1] + [1] * (maps.dim() - 4))
