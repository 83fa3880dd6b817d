"""What a cell really takes of the card's memory, and how the loader's batches reach it."""

import gc
from collections import namedtuple

import pytest
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from repro.training.checkpoint import Checkpoint
from repro.training.memory import needed_bytes, step_bytes
from repro.training.pipelines import reference
from repro.training.sizes import DataSizes
from tests.training.support import noise, registry, trainer_for


def start_counting():
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


@pytest.mark.parametrize(("pipeline", "precision"), [("reference", "fp32"), ("fast", "bf16")])
def test_the_memory_worked_out_beforehand_is_a_lower_bound(card, pipeline, precision, tmp_path):
    size = 128 if card.real else 32
    dataset = noise(sizes=(size, 12))
    changes = {"batch_size": size, "pipeline": pipeline, "precision": precision}
    trainer = card.trainer("simclr", backbone="resnet18_cifar", dataset=dataset, **changes)
    checkpoint = Checkpoint(tmp_path / "checkpoint.pt", trainer.state())
    needed = needed_bytes(trainer.settings, registry(), DataSizes.of(dataset), native_bf16=True)
    if card.real:
        start_counting()
    assert 0 < needed <= step_bytes(trainer) + checkpoint.held_bytes
    if card.real:
        assert needed <= torch.cuda.max_memory_allocated()


@pytest.mark.gpu
def test_a_short_last_batch_needs_no_second_copy_of_the_activations():
    def reserved(drop_last):
        start_counting()
        changes = {"dataset": noise(sizes=(256 + 200, 12)), "batch_size": 256, "drop_last": drop_last}
        trainer = trainer_for("simclr", "cuda", backbone="resnet18_cifar", **changes)
        trainer.capture()
        start_counting()
        trainer.train_epoch(1)
        return torch.cuda.max_memory_reserved()

    assert reserved(drop_last=False) < 1.3 * reserved(drop_last=True)  # a second copy would make it 1.8


@pytest.mark.parametrize("free_bytes", [0, 2**40], ids=["pipe", "shared_memory"])
def test_batches_are_pinned_however_they_travel(card, free_bytes, monkeypatch):
    monkeypatch.setattr(reference.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(free_bytes))
    pinned, pin = [], torch.Tensor.pin_memory if card.real else torch.Tensor.clone
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda view, *_: pinned.append(1) or pin(view))
    plain, trainer = (
        card.trainer("simclr", pipeline="reference", workers=1, pin_memory=asked) for asked in (False, True)
    )
    assert trainer.pipeline.pin_memory == card.real
    expected = list(plain.inputs(1))
    if not card.real:  # a loader pins nothing without a GPU, so its pinning function is applied here
        loader = reference.DataLoader
        monkeypatch.setattr(reference, "DataLoader", lambda *args, **kw: map(pin_memory, loader(*args, **kw)))
    torch.testing.assert_close(list(trainer.inputs(1)), expected, rtol=0, atol=0)
    assert len(pinned) == 2 * len(expected)
