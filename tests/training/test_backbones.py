import pytest
import torch
from lightly.models.batchnorm import SplitBatchNorm

from repro.errors import InputError
from repro.study import methods
from repro.training import backbones, catalog
from repro.training.layers import GroupedBatchNorm

COUNTS = {  # SimCLR and MoCo, then Barlow Twins
    "resnet18": (11_504_832, 22_732_864),
    "resnet18_lightly": (11_497_152, 22_725_184),
    "resnet18_cifar": (11_497_152, 22_725_184),
    "squeezenet": (1_063_744, 12_291_776),
    "efficientnet_b0": (4_991_740, 16_219_772),
    "efficientnet_b1": (7_497_376, 18_725_408),
    "efficientnet_b2": (8_750_722, 19_978_754),
    "mobilenet": (3_792_304, 15_020_336),
}


def test_what_a_study_may_name_is_what_can_be_built():
    assert set(backbones.BACKBONES) == set(COUNTS)
    assert {name: method.Options for name, method in catalog.METHODS.items()} == methods.METHODS


@pytest.mark.parametrize("backbone", COUNTS)
def test_parameter_counts(backbone):
    small, large = COUNTS[backbone]
    for method, expected in (("simclr", small), ("moco", small), ("barlow_twins", large)):
        with torch.device("meta"):
            network = catalog.build_method(methods.METHODS[method](method=method, backbone=backbone), 10)
        assert sum(p.numel() for p in network.parameters() if p.requires_grad) == expected


def test_lightlys_resnet_has_no_relu_after_its_stem():
    stem = backbones.BACKBONES["resnet18_lightly"]()[:3]
    assert list(dict(stem.named_children())) == ["conv1", "bn1", "layer1"]


def test_an_image_too_small_for_the_backbone_is_named():
    with pytest.raises(InputError, match="8 pixels"):
        backbones.Encoder(backbones.BACKBONES["squeezenet"](), 8)


def test_grouped_batch_norm_is_lightlys_split_one():
    torch.manual_seed(0)
    ours, theirs = GroupedBatchNorm(torch.nn.BatchNorm2d(3), 4), SplitBatchNorm(3, 4)
    for training in (True, True, False):
        images = 2 + torch.randn(8, 3, 5, 5)
        result = ours.train(training)(images.contiguous(memory_format=torch.channels_last))
        torch.testing.assert_close(result, theirs.train(training)(images))
