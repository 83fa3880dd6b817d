"""Which arithmetic a cell uses, and keeping losses out of the low one."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from repro.study.settings import Settings


def native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8  # earlier cards only emulate it
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def resolve_precision(settings: Settings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    return "bf16" if settings.pipeline == "fast" and native_bf16(device) else "fp32"


def full_precision(loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A decorator that has a loss computed in at least fp32, whatever the network runs in.

    >>> low = torch.ones(2, dtype=torch.bfloat16)
    >>> full_precision(torch.dot)(low, low).dtype
    torch.float32
    """

    @functools.wraps(loss, updated=())
    def wrapped(*arguments: Any, **keywords: Any) -> Tensor:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return loss(*_widen(arguments), **{name: _widen(value) for name, value in keywords.items()})

    return wrapped


def _widen(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_widen, value))
    return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value
