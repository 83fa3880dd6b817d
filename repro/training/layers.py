"""Parts that several methods are built from."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def mlp(
    *widths: int, norm: bool = False, final_norm: bool = False, hidden_bias: bool = True
) -> nn.Sequential:
    """Linear layers and ReLUs. `norm` adds batch norm to the hidden layers, `final_norm` to the last."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers.append(nn.Linear(inputs, outputs, bias=hidden_bias))
        layers += [nn.BatchNorm1d(outputs), nn.ReLU()] if norm else [nn.ReLU()]
    layers.append(nn.Linear(widths[-2], widths[-1]))
    return nn.Sequential(*layers, *([nn.BatchNorm1d(widths[-1])] if final_norm else []))


def frozen_copy(*modules: nn.Module) -> nn.Sequential:
    """A copy that no gradient reaches, and that is left out of the parameter count."""
    return copy.deepcopy(nn.Sequential(*modules)).requires_grad_(False)


@torch.no_grad()
def follow(follower: nn.Module, leaders: list[nn.Module], momentum: float | Tensor) -> None:
    """follower = momentum * follower + (1 - momentum) * leader, for parameters only."""
    slow: list[Tensor] = list(follower.parameters())
    fast: list[Tensor] = [parameter for leader in leaders for parameter in leader.parameters()]
    if isinstance(momentum, Tensor):
        torch._foreach_mul_(slow, momentum)
        torch._foreach_add_(slow, torch._foreach_mul(fast, 1 - momentum))
    else:
        torch._foreach_lerp_(slow, fast, 1 - momentum)


class GroupedBatchNorm(nn.BatchNorm2d):
    """Batch norm as on several GPUs: image i shares statistics with the others of group i mod `groups`."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, plain: nn.BatchNorm2d, groups: int):
        super().__init__(plain.num_features, plain.eps, plain.momentum)
        self.load_state_dict(plain.state_dict())
        self.groups = groups

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return super().forward(images)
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
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.BatchNorm2d):
            network.set_submodule(name, GroupedBatchNorm(module, groups))
