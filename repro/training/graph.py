"""The whole training step as one CUDA graph."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Step = Callable[[Sequence[Tensor]], Tensor]
Recorder = Callable[[Callable[[], Tensor]], Callable[[], Tensor]]

WARM_UP_STEPS = 3
AGREEMENT = 0.05  # of the update's length; kernels that add in any order differ by far less


class CaptureError(Exception):
    pass


def record_cuda(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    # Warmed up on a side stream, so that cuDNN has chosen its kernels before the capture.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_STEPS):
            work()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    # The outer context puts the stream back even if the capture ends in an error.
    with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        loss = work()

    def replay() -> Tensor:
        graph.replay()
        return loss

    return replay


def capture(
    step: Step, batches: Sequence[Sequence[Tensor]], state: Sequence[Tensor], record: Recorder
) -> Step:
    """A step that replays a recording. `state` is all that a step changes, and is left as it was found.

    It is recorded on the first of `batches` and checked against an eager step on the last, which also catches
    a value frozen into the recording. A batch of another shape runs eagerly.
    """
    # The check's copies stay on the host, or they would count in the cell's peak of GPU memory.
    before = [tensor.to("cpu", copy=True) for tensor in state]
    static = [tensor.clone() for tensor in batches[0]]

    def replayed(inputs: Sequence[Tensor]) -> Tensor:
        if any(given.shape != kept.shape for given, kept in zip(inputs, static, strict=True)):
            return step(inputs)
        for kept, given in zip(static, inputs, strict=True):
            kept.copy_(given)
        return replay()

    def restore() -> None:
        for tensor, kept in zip(state, before, strict=True):
            tensor.copy_(kept)

    def outcome(run: Step) -> tuple[Tensor, Tensor, Tensor]:
        restore()
        torch.manual_seed(0)
        loss = run(batches[-1]).to("cpu", copy=True)
        changes = [(new.cpu() - old).flatten() for new, old in zip(state, before, strict=True)]
        # Kept apart, or a queue's position would drown the weights.
        update = torch.cat([change for change in changes if change.is_floating_point()])
        counters = torch.cat([loss.new_zeros(1), *(c for c in changes if not c.is_floating_point())])
        return loss, update, counters

    try:
        expected = outcome(step)  # first, so that its memory is free again for the graph's own pool
        replay = record(lambda: step(static))
        names = ("loss", "update", "count")
        for name, eager, graphed in zip(names, expected, outcome(replayed), strict=True):
            if not (graphed - eager).norm() <= AGREEMENT * eager.norm():
                raise CaptureError(f"a replay's {name} differs from an eager step's")
    except RuntimeError as error:
        raise CaptureError(str(error).strip().splitlines()[0]) from error
    finally:
        restore()
    return replayed
