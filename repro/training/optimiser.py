"""SGD and its schedule."""

import math
from typing import Any

import torch
from torch import nn

from repro.study.settings import Settings


def learning_rate(settings: Settings, epoch: int) -> float:
    """The rate throughout an epoch, counted from 1. It has no state, so a resume cannot restart it."""
    rate = settings.lr * min(1, epoch / max(settings.warmup_epochs, 1))
    if settings.schedule == "cosine":
        return rate * (1 + math.cos(math.pi * (epoch - 1) / max(settings.epochs, 1))) / 2
    return rate * settings.lr_decay ** sum(epoch > milestone for milestone in settings.milestones)


def build_optimiser(network: nn.Module, settings: Settings, device: torch.device) -> torch.optim.SGD:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    decayed = [p for p in trained if settings.decay_bias_and_norm or p.dim() > 1]
    spared = [p for p in trained if not (settings.decay_bias_and_norm or p.dim() > 1)]
    fused = settings.pipeline == "fast"
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": spared, "weight_decay": 0.0}]
    optimiser = torch.optim.SGD(
        groups,
        lr=settings.lr,
        momentum=settings.momentum,
        nesterov=settings.nesterov,
        weight_decay=settings.weight_decay,
        fused=fused or None,
    )
    for group in optimiser.param_groups if fused else ():
        group["lr"] = torch.full((), settings.lr, device=device)  # a CUDA graph would freeze a number
    # Zeros give the same first step as SGD's own start, and make the state a fixed set of tensors.
    for parameter in trained:
        optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser


def set_learning_rate(optimiser: torch.optim.SGD, rate: float) -> None:
    for group in optimiser.param_groups:
        if isinstance(group["lr"], torch.Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate
