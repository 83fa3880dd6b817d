"""The optimisers and their schedule.

Each optimiser's state is made before the first step. It is then a fixed set of tensors, which a checkpoint
can fill in place and a CUDA graph can hold.
"""

import math
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from repro.study.settings import Settings

# What a checkpoint calls each kind of state, where that is not torch's own name.
STORED_NAMES = {"momentum_buffer": "momentum"}
LARS_EPSILON = 1e-8


def learning_rate(settings: Settings, epoch: int) -> float:
    """The rate throughout an epoch, counted from 1. It has no state, so a resume cannot restart it."""
    rate = settings.lr * min(1, epoch / max(settings.warmup_epochs, 1))
    if settings.schedule == "cosine":
        return rate * (1 + math.cos(math.pi * (epoch - 1) / max(settings.epochs, 1))) / 2
    return rate * settings.lr_decay ** sum(epoch > milestone for milestone in settings.milestones)


class LARS(Optimizer):
    """SGD that scales each tensor's step by the ratio of its norm to its gradient's (You et al., 2017).

    It takes lightly's steps, but lightly's tests each norm on the host, which a CUDA graph cannot capture.
    A group whose `trust` is None is not scaled.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            decay, momentum = group["weight_decay"], group["momentum"]
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                update = parameter.grad.add(parameter, alpha=decay)
                if group["trust"] is not None:
                    size, slope = parameter.norm(), parameter.grad.norm()
                    ratio = group["trust"] * size / (slope + decay * size + LARS_EPSILON)
                    # Zero weights take a plain step, or they would never move.
                    update *= torch.where(size > 0, ratio * (slope > 0), 1)
                velocity = self.state[parameter]["momentum_buffer"].mul_(momentum).add_(update)
                direction = update.add_(velocity, alpha=momentum) if group["nesterov"] else velocity
                parameter.sub_(direction * group["lr"])


def build_optimiser(network: nn.Module, settings: Settings, device: torch.device) -> Optimizer:
    """The optimiser that the settings name, with its state at zero."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    decayed = [p for p in trained if settings.decay_bias_and_norm or p.dim() > 1]
    spared = [p for p in trained if not (settings.decay_bias_and_norm or p.dim() > 1)]
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": spared, "weight_decay": 0.0}]
    fast = settings.pipeline == "fast"
    common: dict[str, Any] = {"lr": settings.lr, "weight_decay": settings.weight_decay}
    momentum: dict[str, Any] = {"momentum": settings.momentum, "nesterov": settings.nesterov}

    optimiser: Optimizer
    if settings.optimiser == "adamw":
        capturable = fast and device.type == "cuda"
        if capturable:  # the steps before a capture are eager, and the fused kernel is the same in both
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
        optimiser = torch.optim.AdamW(
            groups, **common, betas=settings.adam_betas, fused=fast or None, capturable=capturable
        )
    elif settings.optimiser == "lars":
        groups[1]["trust"] = None
        optimiser = LARS(groups, common | momentum | {"trust": settings.lars_trust})
    else:
        optimiser = torch.optim.SGD(groups, **common, **momentum, fused=fast or None)

    for parameter in trained:
        if settings.optimiser == "adamw":
            optimiser.state[parameter] = {
                "step": torch.zeros((), device=device if fast else "cpu"),  # where torch would keep it
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        else:  # zeros give the same first step as SGD's own start
            optimiser.state[parameter] = {"momentum_buffer": torch.zeros_like(parameter)}
    for group in optimiser.param_groups if fast else ():
        group["lr"] = torch.full((), settings.lr, device=device)  # a CUDA graph would freeze a number
    return optimiser


def optimiser_state(optimiser: Optimizer, network: nn.Module) -> dict[str, Tensor]:
    """The optimiser's tensors, under the names that a checkpoint gives them."""
    return {
        f"{STORED_NAMES.get(kind, kind)}.{name}": tensor
        for name, parameter in network.named_parameters()
        for kind, tensor in optimiser.state.get(parameter, {}).items()
    }


def set_learning_rate(optimiser: Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate
