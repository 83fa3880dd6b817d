"""A short pinned run of each built-in method, so that its mathematics cannot change under the same revision.

The runs are in float64 on PIL's integer views, so another CPU's rounding stays far below the tolerance. The
fast pipeline is tied to these by the tests that both pipelines take the same steps.
"""

import pytest
import torch

from repro.study.methods import METHODS
from repro.training.augment import pil
from tests.training.support import trainer_for

pytestmark = pytest.mark.usefixtures("float64")

TOLERANCE = 1e-7
SIZES = {
    "backbone": "tiny",
    "pipeline": "reference",
    "workers": 0,
    "epochs": 3,
    "lr": 0.01,
    "batch_size": 8,
    "max_images": 16,
    "projector_hidden": 16,
    "projector_dim": 16,
    "predictor_hidden": 8,
    "bottleneck_dim": 8,
    "prototypes": 12,
    "local_crops": 2,
    "queue_size": 20,
    "norm_groups": 2,
    "unlabelled_ratio": 1,
    "confidence_threshold": 0.3,
}

# For a method and its revision: each epoch's loss, then the length of the evaluated encoder's features.
CURVES = {
    ("simclr", 1): [2.750088459, 2.79999465, 2.758478939, 10.60114029],
    ("moco", 1): [2.778229544, 3.812644623, 3.428222364, 11.98844865],
    ("simsiam", 1): [-0.05406590255, -0.02935578566, -0.001585341475, 10.66496325],
    ("barlow_twins", 1): [23.35190794, 14.91507528, 14.83506352, 33.39050607],
    ("byol", 1): [0.128068719, 0.1395621086, 0.12960262, 10.89361819],
    ("supervised", 1): [1.333036471, 1.50406131, 1.430891742, 8.701024038],
    ("supcon", 1): [4.497427221, 3.854728499, 3.849399486, 9.301189294],
    ("ccssl", 2): [8.085521798, 6.678501159, 6.031326701, 7.839769752],
    ("nnclr", 1): [7.549415597, 6.488675382, 7.068398066, 13.59964133],
    ("swav", 1): [4.745796541, 4.550025767, 3.983553415, 17.509505],
    ("dino", 1): [5.103279191, 4.785254507, 3.610114788, 10.67759312],
}


def curve(method, **changes):
    sizes = {name: value for name, value in SIZES.items() if name in METHODS[method].model_fields}
    trainer = trainer_for(method, **sizes | changes)
    trainer.method.double()  # lightly's bank is float32 whatever the default
    losses = [trainer.train_epoch(epoch) for epoch in (1, 2, 3)]
    image = torch.linspace(-2, 2, 3 * 32 * 32).view(1, 3, 32, 32)
    return [*losses, trainer.method.evaluated().eval()(image).norm().item()]


def pinned(method):
    return pytest.approx(CURVES.get((method, METHODS[method].revision), []), rel=TOLERANCE)


@pytest.mark.parametrize("method", METHODS)
def test_the_mathematics_is_that_of_the_revision(method):
    found = curve(method)
    assert found == pinned(method), (
        f"If the change is meant, raise {METHODS[method].__name__}.revision, so that stored cells become "
        f"stale, and pin this under the new revision: {[float(f'{value:.10g}') for value in found]}"
    )


@pytest.mark.parametrize(
    ("method", "change"),
    [
        ("simclr", {"temperature": 0.5005}),
        ("moco", {"encoder_momentum": 0.989}),
        ("simsiam", {"momentum": 0.899}),
        ("barlow_twins", {"off_diagonal_weight": 0.005005}),
        ("byol", {"encoder_momentum": 0.989}),
        ("supervised", {"weight_decay": 2e-4}),
        ("supcon", {"base_temperature": 0.07007}),
        ("ccssl", {"ema_decay": 0.2}),
        ("nnclr", {"queue_size": 19}),
        ("swav", {"frozen_epochs": 2}),
        ("dino", {"centre_momentum": 0.899}),
    ],
)
def test_a_small_change_leaves_the_curve(method, change):
    assert curve(method, **change) != pinned(method)


def test_one_grey_level_in_the_cutout_leaves_the_curve(monkeypatch):
    monkeypatch.setattr(pil, "CUTOUT_GREY", 128)
    assert curve("ccssl") != pinned("ccssl")
