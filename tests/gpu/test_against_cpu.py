"""Every method on the GPU against the same method on the CPU."""

import pytest
import torch

from tests.training.support import METHODS, in_float64, trainer_for


def pair(card, method, **on_cpu):
    # MoCo shuffles its groups with the device's own random numbers.
    common = {"precision": "fp32", "batch_size": 16} | ({"norm_groups": 1} if method == "moco" else {})
    trainer = card.trainer(method, **common)
    return trainer, trainer_for(method, backbone=trainer.settings.backbone, **common, **on_cpu)


@pytest.mark.parametrize("method", METHODS)
def test_a_graphs_first_loss_is_the_cpus(card, method, monkeypatch):
    """The tolerance is for pixels that round the other way. TF32 would give NNCLR other neighbours."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    ours, cpu = pair(card, method)
    ours.capture()
    assert ours.train_epoch(1, steps=1) == pytest.approx(cpu.train_epoch(1, steps=1), rel=0.02, abs=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_a_step_on_the_same_views_moves_the_weights_as_on_the_cpu(card, method):
    """In float64, where rounding cannot hide a difference."""
    ours, cpu = pair(card, method, pipeline="reference")
    inputs = [tensor.double() if tensor.is_floating_point() else tensor for tensor in next(cpu.inputs(1))]
    ours.pipeline = cpu.pipeline
    for trainer in (ours, cpu):
        in_float64(trainer)
        trainer.step([tensor.to(trainer.device) for tensor in inputs])
    # Only the reference pipeline runs Barlow Twins' unused predictor.
    mine, theirs = ({k: v.cpu() for k, v in t.state().items() if "predictor" not in k} for t in (ours, cpu))
    torch.testing.assert_close(mine, theirs, rtol=1e-5, atol=1e-6)
