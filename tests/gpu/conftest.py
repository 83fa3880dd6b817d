"""Each test here runs on a GPU, under `make test-gpu`, and on a CPU that stands in for one."""

from dataclasses import dataclass

import pytest

from tests.gpu import stand_in
from tests.training.support import trainer_for


@dataclass
class Card:
    device: str
    graphs: list | None = None  # those that the stand-in has captured

    @property
    def real(self):
        return self.device == "cuda"

    def trainer(self, method, **changes):
        """A trainer on the card. The stand-in has a tiny backbone, since it only shows that the code runs."""
        backbone = changes.pop("backbone", "resnet18")
        trainer = trainer_for(method, self.device, backbone=backbone if self.real else "tiny", **changes)
        trainer.fastest = "compiled"
        return trainer


@pytest.fixture(params=["stand_in", pytest.param("cuda", marks=pytest.mark.gpu)])
def card(request, monkeypatch):
    return Card("cuda") if request.param == "cuda" else Card("cpu", stand_in.install(monkeypatch))
