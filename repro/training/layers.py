"""Parts that several methods are built from."""

import copy
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch
from lightly.models.modules.heads import ProjectionHead
from lightly.models.utils import update_momentum
from torch import Tensor, nn
from torch.nn import functional


def mlp(
    *widths: int, norm: bool = False, final_norm: bool = False, hidden_bias: bool = True
) -> nn.Sequential:
    """Linear layers and ReLUs. `norm` adds batch norm to the hidden layers, `final_norm` to the last.

    >>> len(mlp(512, 256, 64, norm=True))
    4
    """
    blocks: list[Any] = [
        (inputs, outputs, nn.BatchNorm1d(outputs) if norm else None, nn.ReLU(), hidden_bias)
        for inputs, outputs in pairwise(widths[:-1])
    ]
    blocks.append((*widths[-2:], nn.BatchNorm1d(widths[-1]) if final_norm else None, None, True))
    # Here and in the methods, a head's `layers` stand for it, since checkpoints name tensors by that path.
    return ProjectionHead(blocks).layers


def each_view(views: Sequence[Tensor], *layers: nn.Module) -> Iterator[Tensor]:
    """What the layers, one after another, make of each view."""
    for view in views:
        for layer in layers:
            view = layer(view)
        yield view


def frozen_copy(*modules: nn.Module) -> nn.Sequential:
    """A copy that no gradient reaches, and that is left out of the parameter count.

    self.target = frozen_copy(self.encoder, self.projector)
    """
    return copy.deepcopy(nn.Sequential(*modules)).requires_grad_(False)


@torch.no_grad()
def update_ema(follower: nn.Module, leaders: list[nn.Module], momentum: float | Tensor) -> None:
    """One step of an exponential moving average (EMA) of parameters. Plugins know it as `follow`.

    follow(self.target, [self.encoder, self.projector], 0.99)  # 0.99 * target + 0.01 * the others
    """
    trained = nn.ModuleList(leaders)
    if not isinstance(momentum, Tensor):
        update_momentum(trained, follower, momentum)
        return
    # lightly's needs a number, and a CUDA graph would freeze one that follows a schedule.
    averages: list[Tensor] = list(follower.parameters())
    torch._foreach_mul_(averages, momentum)
    torch._foreach_add_(averages, torch._foreach_mul(list(trained.parameters()), 1 - momentum))


class GroupedBatchNorm(nn.BatchNorm2d):
    """Batch norm as on several GPUs: image i shares statistics with the others of group i mod `groups`."""

    # lightly's SplitBatchNorm computes the same, but refuses channels-last maps, stores statistics of another
    # shape than checkpoints hold, and replaces its buffers in eval(), which a CUDA graph cannot follow.

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, plain: nn.BatchNorm2d, groups: int):
        super().__init__(plain.num_features, plain.eps, plain.momentum)
        for name, child in plain.named_children():  # timm keeps the activation inside its batch norm
            self.add_module(name, child)
        self.load_state_dict(plain.state_dict())
        self.groups = groups

    def forward(self, images: Tensor) -> Tensor:
        maps = self._by_group(images) if self.training else super().forward(images)
        for child in self.children():
            maps = child(maps)
        return maps

    def _by_group(self, images: Tensor) -> Tensor:
        mean, var, weight, bias = (
            vector.repeat(self.groups)
            for vector in (self.running_mean, self.running_var, self.weight, self.bias)
        )
        side_by_side = images.reshape(-1, self.groups * self.num_features, *images.shape[2:])
        normed = functional.batch_norm(
            side_by_side, mean, var, weight, bias, True, self.momentum or 0, self.eps
        )
        self.running_mean.copy_(mean.view(self.groups, -1).mean(0))
        self.running_var.copy_(var.view(self.groups, -1).mean(0))
        return normed.reshape(images.shape)


def group_batch_norms(network: nn.Module, groups: int) -> None:
    """Replace each of the network's batch norms by a grouped one."""
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.BatchNorm2d):
            network.set_submodule(name, GroupedBatchNorm(module, groups))
