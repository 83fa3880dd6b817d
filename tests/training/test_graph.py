"""The checks around a capture run anywhere, with a stand-in recorder. Real captures are marked `gpu`."""

import pytest
import torch

from repro.training.graph import CaptureError
from tests.training.support import METHODS, same_state, trainer_for


def faithful(work):
    work()
    return work


def frozen(work):
    loss = work()
    return lambda: loss


def refused(work):
    work()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("method", ["moco", "ccssl"])
def test_a_capture_leaves_no_trace_and_a_short_batch_runs_eagerly(method):
    changes = {"drop_last": False} | ({"norm_groups": 1} if method == "moco" else {})
    captured, eager = (trainer_for(method, **changes) for _ in range(2))
    captured.capture(faithful)
    assert captured.step != captured.eager_step
    assert captured.batch_sizes[-1] < 8
    assert captured.train_epoch(1) == eager.train_epoch(1)
    assert same_state(captured, eager)


@pytest.mark.parametrize(("record", "cause"), [(frozen, "differs"), (refused, "not permitted")])
def test_a_bad_capture_is_refused_and_training_goes_on_eagerly(record, cause):
    trainer, eager = (trainer_for("moco") for _ in range(2))
    with pytest.raises(CaptureError, match=cause):
        trainer.capture(record)
    assert trainer.train_epoch(1) == eager.train_epoch(1)
    assert same_state(trainer, eager)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("method", "backbone"),
    [(m, "resnet18") for m in METHODS]
    + [("simclr", b) for b in ("squeezenet", "efficientnet_b0", "mobilenet")],
)
def test_a_real_graph_follows_the_eager_losses(method, backbone):
    captured, eager = (
        trainer_for(method, "cuda", backbone=backbone, lr=1e-4, batch_size=16) for _ in range(2)
    )
    captured.capture()
    for epoch in (1, 2, 3):
        assert captured.train_epoch(epoch) == pytest.approx(eager.train_epoch(epoch), rel=0.05, abs=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_a_step_never_synchronises(method):
    trainer = trainer_for(method, "cuda")
    inputs = next(trainer.inputs(1))
    trainer.step(inputs)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.step(inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
