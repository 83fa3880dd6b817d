"""bf16 against fp32, for the two methods that a few digits could make collapse or overflow."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from repro.data import catalog
from repro.training.precision import native_bf16
from repro.training.views import view_of

# Recipes under which the loss falls far in a short run. With its own wide head, Barlow Twins' barely moves.
RECIPES = {
    "simsiam": {"lr": 0.05, "projector_hidden": 2048, "projector_dim": 2048, "predictor_hidden": 512},
    "barlow_twins": {"lr": 0.01, "projector_hidden": 512, "projector_dim": 128, "crop_min_area": 0.5},
}


def spread(trainer):
    """The mean distance of unit features from their centre: 0 once the network has collapsed."""
    rows, views = trainer.selection.test, [view_of(trainer.settings)]
    batches = trainer.features(trainer.method.evaluated(), "test", rows, views, fp32=True)
    features = functional.normalize(torch.cat([batch for (batch,) in batches]), dim=1)
    return (features - features.mean(0)).norm(dim=1).mean().item()


@pytest.mark.parametrize("method", RECIPES)
def test_bf16_learns_as_fp32_does(card, method, tmp_path):
    """On a GPU this is 308 steps on the bundled digits, for each of eight seeds.

    One seed shows nothing: any change of rounding moves the epoch at which SimSiam's loss starts to fall.
    """
    if card.real and not native_bf16(torch.device("cuda")):
        pytest.skip("this card has no native bf16, so `precision: auto` is fp32")
    size = {"batch_size": 32, "epochs": 6, "max_images": 128, "transforms": "d", "lr": 0.05}
    if card.real:
        size = {"batch_size": 64, "epochs": 14} | RECIPES[method]
    digits, curves, spreads = catalog.load("digits", tmp_path, 32), {}, {}
    for precision in ("fp32", "bf16"):
        losses, ends = [], []
        for seed in range(8 if card.real else 1):
            trainer = card.trainer(method, dataset=digits, precision=precision, seed=seed, **size)
            trainer.capture()
            losses.append([trainer.train_epoch(n) for n in range(1, size["epochs"] + 1)])
            ends.append(spread(trainer))
        print(precision, np.round(losses, 3)[:, -1], np.round(ends, 2))
        curves[precision], spreads[precision] = np.mean(losses, axis=0), np.mean(ends)
    fall = curves["fp32"][0] - curves["fp32"][-3:].mean()
    assert fall > 0
    assert 0 < abs(curves["bf16"][-3:].mean() - curves["fp32"][-3:].mean()) < fall / 4
    assert spreads["bf16"] > spreads["fp32"] / 2
