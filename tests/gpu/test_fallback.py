"""A step that cannot be captured trains eagerly, and leaves the process able to capture the next."""

import gc
import itertools

import pytest
import torch

from repro.training.graph import CaptureError
from tests.training.support import same_state


def waits(method, batches, loss):
    loss.item()


def waits_only_in_a_capture(method, batches, loss):
    """This gets past the check before a capture, and so breaks the capture itself."""
    if torch.cuda.is_current_stream_capturing():
        loss.item()


def runs_out_of_memory(method, batches, loss):
    if torch.cuda.is_current_stream_capturing():
        raise torch.OutOfMemoryError("CUDA out of memory.")


def keeps_a_count_in_python():
    steps = itertools.count(1)
    return lambda method, batches, loss: loss * next(steps)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (waits, "synchronizing"),
        (waits_only_in_a_capture, "captur"),
        (runs_out_of_memory, "out of memory"),
        (keeps_a_count_in_python(), "differs"),
    ],
    ids=["waits", "breaks_the_capture", "out_of_memory", "frozen_value"],
)
def test_training_goes_on_eagerly(card, fault, cause):
    # MoCo's shuffle draws from the device's generator, which a broken capture once left unusable.
    trainer, eager = (card.trainer("moco", lr=1e-4) for _ in range(2))
    hook = trainer.method.register_forward_hook(fault)
    with pytest.raises(CaptureError, match=cause):
        trainer.capture()
    hook.remove()
    assert not trainer.graphed
    assert same_state(trainer, eager)
    assert trainer.train_epoch(1) == pytest.approx(eager.train_epoch(1), rel=0.05 if card.real else 0)

    if card.real:
        gc.collect()
        torch.cuda.empty_cache()
        assert {tuple(segment["segment_pool_id"]) for segment in torch.cuda.memory_snapshot()} == {(0, 0)}
    eager.capture()
    assert eager.graphed


def test_a_count_in_an_attribute_is_never_frozen_however_little_it_weighs(card):
    def count(method, batches, loss):
        method.steps += 1
        return loss * (1 + 1e-6 * method.steps)

    trainer = card.trainer("supervised")
    trainer.method.steps = 0
    trainer.method.register_forward_hook(count)
    with pytest.raises(CaptureError, match="Python attribute"):
        trainer.capture()
    assert trainer.method.steps == 0
