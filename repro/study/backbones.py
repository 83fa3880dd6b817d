"""The backbones that a study may name without a plugin. `repro.training.backbones` builds them."""

import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Architecture:
    """A network of torchvision's or lightly's, under that library's name for it."""

    library: Literal["torchvision", "lightly"]
    name: str
    cifar_stem: bool = False  # a 3x3 convolution of stride 1 and no max-pool, in place of ImageNet's stem


BACKBONES = {
    "resnet18": Architecture("torchvision", "resnet18"),
    "resnet18_lightly": Architecture("lightly", "resnet-18"),
    "resnet18_cifar": Architecture("torchvision", "resnet18", cifar_stem=True),
    "squeezenet": Architecture("torchvision", "squeezenet1_0"),
    "efficientnet_b0": Architecture("torchvision", "efficientnet_b0"),
    "efficientnet_b1": Architecture("torchvision", "efficientnet_b1"),
    "efficientnet_b2": Architecture("torchvision", "efficientnet_b2"),
    "mobilenet": Architecture("torchvision", "mobilenet_v3_large"),
}


def timm_name(backbone: object) -> str | None:
    """The NAME of a backbone written timm/NAME, or None for any other.

    A colon or a second slash is not allowed, since timm would then take the model's definition from a hub
    repository or a folder of the study's choosing.

    >>> timm_name("timm/resnet18.a1_in1k")
    'resnet18.a1_in1k'
    """
    found = re.fullmatch(r"timm/([a-z0-9_]+(\.[a-z0-9_]+)?)", str(backbone))
    return found[1] if found else None


def is_builtin(backbone: object) -> bool:
    """Whether the name needs no plugin."""
    return str(backbone) in BACKBONES or timm_name(backbone) is not None
