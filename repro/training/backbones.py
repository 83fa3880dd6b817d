"""The built-in backbones, and the encoder that makes any backbone give one vector an image."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial

import torch
from lightly.models.resnet import ResNetGenerator
from torch import Tensor, nn
from torchvision import models

from repro.errors import InputError
from repro.study import backbones

FEATURES = 512


def build(architecture: backbones.Architecture) -> nn.Module:
    """The network with random weights and no classifier."""
    if architecture.library == "lightly":
        # Rebuilt from its child modules, as lightly's benchmarks do. That loses the ReLU after the stem.
        return nn.Sequential(OrderedDict(list(ResNetGenerator(architecture.name).named_children())[:-1]))
    network = models.get_model(architecture.name)
    if not isinstance(network, models.ResNet):
        return nn.Sequential(OrderedDict(features=network.features))
    network.fc = nn.Identity()
    if architecture.cifar_stem:
        stem = nn.Conv2d(3, 64, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(stem.weight, mode="fan_out", nonlinearity="relu")
        network.conv1, network.maxpool = stem, nn.Identity()
    return network


BACKBONES: dict[str, Callable[[], nn.Module]] = {
    name: partial(build, architecture) for name, architecture in backbones.BACKBONES.items()
}


class Encoder(nn.Module):
    """A backbone whose output is averaged over space, to give `width` features for each image.

    Unless it keeps its own width, a linear adapter brings it to 512, so that every head is the same.
    """

    width = FEATURES
    weights_digest: str | None = None  # the SHA-256 of the file that its first weights came from

    def __init__(self, backbone: nn.Module, image_size: int, own_width: bool = False):
        super().__init__()
        self.backbone = backbone.train()
        self.channels = self._channels_at(image_size)
        if own_width:
            self.width = self.channels
        # A 1x1 convolution before the average equals this linear layer after it.
        self.adapter = nn.Identity() if self.channels == self.width else nn.Linear(self.channels, self.width)

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone(images)
        return self.adapter(features.mean((2, 3)) if features.dim() == 4 else features)

    def takes(self, size: int) -> bool:
        """Whether it can encode images with a side of `size` pixels."""
        try:
            return self._channels_at(size) == self.channels
        except InputError:
            return False

    def _channels_at(self, size: int) -> int:
        like = next(self.backbone.parameters(), torch.empty(0))
        modes = [(module, module.training) for module in self.backbone.modules()]
        try:
            with torch.no_grad():
                features = self.backbone.eval()(like.new_zeros(1, 3, size, size))
        except (RuntimeError, AssertionError) as error:  # timm checks sizes by assertion
            raise InputError(f"The backbone cannot take images of {size} pixels: {error}") from error
        finally:
            for module, training in modes:
                module.training = training
        if not isinstance(features, Tensor) or features.dim() not in (2, 4):
            raise InputError(
                "A backbone must return a tensor of shape [batch, channels] or [batch, channels, h, w], "
                f"but this one returned {described(features)}."
            )
        return features.shape[1]


def described(value: object) -> str:
    """What a plugin returned, for a message."""
    if isinstance(value, Tensor):
        return f"a tensor of shape {list(value.shape)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"
