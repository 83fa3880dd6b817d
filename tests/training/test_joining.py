"""Views that are joined into one pass against a pass for each, in float64."""

import copy

import pytest
import torch
from torch import nn
from torchvision.ops import StochasticDepth

from benchmarks import operations, trials
from repro.training import rewrites
from repro.training.backbones import BACKBONES, Encoder
from repro.training.compilation import joined_views, replaced
from repro.training.joining import Joiner, batch_norm_by_view
from repro.training.layers import GroupedBatchNorm
from repro.training.methods.base import Batch
from repro.training.methods.simsiam import SimSiam
from tests.training.support import METHODS, settings_for, steps_in_float64, trainer_for

ROUNDING = {"rtol": 1e-8, "atol": 1e-9}


def count_passes(backbone, monkeypatch):
    """Without a hook, which would keep the views apart."""
    passes, forward = [], Encoder.forward

    def counted(encoder, images):
        passes.extend([len(images)] * (encoder.backbone is backbone))
        return forward(encoder, images)

    monkeypatch.setattr(Encoder, "forward", counted)
    return passes


@pytest.mark.parametrize(
    ("method", "backbone"),
    [(method, "tiny") for method in METHODS if method != "vicreg"]
    + [("moco", "resnet18"), ("swav", "mobilenet"), ("simclr", "efficientnet_b0")],
)
def test_joined_views_take_the_same_steps(method, backbone, monkeypatch):
    joined, apart = (trainer_for(method, backbone=backbone, precision="fp32") for _ in range(2))
    steps = 2 if backbone == "tiny" else 1
    passes = count_passes(joined.method.encoder.backbone, monkeypatch)
    with replaced(joined_views(joined.method)):
        found = steps_in_float64(joined, steps)
    sizes = {view.size for view in joined.views[0]}  # multi-crop has two, unless the backbone takes only one
    assert len(passes) == steps * len(sizes)
    torch.testing.assert_close(found, steps_in_float64(apart, steps), **ROUNDING)


@pytest.mark.parametrize("backbone", [name for name in BACKBONES if name[-1] not in "12"])
def test_every_built_in_backbone_is_joined(backbone):
    method = operations.on_meta_device("simclr", backbone)
    assert id(method.encoder) in Joiner(method).joinable


def test_the_benchmark_counts_half_the_operations():
    _, apart, joined = operations.counts(operations.on_meta_device("simclr", "resnet18"))
    assert 0.4 < joined / apart < 0.55


