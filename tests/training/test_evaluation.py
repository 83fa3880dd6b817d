import pytest

from repro.training.evaluation import Evaluation
from tests.training.support import noise, trainer_for


def test_rounding_in_bf16_does_not_lower_the_vci_of_collapsed_features():
    # At 8 pixels the backbone gives 32 numbers, which its adapter spreads over 512 features.
    dataset = noise(side=8, sizes=(36, 400))
    trainers = (trainer_for("simclr", dataset=dataset, image_size=8, precision=p) for p in ("fp32", "bf16"))
    exact, rounded = (Evaluation(trainer).representation()[0]["vci"] for trainer in trainers)
    assert exact == pytest.approx(1 - 32 / 400, abs=0.03)  # 32 directions of noise, fitted to 400 images
    assert rounded == pytest.approx(exact)
