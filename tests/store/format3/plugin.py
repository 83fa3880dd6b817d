"""Frozen with the results beside it, whose attempts record this file's digest."""

from torch import nn

BACKBONES = {"tiny": lambda: nn.Sequential(nn.Conv2d(3, 2, 4, 4), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten())}
