import pytest
import torch

from repro.evaluation.final import FinalScorer
from repro.store.attempts import Attempt
from tests.training.support import METHODS, noise, same_state, trainer_for


def described(trainer):
    attempt = Attempt(None, "cell", "{}", "d", "1", "")
    embeddings = FinalScorer(trainer).describe(attempt)
    return vars(attempt), embeddings


def test_rounding_in_bf16_does_not_lower_the_vci_of_collapsed_features():
    # At 8 pixels the backbone gives 32 numbers, which its adapter spreads over 512 features.
    dataset = noise(side=8, sizes=(36, 400))
    trainers = (trainer_for("simclr", dataset=dataset, image_size=8, precision=p) for p in ("fp32", "bf16"))
    exact, rounded = (described(trainer)[0]["vci"] for trainer in trainers)
    assert exact == pytest.approx(1 - 32 / 400, abs=0.03)  # 32 directions of noise, fitted to 400 images
    assert rounded == pytest.approx(exact)


@pytest.mark.parametrize("method", [m for m in METHODS if m not in ("supervised", "vicreg")])
def test_the_projectors_geometry_changes_neither_training_nor_accuracy(method):
    plain, projected = (
        trainer_for(method, geometry_layer=layer, precision="fp32", embeddings=4)
        for layer in ("backbone", "projector")
    )
    for trainer in (plain, projected):
        trainer.train_epoch(1)
    (before, wide), (after, narrow) = (described(t) for t in (plain, projected))
    assert FinalScorer(plain).accuracies(["test"]) == FinalScorer(projected).accuracies(["test"])
    assert same_state(plain, projected)
    assert all(before[name] != after[name] for name in ("alignment", "vci", "uniformity"))
    features, outputs = (torch.tensor([row["features"] for row in rows]) for rows in (wide, narrow))
    assert (features.shape, outputs.shape) == ((4, 512), (4, 16))
    if method not in ("ccssl", "dino"):  # whose backbone features are a weight average's
        torch.testing.assert_close(outputs, plain.method.projector(features), rtol=1e-4, atol=1e-4)
