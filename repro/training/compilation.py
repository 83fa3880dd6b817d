"""torch.compile for a step that is being captured: the augmentation, and the method with its loss."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._inductor.runtime.cache_dir_utils import default_cache_dir
from torch.nn.modules.batchnorm import _BatchNorm

from repro.data import cache
from repro.training.joining import Joiner
from repro.training.methods.base import Batch, Method

CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"

Replacements = Mapping[tuple[nn.Module, str], Any]  # for a module and the name of one of its functions


class Compilation:
    """Compiled functions, which stand in for the modules' own only while a CUDA graph is recorded.

    The graph then replays their kernels, so this must live as long as it does. Evaluation, and any step
    after a failure, find the modules as they were.
    """

    def __init__(self, method: Method, augmenters: Iterable[nn.Module]):
        _keep_cache()
        torch.compiler.reset()  # earlier cells' shapes would use up the compiler's limit on recompiling
        # The augmentation's products must be exact, as PIL's are.
        warnings.filterwarnings("ignore", "TensorFloat32 tensor cores for float32 matrix multiplication")
        self.method, self.compiled_forward = method, torch.compile(method.forward, dynamic=False)
        self.replacements = {
            **joined_views(method),
            **{(own, "forward"): torch.compile(own.forward, dynamic=False) for own in augmenters},
            (method, "forward"): self.forward,
        }
        self.checked_sizes: set[int] = set()

    @contextmanager
    def in_use(self, may_compile: bool = True) -> Iterator[None]:
        with (
            torch.compiler.set_stance("default" if may_compile else "fail_on_recompile"),
            replaced(self.replacements),
        ):
            yield

    def forward(self, *batches: Batch) -> Tensor:
        size = len(batches[0].views[0])
        with nullcontext() if size in self.checked_sizes else _saved_state_unchanged(self.method):
            self.checked_sizes.add(size)
            return self.compiled_forward(*batches)


@contextmanager
def _saved_state_unchanged(method: Method) -> Iterator[None]:
    """Refuse a forward pass that both changes a weight or buffer and saves it for the backward pass.

    The compiler drops a `clone()` that was to keep the earlier value, as of a memory bank. The loss is then
    right, the gradients are wrong, and torch raises no error.
    """
    # Batch norm saves its running statistics, but does not read them again.
    norms = [module for module in method.modules() if isinstance(module, _BatchNorm)]
    unread = {buffer for norm in norms for buffer in norm.buffers(recurse=False)}
    state = [pair for pair in (*method.named_parameters(), *method.named_buffers()) if pair[1] not in unread]
    before = {name: (tensor._version, tensor.detach().to("cpu", copy=True)) for name, tensor in state}
    saved = set()

    def note(tensor: Tensor) -> Tensor:
        saved.add(tensor.untyped_storage().data_ptr())
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        yield
    for name, tensor in state:
        version, values = before[name]
        is_saved = tensor.untyped_storage().data_ptr() in saved
        if is_saved and not (tensor._version == version and torch.equal(tensor.cpu(), values)):
            raise RuntimeError(f"its backward pass would read '{name}' after the forward pass has changed it")


def joined_views(method: Method) -> Replacements:
    """What makes the method's `each_view` take its views in one pass."""
    if getattr(method.each_view, "__func__", None) is not Method.each_view:  # a plugin has its own
        return {}
    joiner = Joiner(method)
    norms = {(norm, "forward"): partial(joiner.batch_norm, norm) for norm in joiner.batch_norms}
    return {(method, "each_view"): joiner.each_view, **norms}


@contextmanager
def replaced(replacements: Replacements) -> Iterator[None]:
    own = {(module, name): vars(module)[name] for module, name in replacements if name in vars(module)}
    for (module, name), function in replacements.items():
        vars(module)[name] = function
    try:
        yield
    finally:
        for module, name in replacements:
            del vars(module)[name]
        for (module, name), function in own.items():
            vars(module)[name] = function


def _keep_cache() -> None:
    """Move the compiler's cache out of the temporary folder, unless the user has chosen a place."""
    # torch puts its default into the variable as it is imported.
    if os.environ.get(CACHE_VARIABLE) in (None, default_cache_dir()):
        os.environ[CACHE_VARIABLE] = str(cache.root() / "compiled")
