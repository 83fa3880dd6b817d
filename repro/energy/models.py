"""Models of a job's own CPU and RAM energy, for hosts with no readable counter.

Each charges the job its share of the host's rated power, so that a neighbour adds nothing to it.
"""

import math
from collections.abc import Callable

import psutil

from repro.energy.ratings import ratings
from repro.energy.sensors import Absent, Sensor, SensorError
from repro.machine import host

SOURCES = {"cpu": "codecarbon_cpu_time", "ram": "codecarbon_ram_resident"}
# A virtual machine does not show how many threads share its CPU's rating, so it gets CodeCarbon's usual one.
VIRTUAL_THREAD_WATTS, VIRTUAL_SOURCE = 4.0, "codecarbon_vcpu_time"


class LinearModel(Sensor):
    """Constant watts for each second on a clock, which need not be the wall's."""

    def __init__(self, component: str, source: str, watts: float, clock: Callable[[float], float]) -> None:
        super().__init__(component, source, measured=False)
        self._watts, self._clock = watts, clock
        self._counted_to = 0.0

    def _begin(self, now: float) -> None:
        self._counted_to = self._clock(now)

    def _end(self, now: float) -> None:
        before = self._counted_to
        self._begin(now)
        self._joules = self._watts * (self._counted_to - before)


class MemoryModel(LinearModel):
    """Watts in proportion to the memory that the job holds. Each sample of that stands until the next."""

    def __init__(self, watts_a_byte: float) -> None:
        super().__init__("ram", SOURCES["ram"], watts_a_byte, self._byte_seconds)
        self._bytes, self._sampled_at, self._earlier = 0, 0.0, 0.0

    def hold(self, resident_bytes: int, now: float) -> None:
        self._earlier, self._bytes, self._sampled_at = self._byte_seconds(now), resident_bytes, now

    def _byte_seconds(self, now: float) -> float:
        return self._earlier + self._bytes * (now - self._sampled_at)


def model(component: str, cpu_seconds: Callable[[], float]) -> Sensor:
    """The model of `cpu` or `ram`, for a job whose CPU time so far `cpu_seconds` gives."""
    try:
        rated = ratings()
    except SensorError as error:
        return Absent(component, str(error))
    if component == "ram":
        return MemoryModel(rated.ram_watts / host.host_memory_bytes())
    source, watts = SOURCES["cpu"], rated.cpu_watts / (psutil.cpu_count() or 1)
    if host.is_virtual() and not math.isclose(watts, VIRTUAL_THREAD_WATTS):
        source, watts = VIRTUAL_SOURCE, VIRTUAL_THREAD_WATTS
    return LinearModel("cpu", source, watts, lambda now: cpu_seconds())
