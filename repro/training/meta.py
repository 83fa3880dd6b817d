"""Running a network on torch's meta device, whose tensors have shapes and no values."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

META = torch.device("meta")

Layout = tuple[torch.Size, tuple[int, ...], torch.dtype]


class RememberedShapes(TorchDispatchMode):
    """Works out each operation's result once for each shape of its arguments.

    torch does that in Python, at milliseconds an operation, and a study has the same layers in many cells.
    """

    layouts: dict[str, list[Layout]] = {}
    in_place: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view or not (args and isinstance(args[0], Tensor) and args[0].is_meta):
            return func(*args, **kwargs)
        key = repr([func, *kwargs, *map(_described, (*args, *kwargs.values()))])
        if key in self.in_place:
            return args[0]
        if key in self.layouts:
            made = [torch.empty_strided(*own[:2], dtype=own[2], device=META) for own in self.layouts[key]]
            return tuple(made) if len(made) > 1 else made[0]

        before, result = _described(args[0]), func(*args, **kwargs)
        results = result if isinstance(result, tuple) else (result,)
        given = [value.untyped_storage() for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        if result is args[0] and _described(result) == before:
            self.in_place.add(key)
        elif all(
            isinstance(own, Tensor) and own.is_meta and own.untyped_storage() not in given for own in results
        ):
            self.layouts[key] = [_described(own) for own in results]
        return result


def _described(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype
    return [_described(own) for own in value] if isinstance(value, list | tuple) else value


class FusedAttention(TorchFunctionMode):
    """Attention that keeps only its inputs, as a GPU's does. The meta device's keeps every pair's weight."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.scaled_dot_product_attention and len(args) >= 3:
            return _KeepInputs.apply(*args[:3])
        return func(*args, **(kwargs or {}))


class _KeepInputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        ctx.save_for_backward(query, key, value)
        return query.new_empty(*query.shape[:-1], value.shape[-1])
