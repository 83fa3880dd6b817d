"""The noise of seeds: what a value might have been, had the study been run with other seeds.

A mean is *drawn* many times from Student's t around itself, with the standard error that its seeds give.
Values from the same cells err together, and values from different cells apart. A check is then made on
every draw. For "A beats B" this is the Behrens-Fisher test (Fisher, 1935), one-sided at 5%.
"""

import math
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
DRAWS = 1000
TAILS = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)

Interval = tuple[float, float]


@dataclass(frozen=True)
class Noise:
    draws: Callable[[], NDArray[Any]]
    """The same every time. A draw that gives no value is NaN, or None where the value is no number."""
    interval: Interval | None = None
    """The 95% confidence interval."""
    standard_error: float = 0.0


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def deviation(values: Sequence[float]) -> float:
    """The sample standard deviation."""
    centre = mean(values)
    return math.sqrt(math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1))


@lru_cache(maxsize=64)
def _chance(cells: frozenset[str], seeds: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each draw, a standard normal number for each seed and a chi-squared number. The cells fix them."""
    generator = np.random.default_rng(zlib.crc32(" ".join(sorted(cells)).encode()))
    return generator.standard_normal((DRAWS, seeds)), generator.chisquare(seeds - 1, DRAWS)


@cache
def _critical_t(seeds: int) -> float:
    """How many standard errors a mean's interval reaches to each side."""
    from scipy.special import stdtrit  # a study with one seed is spared the import

    return float(stdtrit(seeds - 1, TAILS[1]))


def intervals_of_means(values: NDArray[np.float64]) -> list[Interval | None]:
    """The interval of `noise_of_mean` for each column of an array that has a row for each seed."""
    if (seeds := len(values)) == 1:
        return [None] * values.shape[1]
    centres, halves = values.mean(0), _critical_t(seeds) * values.std(0, ddof=1) / math.sqrt(seeds)
    ends = zip((centres - halves).tolist(), (centres + halves).tolist(), strict=True)
    return [
        interval if spread else None for interval, spread in zip(ends, np.ptp(values, axis=0), strict=True)
    ]


def noise_of_mean(values: Sequence[float], cells: Collection[str] = ()) -> Noise | None:
    """None if the seeds agree. The interval of [61, 62, 63] is about (59.5, 64.5)."""
    if min(values) == max(values):
        return None
    centre, seeds = mean(values), len(values)
    error = deviation(values) / math.sqrt(seeds)
    half = _critical_t(seeds) * error

    def draws() -> NDArray[np.float64]:
        normal, chi_squared = _chance(frozenset(cells), seeds)
        # A normal mix of the residuals, over that root, is the standard error times Student's t.
        return centre + normal @ (np.array(values) - centre) / np.sqrt(seeds * chi_squared)

    return Noise(draws, (centre - half, centre + half), error)


def noise_of_deviation(values: Sequence[float], cells: Collection[str]) -> Noise | None:
    """The variance of normal seeds is the true one times chi-squared over its degrees of freedom."""
    if min(values) == max(values):
        return None
    from scipy.special import chdtri

    spread, freedom = deviation(values), len(values) - 1
    low, high = (spread * math.sqrt(freedom / chdtri(freedom, tail)) for tail in TAILS)
    return Noise(
        lambda: spread * np.sqrt(freedom / _chance(frozenset(cells), len(values))[1]),
        (low, high),
        spread / math.sqrt(2 * freedom),
    )


def noise_of_seeds(values: Sequence[float], cells: Collection[str]) -> list[Noise | None]:
    """For values that each have a row of their own. A draw moves their mean and spread, and shuffles them.

    So both have their usual noise, and SQL that picks one of them gets any. Every shuffle of as many seeds
    is the same, which keeps rows paired by seed.
    """
    if not (noise := noise_of_mean(values, cells)):
        return [None] * len(values)
    shuffled = np.random.default_rng(0).permuted(np.tile(np.arange(len(values)), (DRAWS, 1)), axis=1)
    stretch = np.sqrt((len(values) - 1) / _chance(frozenset(cells), len(values))[1])
    draws = noise.draws()[:, None] + stretch[:, None] * (np.array(values) - mean(values))[shuffled]
    return [Noise(column.copy) for column in draws.T]


def noise_of_draws(draws: NDArray[Any], seeds: int) -> Noise:
    """Of a value that is computed from other values' draws."""
    if draws.dtype == object or not len(finite := draws[np.isfinite(draws)]):
        return Noise(draws.copy)
    from scipy.special import stdtr

    # Student's t has no variance with few seeds, but these quantiles lie one standard error from its centre.
    tail = float(stdtr(max(seeds - 1, 1), -1))
    low, high, below, above = map(float, np.quantile(finite, [*TAILS, tail, 1 - tail]))
    return Noise(draws.copy, (low, high), (above - below) / 2)


def draws_of(numbers: Sequence[tuple[float, Noise | None]]) -> NDArray[np.float64]:
    """A row of draws for each number. One with no noise is the same in all."""
    rows = [noise.draws() if noise else None for _, noise in numbers]
    count = min((len(row) for row in rows if row is not None), default=1)
    return np.array(
        [
            np.full(count, number) if row is None else row[:count]
            for (number, _), row in zip(numbers, rows, strict=True)
        ],
        dtype=float,
    )


def differ(first: tuple[float, Noise | None], second: tuple[float, Noise | None]) -> bool:
    """Whether two numbers differ by more than their noise, as a claim would be judged."""
    one, other = draws_of([first, second])
    return bool(max(np.mean(one > other), np.mean(one < other)) >= CONFIDENCE)
