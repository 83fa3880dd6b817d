import copy

import pytest
import torch
from torch import nn

from repro.training import rewrites
from repro.training.backbones import BACKBONES
from repro.training.rewrites import SmallMapConv2d, speed_up

CPU = torch.device("cpu")

# side, kernel, stride, depthwise, the form that it should take in full precision
LAYERS = [
    *[(side, 3, 1, False, "winograd") for side in rewrites.TILES],
    (4, 3, 2, False, "winograd"),
    *[(*shape, False, "unrolled") for shape in [(1, 3, 1), (1, 3, 2), (2, 3, 2), (2, 5, 1), (1, 7, 2)]],
    *[(side, 1, stride, False, "pointwise") for side, stride in [(1, 1), (4, 1), (2, 2), (3, 2), (8, 2)]],
    *[(side, k, stride, True, "trimmed") for side in (1, 2) for k in (3, 5) for stride in (1, 2)],
    *[(side, 5, stride, True, "per_channel") for side in (3, 4) for stride in (1, 2)],
    *[(side, kernel, 2, True, None) for side, kernel in [(4, 3), (7, 3), (8, 5)]],
    *[(*shape, None) for shape in [(5, 3, 1, False), (8, 3, 2, False), (8, 1, 1, False), (4, 3, 1, True)]],
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rewritten(plain):
    fast = copy.deepcopy(plain)
    speed_up(fast, CPU)
    return fast.to(memory_format=torch.channels_last)


def output_and_gradients(network, images):
    torch.manual_seed(1)  # stochastic depth, and the weights of the loss
    images = images.clone().requires_grad_()
    output = network(images)
    loss = (output * torch.randn(output.shape).to(output.device)).sum()
    return [output, *torch.autograd.grad(loss, [images, *network.parameters()])]


def error(got, wanted):
    assert got.shape == wanted.shape
    return (got.double() - wanted).norm() / wanted.norm()


@pytest.mark.parametrize(("side", "kernel", "stride", "depthwise", "form"), LAYERS)
@pytest.mark.parametrize("bias", [False, True])
def test_each_form_equals_the_plain_layer(side, kernel, stride, depthwise, form, bias):
    plain = nn.Conv2d(
        16, 16 if depthwise else 10, kernel, stride, kernel // 2, 1, 16 if depthwise else 1, bias
    )
    fast = rewritten(plain)
    images = torch.randn(32, 16, side, side)
    assert getattr(fast.form(images), "__name__", None) == form
    wanted = output_and_gradients(plain.double(), images.double())

    with torch.autocast("cpu", torch.bfloat16):
        assert fast.form(images) is not rewrites.winograd
        assert (fast.form(images) is rewrites.in_fp32) == (depthwise and stride > 1 and side >= kernel)
        low = output_and_gradients(fast, images)
    assert low[0].dtype == torch.bfloat16
    single = output_and_gradients(fast, images.contiguous(memory_format=torch.channels_last))
    double = output_and_gradients(fast.double(), images.double())
    for results, bound in ((double, 1e-13), (single, 1e-5), (low, 2e-2)):
        assert max(error(*pair) for pair in zip(results, wanted, strict=True)) < bound


@pytest.mark.parametrize(
    "options",
    [
        {"padding": 0},
        {"padding": "same"},
        {"padding": 1, "padding_mode": "reflect"},
        {"padding": 1, "dilation": 2},
        {"padding": 1, "groups": 2},
        {"padding": 1, "stride": (1, 2)},
        {"padding": 1, "kernel_size": 2},
    ],
    ids=str,
)
def test_unusual_convolutions_are_left_alone(options):
    assert type(rewritten(nn.Conv2d(16, 16, **{"kernel_size": 3} | options))) is nn.Conv2d


@pytest.mark.parametrize("size", [1, (1, 1), 2, (1, None)], ids=str)
def test_average_pooling_keeps_its_values_and_gradients(size):
    plain, images = nn.AdaptiveAvgPool2d(size), torch.randn(4, 16, 3, 5)
    torch.testing.assert_close(*(output_and_gradients(pool, images) for pool in (rewritten(plain), plain)))


def test_oblong_maps_take_the_plain_form():
    plain, images = nn.Conv2d(16, 16, 3, padding=1), torch.randn(32, 16, 2, 4)
    torch.testing.assert_close(rewritten(plain)(images), plain(images))


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("resnet18", 32),
        ("resnet18", 45),
        ("resnet18_cifar", 8),
        ("resnet18_lightly", 8),
        ("squeezenet", 32),
        ("efficientnet_b0", 32),
        ("mobilenet", 32),
    ],
)
def test_a_rewritten_backbone_trains_the_same(name, size, monkeypatch):
    monkeypatch.setattr(rewrites, "MIN_BATCH", 1)
    plain = BACKBONES[name]().double()
    fast = copy.deepcopy(rewritten(plain))  # as a momentum encoder is made
    assert any(type(module) is SmallMapConv2d for module in fast.modules())
    images = torch.randn(4, 3, size, size, dtype=torch.float64)
    got, wanted = (output_and_gradients(network, images) for network in (fast, plain))
    torch.testing.assert_close(got, wanted, rtol=1e-7, atol=1e-7)
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), rtol=1e-9, atol=1e-9)
    plain.load_state_dict(fast.state_dict(), strict=True)


def test_other_devices_only_pool_before_the_relu():
    resnet, squeezenet = BACKBONES["resnet18"](), BACKBONES["squeezenet"]()
    for network in (resnet, squeezenet, resnet, squeezenet):  # a second call changes nothing
        speed_up(network, torch.device("cuda"))
        assert not any(type(module) is SmallMapConv2d for module in network.modules())
    for first, second in ((resnet.relu, resnet.maxpool), squeezenet.features[1:3]):
        assert (type(first), type(second)) == (nn.MaxPool2d, nn.ReLU)
