"""The whole training step as a CUDA graph, one for each shape of batch."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

Inputs = Sequence[Tensor]
Step = Callable[[Inputs], Tensor]
Work = Callable[[], Tensor]

WARM_UP_STEPS = 2
AGREEMENT = 0.05  # of the update's length; kernels that add in any order differ by far less


class CaptureError(Exception):
    """The step cannot be replayed, so training goes on eagerly."""


def capture(
    step: Step, recorded: Sequence[Inputs], checked: Sequence[Inputs], state: Sequence[Tensor]
) -> Step:
    """A step that replays a recording. `state` is all that a step changes, and the caller must restore it.

    `recorded` holds a batch of each shape, the largest first. Each recording is then compared with an eager
    step on the other batch of that shape in `checked`, which also catches a value frozen into it.
    """
    gc.collect()  # a dead graph that the collector freed in the middle of a capture would break it
    # The check's copies stay on the host, or they would count in the cell's peak of GPU memory.
    before = [tensor.to("cpu", copy=True) for tensor in state]

    def outcome(run: Step, inputs: Inputs) -> dict[str, Tensor]:
        for tensor, kept in zip(state, before, strict=True):
            tensor.copy_(kept)
        torch.manual_seed(0)
        loss = run(inputs).to("cpu", copy=True)
        # Counters are kept apart, or a queue's position would drown the weights.
        changes = {"update": [torch.zeros(1)], "count": [torch.zeros(1)]}
        for new, old in zip(state, before, strict=True):
            kind = "update" if new.is_floating_point() and new.dim() else "count"
            changes[kind].append((new.cpu().float() - old.float()).flatten())
        return {"loss": loss} | {kind: torch.cat(parts) for kind, parts in changes.items()}

    def record_and_check(expected: Sequence[dict[str, Tensor]]) -> Step:
        replayed = _record(step, recorded)
        for inputs, eager in zip(checked, expected, strict=True):
            for name, graphed in outcome(replayed, inputs).items():
                if not (graphed - eager[name]).norm() <= AGREEMENT * eager[name].norm():
                    raise CaptureError(f"a replay's {name} differs from an eager step's")
        return replayed

    # Every eager step comes first, so that its memory is free again for the graphs' own pool.
    expected = [outcome(step, inputs) for inputs in checked]
    try:
        return record_and_check(expected)
    except (RuntimeError, CaptureError) as error:
        reason = first_cause(error)
    # Raised out here with no cause, since the first error's frames would keep the graphs' memory.
    gc.collect()
    raise CaptureError(reason)


def is_usable(device: torch.device) -> bool:
    """Whether the device still works. In torch 2.11, an aborted capture can spoil its generator."""
    try:
        torch.cuda.empty_cache()
        torch.rand(1, device=device).item()
    except RuntimeError:
        return False
    return True


def _record(step: Step, batches: Sequence[Inputs]) -> Step:
    """Record a graph of the step on a copy of each batch. The graphs share one pool of memory.

    Sharing is safe because all that a step leaves in the pool is its loss, which is read before the next.
    """
    statics = [[tensor.clone() for tensor in inputs] for inputs in batches]
    works = [partial(step, static) for static in statics]
    stream = torch.cuda.Stream()
    _warm_up(works, stream)
    pool = torch.cuda.graph_pool_handle()
    recordings = {}
    for static, work in zip(statics, works, strict=True):
        graph = torch.cuda.CUDAGraph()
        # The outer context puts the stream back even if the capture ends in an error.
        with (
            torch.cuda.stream(stream),
            torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"),
        ):
            recordings[_shapes(static)] = static, graph, work()

    def replayed(inputs: Inputs) -> Tensor:
        static, graph, loss = recordings[_shapes(inputs)]
        for kept, given in zip(static, inputs, strict=True):
            kept.copy_(given)
        graph.replay()
        return loss

    return replayed


def _warm_up(works: Sequence[Work], stream: torch.cuda.Stream) -> None:
    """Run the steps on the stream of the capture, so that cuDNN and cuBLAS have set themselves up there.

    A step that waits for the device is refused here. Inside a capture it would be an error of the driver's,
    which is the one kind that torch may not clean up after.
    """
    stream.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(stream):
            for work in works:
                for _ in range(WARM_UP_STEPS):
                    work()
                with _waiting_is_an_error():
                    work()
    finally:
        torch.cuda.current_stream().wait_stream(stream)  # or restoring the state could overtake these steps


@contextmanager
def _waiting_is_an_error() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def _shapes(inputs: Inputs) -> tuple[torch.Size, ...]:
    return tuple(tensor.shape for tensor in inputs)


def first_cause(error: BaseException) -> str:
    """The first line of the earliest error. Ending a broken capture raises another, which says nothing."""
    while isinstance(error.__context__, RuntimeError):
        error = error.__context__
    error = getattr(error, "inner_exception", error)  # the compiler's wrapper only names its backend
    return str(error).strip().partition("\n")[0] or type(error).__name__
