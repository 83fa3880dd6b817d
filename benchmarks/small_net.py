"""A backbone for floors.yaml: small enough that a CPU can give each method thousands of steps."""

from itertools import pairwise

from torch import nn


def small_net() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((3, 24, 48, 96)):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AvgPool2d(2), nn.Conv2d(96, 512, 2), nn.BatchNorm2d(512), nn.ReLU())


BACKBONES = {"small_net": small_net}
