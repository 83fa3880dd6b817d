"""The forms of a GPU's step, and which a cell tries. Imports no torch, so that the runner can read it."""

from typing import Literal

from repro.study.settings import Settings

# From the fastest to the slowest: a CUDA graph of the compiled step, one of the ordinary step, and no graph.
StepForm = Literal["compiled", "graph", "eager"]

# Compiling takes a minute or so, and saves a few milliseconds a step.
LONG_CELL_STEPS = 15_000


class CudaUnusableError(Exception):
    """This process can no longer use the GPU. A new one may go on, with `fallback` as its fastest form."""

    def __init__(self, message: str, fallback: StepForm):
        super().__init__(message)
        self.fallback = fallback


def should_compile(settings: Settings, steps_per_epoch: int, exclusive: bool, so_far: bool | None) -> bool:
    """Whether a cell on a GPU compiles its step. `so_far` is what a resumed cell did, and otherwise None."""
    if settings.torch_compile is not None:
        return settings.torch_compile
    # A cell with a target may stop early, and the compiler's joules would count towards that target.
    if exclusive or settings.stop_at:
        return False
    return settings.epochs * steps_per_epoch >= LONG_CELL_STEPS if so_far is None else so_far