@pytest.mark.parametrize(("groups", "pixels"), [(1, ()), (1, (2, 3)), (3, (1, 1))])
@pytest.mark.parametrize("views", [2, 5])
def test_batch_norm_by_view_equals_a_call_for_each(views, groups, pixels):
    torch.manual_seed(0)
    ours = (nn.BatchNorm2d if pixels else nn.BatchNorm1d)(4, eps=1e-3, momentum=0.3)
    ours = (GroupedBatchNorm(ours, groups) if groups > 1 else ours).double()
    for tensor in (ours.weight, ours.bias, ours.running_mean, ours.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    maps, gradient = torch.randn(2, views * 6, 4, *pixels, dtype=torch.float64)
    maps.requires_grad_()

    def outcome(norm, result):
        gradients = torch.autograd.grad(result, [maps, norm.weight, norm.bias], gradient)
        return result, gradients, norm.running_mean, norm.running_var

    theirs = copy.deepcopy(ours)
    expected = outcome(theirs, torch.cat([theirs(view) for view in maps.chunk(views)]))
    torch.testing.assert_close(outcome(ours, batch_norm_by_view(ours, maps, views)), expected, **ROUNDING)


def test_bfloat16_maps_stay_so_and_their_statistics_are_fp32():
    ours, theirs = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
    maps = (torch.randn(16, 4, 3, 3) + 20).bfloat16().contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        found = batch_norm_by_view(ours, maps, 2)
    torch.testing.assert_close(found, torch.cat([theirs(view.float()) for view in maps.chunk(2)]).bfloat16())
    torch.testing.assert_close(ours.running_var, theirs.running_var)
    assert found.is_contiguous(memory_format=torch.channels_last)


class Centred(nn.ReLU):
    def forward(self, maps):
        return maps - maps.mean(0)


def hooked():
    layer = nn.Identity()
    layer.register_forward_hook(lambda layer, given, maps: maps - maps.mean(0))
    return layer


def used_twice():
    norm = nn.BatchNorm2d(4)
    return nn.Sequential(norm, nn.Conv2d(4, 4, 1), norm)


@pytest.mark.parametrize(
    ("layer", "passes"),
    [
        (lambda: nn.GroupNorm(2, 4), 1),
        (lambda: nn.LayerNorm([4, 2, 2]), 1),
        (lambda: nn.BatchNorm2d(4).eval(), 1),
        (lambda: nn.BatchNorm2d(4, momentum=None), 2),
        (lambda: nn.BatchNorm2d(4, affine=False), 2),
        (lambda: nn.BatchNorm2d(4, track_running_stats=False), 2),
        (lambda: nn.InstanceNorm2d(4, track_running_stats=True), 2),
        (lambda: nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 4, 1)), 2),
        (lambda: StochasticDepth(0.1, "batch"), 2),
        (Centred, 2),
        (hooked, 2),
        (used_twice, 2),
    ],
)
def test_a_plugins_backbone_is_joined_only_where_that_changes_nothing(layer, passes, monkeypatch):
    def built():
        torch.manual_seed(0)
        backbone = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4), nn.Identity(), nn.ReLU())
        method = SimSiam(Encoder(backbone, 8), settings_for("simsiam"), 2)
        backbone[2] = layer()
        return method.double()

    def outcome(method):
        torch.manual_seed(0)
        loss = method(Batch(list(torch.randn(2, 6, 3, 8, 8, dtype=torch.float64)), None))
        return loss, torch.autograd.grad(loss, list(method.parameters())), method.state_dict()

    joined, expected = built(), outcome(built())
    counted = count_passes(joined.encoder.backbone, monkeypatch)
    with replaced(joined_views(joined)):
        torch.testing.assert_close(outcome(joined), expected, **ROUNDING)
    assert len(counted) == passes


def test_a_plugins_own_each_view_is_left_alone():
    method = trainer_for("simclr").method
    method.each_view = lambda views, *layers: views
    assert not joined_views(method)


@pytest.mark.parametrize(("kernel", "groups"), [(1, 1), (3, 1), (3, 4), (5, 4)])
@pytest.mark.parametrize(("side", "stride"), [(1, 1), (2, 1), (2, 2)])
def test_the_trial_of_products_is_a_convolution(kernel, groups, side, stride):
    plain = nn.Conv2d(4, 4, kernel, stride, kernel // 2, groups=groups).double()
    tried = copy.deepcopy(plain)
    tried.__class__ = trials.TinyMapConv2d
    maps = torch.randn(3, 4, side, side, dtype=torch.float64, requires_grad=True)
    assert rewrites.is_ordinary(plain) and tried.form(maps)
    found, expected = (
        (result := conv(maps), torch.autograd.grad(result.square().sum(), [maps, conv.weight]))
        for conv in (tried, plain)
    )
    torch.testing.assert_close(found, expected, **ROUNDING)


@pytest.mark.parametrize("method", ["simclr", "ccssl"])
def test_the_trial_of_augmenting_ahead_trains_on_the_same_views(method, monkeypatch):
    monkeypatch.setattr(trials, "STEPS_AT_ONCE", 3)
    tried, plain = (trainer_for(method, precision="fp32") for _ in range(2))
    trials.augment_ahead(tried)
    assert tried.train_epoch(1) == pytest.approx(plain.train_epoch(1), rel=1e-5)
