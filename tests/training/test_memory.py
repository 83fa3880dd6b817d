from contextlib import nullcontext

import pytest
import torch
from torch import nn

from repro.study.methods import METHODS
from repro.study.registry import Registry
from repro.training import memory, meta
from repro.training.memory import TensorBytes, needed_bytes, step_bytes
from repro.training.sizes import DataSizes
from tests.training import support
from tests.training.support import noise, registry, same_state, trainer_for

GIB = 2**30
CIFAR10 = DataSizes(50_000, 10)


def test_a_storage_counts_once_and_only_while_it_lives():
    weights = torch.ones(100)
    with TensorBytes([weights, weights[:10]]) as tensors:
        for _ in range(3):
            torch.ones(1000)[:500].add_(1)
        kept = weights.max(0)
    assert (tensors.peak, tensors.alive) == (4400, 400 + kept.values.nbytes + kept.indices.nbytes)


@pytest.mark.parametrize("method", support.METHODS)
def test_the_need_is_never_above_a_real_steps(method):
    trainer = trainer_for(method, precision="fp32", batch_size=16)
    checkpoint = sum(tensor.nbytes for tensor in trainer.state().values())
    needed = needed_bytes(trainer.settings, registry(), DataSizes.of(noise()), native_bf16=False)
    assert 2 * checkpoint < needed <= step_bytes(trainer) + checkpoint


def test_the_need_follows_the_batch_and_the_precision():
    def needed(native_bf16=False, **changes):
        settings = METHODS["simclr"](backbone="resnet18_lightly", **changes)
        return needed_bytes(settings, Registry(), CIFAR10, native_bf16) / GIB

    assert 4.5 < (full := needed()) < 5  # the activations alone are 4.5 GiB
    assert 0.5 < needed(batch_size=256) / full < 0.55
    assert 0.5 < needed(native_bf16=True) / full < 0.55
    assert needed(epochs=0) < 0.25


def test_attention_keeps_no_weight_for_each_pair_as_on_a_gpu():
    tokens = torch.empty(1, 1, 1000, 8, device="meta", requires_grad=True)
    with TensorBytes() as tensors, meta.FusedAttention():
        nn.functional.scaled_dot_product_attention(tokens, tokens, tokens, dropout_p=0.0)
    assert tensors.peak == tokens.nbytes


def test_a_steps_peak_is_the_trainings_own_and_measuring_it_leaves_no_trace():
    measured, untouched = (trainer_for("moco") for _ in range(2))
    peak = step_bytes(measured)
    assert same_state(measured, untouched)
    assert peak == step_bytes(trainer_for("moco", dataset=noise(sizes=(900, 12))))
    assert step_bytes(trainer_for("moco", epochs=0)) < peak < step_bytes(trainer_for("moco", batch_size=32))


def test_remembered_shapes_change_no_figure(monkeypatch):
    settings = METHODS["moco"](method="moco", backbone="resnet18", norm_groups=2)
    remembered = [needed_bytes(settings, Registry(), CIFAR10, native_bf16=False) for _ in range(2)]
    monkeypatch.setattr(memory, "RememberedShapes", nullcontext)
    assert remembered == [needed_bytes(settings, Registry(), CIFAR10, native_bf16=False)] * 2
