"""The meter's readings as rows of the `energy` table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from operator import itemgetter
from typing import Any

from repro.energy.meter import Meter
from repro.energy.reading import in_total

EnergyRows = list[dict[str, Any]]


@dataclass(frozen=True)
class Metering:
    """A meter, with what each of its readings must record about the machine."""

    meter: Meter
    hardware: str
    shared_components: Callable[[], frozenset[str]] = frozenset  # those used by other cells since last asked

    @contextmanager
    def window(self, phase: str) -> Iterator[EnergyRows]:
        """Meter a block. The list that it yields is filled when the block ends."""
        rows: EnergyRows = []
        shared = self.shared_components()
        self.meter.start()
        yield rows
        readings = self.meter.stop()
        shared |= self.shared_components()
        context = {"phase": phase, "hardware": self.hardware}
        rows += [asdict(r) | context | {"shared": r.shared or r.component in shared} for r in readings]


def total_joules(rows: Sequence[dict[str, Any]]) -> float | None:
    """The energy of these rows, or None if a part of it is unknown."""
    parts = [row["joules"] for row in in_total(rows, itemgetter("component"))]
    return None if None in parts else sum(parts)
