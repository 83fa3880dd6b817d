import pytest
import torch
from torch import nn

from repro.training import backbones


@pytest.fixture
def small_resnet18(monkeypatch):
    """Under the name resnet18, a network that takes any size and draws no random numbers."""

    def small():
        return nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.BatchNorm2d(8), nn.ReLU())

    monkeypatch.setitem(backbones.BACKBONES, "resnet18", small)


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
