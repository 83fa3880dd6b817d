"""Frozen with the results beside it, whose attempts record this file's digest."""

from torch import nn

BACKBONES = {"tiny": lambda: nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten())}
