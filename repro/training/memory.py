"""The memory that training takes, counted from its tensors: beforehand with no data, and in a real step."""

import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from repro.errors import InputError
from repro.study.registry import Registry
from repro.study.settings import Settings
from repro.training.catalog import build_method
from repro.training.meta import META, FusedAttention, RememberedShapes
from repro.training.methods.base import Batch, Method
from repro.training.optimiser import build_optimiser, optimiser_state
from repro.training.sizes import DataSizes, Sizes, expected_sizes
from repro.training.trainer import Trainer, rewrite_encoders
from repro.training.views import view_of


class TensorBytes(TorchDispatchMode):
    """Follows how many bytes of tensors are alive: those given, and all that are made inside it.

    >>> with TensorBytes() as tensors:
    ...     total = torch.ones(1000).sum()
    >>> tensors.peak, tensors.alive
    (4004, 4)
    """

    def __init__(self, existing: Iterable[Tensor] = ()):
        super().__init__()
        self.storages: dict[int, weakref.ref[torch.UntypedStorage]] = {}
        self.alive = self.peak = 0
        for tensor in existing:
            self.add(tensor)

    def add(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        key, size = id(storage), storage.nbytes()
        if key in self.storages:  # a view, or changed in place
            return

        def freed(_: object) -> None:
            del self.storages[key]
            self.alive -= size

        self.storages[key] = weakref.ref(storage, freed)
        self.alive += size
        self.peak = max(self.peak, self.alive)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for value in result if isinstance(result, tuple | list) else [result]:
            if isinstance(value, Tensor):
                self.add(value)
        return result


def needed_bytes(settings: Settings, registry: Registry, data: DataSizes, native_bf16: bool) -> int | None:
    """The least GPU memory that a cell needs, from a forward pass on the meta device, which holds no values.

    It counts the weights, the optimiser's state, the checkpoint's copy of both, one step's views and what is
    kept for the backward pass. CUDA's own memory, cuDNN's workspaces and the gradients come on top. It is
    None for a network that cannot be built without values.
    """
    sizes = expected_sizes(settings, data)
    try:
        with META, RememberedShapes():
            method = build_method(settings, data.classes, registry, load_weights=False).to(META)
    except (RuntimeError, InputError):
        return None
    optimiser = build_optimiser(method, settings.model_copy(update={"pipeline": "reference"}), META)
    state = method.state_dict() | optimiser_state(optimiser, method)
    held = 2 * TensorBytes(state.values()).peak

    fast = settings.pipeline == "fast"
    if fast:
        rewrite_encoders(method, META)
    # The meta device has no autocast. All in bf16 is a little less than autocast keeps.
    low = settings.precision == "bf16" or (settings.precision == "auto" and fast and native_bf16)
    dtype = torch.bfloat16 if low else torch.float32
    method.to(dtype)
    with RememberedShapes(), TensorBytes(method.state_dict().values()) as tensors, FusedAttention():
        weights = tensors.alive
        # A loss that reads values stops the pass, and what it had kept by then still counts.
        with suppress(RuntimeError):
            if settings.epochs and sizes.batches:
                method(*_empty_batches(method, sizes, dtype))
    return held + tensors.peak - weights


def _empty_batches(method: Method, sizes: Sizes, dtype: torch.dtype) -> list[Batch]:
    batches = []
    for index, (stream, views) in enumerate(zip(sizes.streams, method.views(), strict=True)):
        count = stream.batch_size if index else sizes.batches[0]
        images = [torch.empty(count, 3, view.size, view.size, dtype=dtype, device=META) for view in views]
        labels = torch.empty(count, dtype=torch.long, device=META) if stream.labelled else None
        batches.append(Batch(images, labels))
    return batches


def step_bytes(trainer: Trainer) -> int:
    """The most bytes of tensors alive during a real step, which is then undone.

    That is the weights, the optimiser's state, a batch, the activations and the gradients. A cell of no
    epochs only computes features, so its figure is of the weights and one batch of those. The step is eager,
    so the trainer loses any CUDA graph. Call this outside a metered window.
    """
    trainer.release_graph()
    if not trainer.settings.epochs:
        network = trainer.method.evaluated()
        rows = trainer.selection.pool[: trainer.sizes.evaluation_batch]
        with TensorBytes(network.state_dict().values()) as tensors:
            list(trainer.features(network, "train", rows, [view_of(trainer.settings)]))
        return tensors.peak

    (inputs,) = trainer.inputs(1, trainer.batch_sizes[:1])
    trainer.method.train()
    existing = [*trainer.state().values(), *inputs]
    with trainer.undone(), TensorBytes(existing) as tensors:
        trainer.eager_step(inputs)
    return tensors.peak
