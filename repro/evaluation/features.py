"""The features of a cell's frozen backbone, kept so that its evaluations compute each only once."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from repro.training.metering import EnergyRows, total_joules


@dataclass
class _Computed:
    features: Tensor
    seconds: float
    metered: bool = False  # whether the window that it was computed in has ended
    joules: float | None = None


@dataclass
class FeatureCache:
    """It remembers what each cost, so that an evaluation's figures do not depend on which ran before it."""

    _kept: dict[Hashable, _Computed] = field(default_factory=dict)
    _asked: set[Hashable] = field(default_factory=set)  # in the window that is open

    def get(self, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        if key not in self._kept:
            began, features = time.perf_counter(), compute()
            if features.is_cuda:
                torch.cuda.synchronize(features.device)
            self._kept[key] = _Computed(features, time.perf_counter() - began)
        self._asked.add(key)
        return self._kept[key].features

    def clear(self) -> None:
        self._kept.clear()
        self._asked.clear()

    def cost_alone(self, energy: EnergyRows) -> tuple[float, float | None]:
        """The seconds and joules of the windows just ended, and of the earlier features that they used.

        New features are taken to have drawn those windows' mean power.
        """
        seconds, joules = (
            sum(row["seconds"] for row in energy if row["component"] == "cpu"),
            total_joules(energy),
        )
        watts = joules / seconds if joules is not None and seconds else None
        while self._asked:
            computed = self._kept[self._asked.pop()]
            if computed.metered:
                seconds += computed.seconds
                joules = None if joules is None or computed.joules is None else joules + computed.joules
            else:
                computed.metered, computed.joules = True, None if watts is None else watts * computed.seconds
        return seconds, joules
