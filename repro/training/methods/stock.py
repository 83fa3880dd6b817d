"""What lightly's stock losses and memory banks need, to be used in a method as they are."""

import copy

import torch
from lightly.loss import TiCoLoss
from lightly.models.modules.memory_bank import MemoryBankModule
from torch import nn

from repro.training.methods import contract
from repro.training.methods.base import Batch, Method
from repro.training.precision import full_precision


def adopt_stock_modules(method: Method) -> None:
    """Make them compute in fp32 whatever the network runs in, and put all their state into checkpoints."""
    if any(isinstance(module, TiCoLoss) for module in method.modules()):
        _declare_covariances(method)
    for module in method.modules():
        if isinstance(module, MemoryBankModule) and module.size[0]:
            for name, buffer in list(module.named_buffers(recurse=False)):
                module.register_buffer(name, buffer, persistent=True)
        if isinstance(module, MemoryBankModule) or _is_stock_loss(module):
            module.forward = full_precision(module.forward)


def _is_stock_loss(module: nn.Module) -> bool:
    return any(kind.__module__.startswith("lightly.loss.") for kind in type(module).__mro__)


def _declare_covariances(method: Method) -> None:
    """TiCoLoss starts its running covariance at zero in its first call, so a copy's call gives the shape."""
    twin, images = copy.deepcopy(method), method.options.batch_size
    streams = contract.views_of(twin, len(method.options.streams(images)))
    labels = torch.zeros(images, dtype=torch.long)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        twin.before_epoch(1)
        twin(*(Batch([torch.zeros(images, 3, v.size, v.size) for v in views], labels) for views in streams))
    for loss, called in zip(method.modules(), twin.modules(), strict=True):
        if isinstance(loss, TiCoLoss) and isinstance(called.C, torch.Tensor):
            del loss.C
            loss.register_buffer("C", torch.zeros_like(called.C))
