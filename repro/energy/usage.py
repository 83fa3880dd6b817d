"""What a job used in one window, or in several windows joined."""

from dataclasses import asdict, dataclass
from typing import Any

from repro.energy.reading import Reading, in_total, sum_joules
from repro.energy.sensors import BETWEEN_UPDATES, full_window_seconds


@dataclass(frozen=True)
class GpuUsage:
    name: str
    reading: Reading
    used: bool  # by the job, in this window or an earlier one
    peak_bytes: int | None  # of the job's own memory there


@dataclass(frozen=True)
class Usage:
    """The time, energy and memory of a window. `first + second` is that of two consecutive windows."""

    seconds: float
    cpu_seconds: float
    peak_memory_bytes: int | None  # None if the job ended before it could be seen
    host: tuple[Reading, ...]
    # Every GPU is kept, since a job that turns to one later is charged for it from the window's start.
    cards: tuple[GpuUsage, ...]

    @property
    def readings(self) -> list[Reading]:
        """One for each component. That of `gpu` is the sum of the GPUs used, and is absent if none was."""
        used = [card.reading for card in self.cards if card.used]
        if not used:
            return list(self.host)
        return [_joined(used, self.seconds, short=any(reading.short for reading in used)), *self.host]

    @property
    def components(self) -> dict[str, Reading]:
        return {reading.component: reading for reading in self.readings}

    @property
    def joules(self) -> float | None:
        """The total, or None if a part of it is unknown."""
        return sum_joules(in_total(self.readings))

    @property
    def gpus(self) -> list[str]:
        """The names of the GPUs used."""
        return [card.name for card in self.cards if card.used]

    @property
    def peak_gpu_memory_bytes(self) -> int | None:
        """The sum of the job's peaks on the GPUs that it used."""
        peaks = [card.peak_bytes for card in self.cards if card.used]
        return sum(filter(None, peaks)) if peaks and all(peaks) else None

    def as_dict(self) -> dict[str, Any]:
        return {
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "joules": self.joules,
            "components": {name: asdict(reading) for name, reading in self.components.items()},
            "gpus": self.gpus,
            "peak_memory_bytes": self.peak_memory_bytes,
            "peak_gpu_memory_bytes": self.peak_gpu_memory_bytes,
        }

    def __add__(self, later: "Usage") -> "Usage":
        return Usage(
            seconds=self.seconds + later.seconds,
            cpu_seconds=self.cpu_seconds + later.cpu_seconds,
            peak_memory_bytes=_larger(self.peak_memory_bytes, later.peak_memory_bytes),
            host=tuple(map(_consecutive, self.host, later.host)),
            cards=tuple(
                GpuUsage(
                    b.name, _consecutive(a.reading, b.reading), b.used, _larger(a.peak_bytes, b.peak_bytes)
                )
                for a, b in zip(self.cards, later.cards, strict=True)
            ),
        )


def _consecutive(first: Reading, second: Reading) -> Reading:
    seconds = first.seconds + second.seconds
    return _joined([first, second], seconds, short=seconds < full_window_seconds(second.source))


def _joined(readings: list[Reading], seconds: float, short: bool) -> Reading:
    joules = sum_joules(readings)
    notes = [reading.note for reading in readings if reading.joules is None]
    notes += [reading.note for reading in readings if not (joules and reading.note == BETWEEN_UPDATES)]
    return Reading(
        component=readings[0].component,
        joules=joules,
        seconds=seconds,
        source="+".join(sorted({name for reading in readings for name in reading.source.split("+")})),
        measured=all(reading.measured for reading in readings),
        short=short,
        shared=any(reading.shared for reading in readings),
        note=next(filter(None, notes), None),
    )


def _larger(first: int | None, second: int | None) -> int | None:
    return max(first or 0, second or 0) or None
