"""The backbones: each maps images to one vector an image, with no classifier."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from lightly.models.resnet import ResNetGenerator
from torch import Tensor, nn
from torchvision import models

from repro.errors import InputError

FEATURES = 512


def resnet18() -> nn.Module:
    network = models.resnet18()
    network.fc = nn.Identity()
    return network


def resnet18_cifar() -> nn.Module:
    network = resnet18()
    stem = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(stem.weight, mode="fan_out", nonlinearity="relu")
    network.conv1, network.maxpool = stem, nn.Identity()
    return network


def resnet18_lightly() -> nn.Module:
    """Rebuilt from its child modules, as lightly's benchmarks do. That loses the ReLU after the stem."""
    children = list(ResNetGenerator("resnet-18").named_children())[:-1]
    return nn.Sequential(OrderedDict(children))


def _headless(build: Callable[[], nn.Module]) -> Callable[[], nn.Module]:
    return lambda: nn.Sequential(OrderedDict(features=build().get_submodule("features")))


BACKBONES: dict[str, Callable[[], nn.Module]] = {
    "resnet18": resnet18,
    "resnet18_lightly": resnet18_lightly,
    "resnet18_cifar": resnet18_cifar,
    "squeezenet": _headless(models.squeezenet1_0),
    "efficientnet_b0": _headless(models.efficientnet_b0),
    "efficientnet_b1": _headless(models.efficientnet_b1),
    "efficientnet_b2": _headless(models.efficientnet_b2),
    "mobilenet": _headless(models.mobilenet_v3_large),
}


class Encoder(nn.Module):
    """A backbone, averaged over space and brought to `width` features so that every head is the same."""

    width = FEATURES

    def __init__(self, backbone: nn.Module, image_size: int):
        super().__init__()
        self.backbone = backbone
        try:
            with torch.no_grad():
                channels = backbone.eval()(torch.zeros(1, 3, image_size, image_size)).shape[1]
        except RuntimeError as error:
            raise InputError(f"The backbone cannot take images of {image_size} pixels: {error}") from error
        backbone.train()
        # A 1x1 convolution before the average equals this linear layer after it.
        self.adapter = nn.Identity() if channels == self.width else nn.Linear(channels, self.width)

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone(images)
        return self.adapter(features.mean((2, 3)) if features.dim() == 4 else features)
