"""torch.compile for the costly parts of a step: the encoders and the augmentation."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import nn


def compile_modules(modules: Iterable[nn.Module]) -> None:
    """Have each module compiled when it is first called. Its weights and their names stay as they are."""
    torch.compiler.reset()  # earlier cells' shapes would use up the compiler's limit on recompiling
    # The augmentation's products must be exact, as PIL's are.
    warnings.filterwarnings("ignore", "TensorFloat32 tensor cores for float32 matrix multiplication")
    for module in modules:
        module.compile(dynamic=False)


def uncompiled(compiled: bool) -> AbstractContextManager[object]:
    """Run the original modules, for work that is over sooner than it could be compiled."""
    return torch.compiler.set_stance("force_eager") if compiled else nullcontext()
