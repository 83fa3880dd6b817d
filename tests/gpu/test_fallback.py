"""A step that cannot be captured trains eagerly, in a new process if CUDA no longer works in this one."""

import gc
import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from repro.training.graph import CaptureError
from repro.training.steps import CudaUnusableError
from tests.gpu import stand_in
from tests.gpu.conftest import Card
from tests.training.support import same_state, trainer_for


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
        (runs_out_of_memory, "out of memory"),
        (keeps_a_count_in_python(), "differs"),
    ],
    ids=["waits", "out_of_memory", "frozen_value"],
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


def after_an_aborted_capture(device):
    """The form that a new worker is to take, or None if this process can still train and capture."""
    trainer = trainer_for("moco", device, lr=1e-4)
    hook = trainer.method.register_forward_hook(waits_only_in_a_capture)
    with pytest.raises((CaptureError, CudaUnusableError), match="captur") as raised:
        trainer.capture()
    if raised.type is CudaUnusableError:
        return raised.value.fallback
    hook.remove()
    trainer.train_epoch(1)
    trainer.capture()
    return None


def test_an_aborted_capture_leaves_cuda_usable_or_says_that_it_is_not(card):
    if not card.real:
        assert after_an_aborted_capture("cpu") is None
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        fallback = process.submit(after_an_aborted_capture, "cuda").result()
    assert fallback is None or (fallback == "eager" and torch.__version__ < "2.14")


@pytest.mark.parametrize(("compiled", "fallback"), [(False, "eager"), (True, "graph")])
def test_a_generator_that_stays_in_its_capture_calls_for_a_new_worker(compiled, fallback, monkeypatch):
    """This is what torch 2.11 does after the driver has aborted a capture."""
    graphs, rand = stand_in.install(monkeypatch), torch.rand

    def draw(*arguments, **keywords):
        if any(graph.broken for graph in graphs):
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
        return rand(*arguments, **keywords)

    monkeypatch.setattr(torch, "rand", draw)
    trainer = Card("cpu").trainer("moco")
    trainer.method.register_forward_hook(waits_only_in_a_capture)
    with pytest.raises(CudaUnusableError, match="not permitted when stream is capturing") as raised:
        trainer.capture(compiled=compiled)
    assert raised.value.fallback == fallback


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
