"""What one component used in one window."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

Part = TypeVar("Part")


@dataclass(frozen=True)
class Reading:
    component: str  # gpu | cpu | ram | board; a board's figure contains the other three
    joules: float | None  # None where unknown, with the reason in `note`
    seconds: float
    source: str  # which counter or model; "none" if there is neither
    measured: bool  # a sensor's joules, not a model's
    short: bool  # too short for this sensor alone: pool consecutive windows
    shared: bool  # other processes used this GPU, or a real share of this host's CPU
    note: str | None  # why joules is None, or what was corrected


def in_total(parts: Sequence[Part], component: Callable[[Part], str] = attrgetter("component")) -> list[Part]:
    """The readings, or rows, that add up to a total: the board's where there is one, and otherwise all."""
    return [part for part in parts if component(part) == "board"] or list(parts)


def origin_of(measured: Iterable[bool]) -> str:
    """What to call a sum, given which of its parts came from a sensor."""
    kinds = set(measured)
    return "modelled" if True not in kinds else "partly modelled" if False in kinds else "measured"


def sum_joules(readings: Sequence[Reading]) -> float | None:
    """The sum, or None if a part of it is unknown."""
    known = [reading.joules for reading in readings if reading.joules is not None]
    return sum(known) if len(known) == len(readings) else None
