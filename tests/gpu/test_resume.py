"""A cell that is resumed from its checkpoint against one that was never stopped."""

import pytest

from repro.training.checkpoint import Checkpoint, History
from tests.training.support import distance_moved, snapshot


@pytest.mark.parametrize("pipeline", ["fast", "reference"])
@pytest.mark.parametrize(("method", "optimiser"), [("moco", "sgd"), ("byol", "lars"), ("ccssl", "adamw")])
def test_a_resumed_cell_takes_the_same_step(card, method, optimiser, pipeline, tmp_path):
    def start():
        trainer = card.trainer(method, optimiser=optimiser, pipeline=pipeline, precision="fp32", lr=1e-3)
        checkpoint = Checkpoint(tmp_path / "checkpoint.pt", trainer.state())
        if checkpoint.path.exists():
            checkpoint.resume()
        if pipeline == "fast":
            trainer.capture()
        return trainer, checkpoint

    unbroken, checkpoint = start()
    checkpoint.hold(History(epochs=[{"epoch": 1, "loss": unbroken.train_epoch(1)}]))
    checkpoint.write()
    before = snapshot(unbroken)
    resumed, _ = start()
    assert distance_moved(resumed, before) == 0

    # A GPU's kernels may add in any order. The stand-in's do not.
    tolerance = 0.01 if card.real else 0
    expected = unbroken.train_epoch(2, steps=1)
    assert resumed.train_epoch(2, steps=1) == pytest.approx(expected, rel=tolerance, abs=tolerance / 10)
    assert distance_moved(resumed, snapshot(unbroken)) <= 5 * tolerance * distance_moved(unbroken, before)
