"""The noise of seeds: how a check would come out if the study were run with other seeds.

Each value is drawn many times from Student's t around itself, with the standard error that its seeds give.
Values from the same runs err together, and values from different runs apart. The check is then made on
every draw. For "A beats B" this is the Behrens-Fisher test (Fisher, 1935), one-sided at 5%.
"""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from repro.tables.comparability import Comparability
from repro.tables.compute import Entry, Sample
from repro.tables.samples import CONFIDENCE, half_width

DRAWS = 1000


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The 95% t interval of a mean over seeds, or None for one seed.

    `mean_interval([61, 62, 63])` is about (59.5, 64.5).
    """
    if len(values) < 2:
        return None
    mean, half = math.fsum(values) / len(values), half_width(values)
    return mean - half, mean + half


def differ(first: Sequence[float], second: Sequence[float]) -> bool | None:
    """Whether two means over seeds differ by more than noise, as claims are judged. None if both have one."""
    if len(first) < 2 and len(second) < 2:
        return None
    entries = [
        Entry(math.fsum(values) / len(values), Comparability(), sample=Sample(source, tuple(values)))
        for source, values in enumerate([first, second])
    ]
    one, other = draw(entries)
    return bool(max(np.mean(one > other), np.mean(one < other)) >= CONFIDENCE)


def is_noisy(entry: Entry) -> bool:
    """Whether its seeds disagree."""
    return entry.sample is not None and len(set(entry.sample.values)) > 1


def draw(entries: Sequence[Entry], count: int = DRAWS) -> NDArray[np.float64]:
    """For each number, a row of values that other seeds might have given. The same every time."""
    generator = np.random.default_rng(0)
    weights: dict[tuple[Hashable, int], NDArray[np.float64]] = {}
    draws = np.empty((len(entries), count))
    for row, entry in zip(draws, entries, strict=True):
        row[:] = entry.value
        if entry.sample and entry.sample.chooses:
            row[:] = np.resize(entry.sample.values, count)
        elif entry.sample and is_noisy(entry):
            values = np.array(entry.sample.values, dtype=float)
            seeds = len(values)
            if (entry.sample.source, seeds) not in weights:
                normal = generator.standard_normal((count, seeds))
                spread = np.sqrt(seeds * generator.chisquare(seeds - 1, (count, 1)))
                weights[entry.sample.source, seeds] = normal / spread
            # A normal mix of the residuals, over that root, is the standard error times Student's t.
            row += entry.sample.scale * weights[entry.sample.source, seeds] @ (values - values.mean())
    return draws


def central_interval(draws: Sequence[float] | NDArray[np.float64]) -> tuple[float, float] | None:
    """The middle 95% of the draws that are numbers."""
    finite = np.asarray(draws, dtype=float)
    finite = finite[np.isfinite(finite)]
    if not len(finite):
        return None
    low, high = np.quantile(finite, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
