"""The trainer's calls into a method, with checks that name a plugin's mistake."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor, nn

from repro.english import count
from repro.errors import InputError
from repro.training.augment.recipe import View
from repro.training.backbones import described
from repro.training.methods.base import Batch, Method


def views_of(method: Method, streams: int) -> list[list[View]]:
    """The views of each stream, once the method's members are seen to fit together."""
    name = type(method).__name__
    if type(method).forward is nn.Module.forward:
        raise InputError(f"{name} has no forward(self, batch), which must return the loss.")
    try:
        inspect.signature(method.forward).bind(*range(streams))
    except TypeError:
        raise InputError(
            f"{name}.forward() must take {count(streams, 'argument')} after self: a Batch for each stream."
        ) from None
    if not isinstance(evaluated := method.evaluated(), nn.Module):
        raise InputError(f"{name}.evaluated() must return a module, but it returned {described(evaluated)}.")

    views = method.views()
    if not isinstance(views, Sequence) or not all(isinstance(own, Sequence) and own for own in views):
        raise InputError(f"{name}.views() must return a list of views for each stream: [[view, view]].")
    if len(views) != streams:
        raise InputError(
            f"{name}.views() returned {count(len(views), 'list')} of views for {count(streams, 'stream')}. "
            "The views of one image go in one list: [[view, view]]."
        )
    for view in (view for own in views for view in own):
        if not isinstance(view, View):
            raise InputError(
                f"{name}.views() holds {described(view)}. Make each view with view_of() or augmented_view()."
            )
    return views


def loss_of(method: Method, batches: Sequence[Batch]) -> Tensor:
    """The loss of one step, with no axes."""
    name = type(method).__name__
    try:
        loss = method(*batches)
    except (TypeError, AttributeError) as error:
        if "NoneType" in str(error) and all(batch.labels is None for batch in batches):
            raise InputError(
                f"{name}.forward() raised {type(error).__name__}: {error}. If it reads batch.labels, "
                "that is None until its Options set `uses_labels = True`."
            ) from error
        raise
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise InputError(
            f"{name}.forward() must return the loss as a tensor that holds one number, "
            f"but it returned {described(loss)}."
        )
    if not loss.requires_grad:
        raise InputError(f"{name}.forward() returned a loss that depends on no trained weight.")
    return loss.reshape(())  # lightly's SwaVLoss has the shape [1]


@contextmanager
def buffers_in_place(method: Method) -> Iterator[None]:
    """Turn each assignment to a buffer into a change in place, as checkpoints and CUDA graphs need.

    lightly's DINOLoss assigns its centre, for one. The copy waits for the end of the step, because the
    backward pass may need the earlier value.
    """
    held = [
        (module, name, buffer, buffer.data)
        for module in method.modules()
        for name, buffer in module._buffers.items()
        if buffer is not None
    ]
    try:
        yield
        for module, name, buffer, memory in held:
            assigned = getattr(module, name)
            if assigned is not buffer or assigned.data_ptr() != memory.data_ptr():
                _copy_assigned(module, name, memory)
    finally:  # a step that failed may be followed by one of another form
        for module, name, buffer, memory in held:
            buffer.data = memory
            module._buffers[name] = buffer
        _detach_results(method)


def _copy_assigned(module: nn.Module, name: str, memory: Tensor) -> None:
    assigned = getattr(module, name)
    if assigned is None or assigned.numel() != memory.numel():
        raise InputError(
            f"The buffer '{name}' of {type(module).__name__} was {described(memory)} and became "
            f"{described(assigned)}. A buffer must keep its shape, so that a checkpoint can restore it."
        )
    memory.copy_(assigned.detach().reshape_as(memory))


def _detach_results(method: Method) -> None:
    """A result that a module keeps, as weight_norm does, would keep this step's autograd nodes alive.

    They remember their CUDA stream, and a later capture on another stream would fail.
    """
    for attributes in map(vars, method.modules()):
        kept = {
            name: value for name, value in attributes.items() if isinstance(value, Tensor) and value.grad_fn
        }
        attributes.update({name: value.detach() for name, value in kept.items()})


def plain_values(method: Method) -> list[object]:
    """The method's Python numbers and switches, which a CUDA graph freezes when it is captured."""
    attributes = [
        (name, value)
        for module in method.modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float | str)
    ]
    return [*attributes, *(parameter.requires_grad for parameter in method.parameters())]
