"""Joules in a window, from a counter that wraps or resets, or from polled watts."""

from collections.abc import Callable
from dataclasses import dataclass

from repro.energy.reading import Reading

# A window's ends blur by one update of its sensor, so 50 updates keep that error within 2%.
UPDATES_IN_A_FULL_WINDOW = 50
POWER_POLL_SECONDS = 0.1
COUNTER_POLL_SECONDS = 1.0
FASTEST_POWER_READ_SECONDS = 0.05
SILENCE_SECONDS = 2.0  # far longer than any working sensor goes without an update
MOST_WATTS_IN_A_DOMAIN = 2000.0


class SensorError(Exception):
    """A sensor cannot be read. The message says why."""


class Sensor:
    """One component's energy. The meter calls `poll` every `poll_seconds` between `open` and `close`."""

    poll_seconds = COUNTER_POLL_SECONDS

    def __init__(self, component: str, source: str, *, measured: bool, update_seconds: float) -> None:
        self.component, self.source, self.measured = component, source, measured
        self._update_seconds = update_seconds
        self._opened_at = 0.0
        self._joules = 0.0
        self._fault: str | None = None
        self._note: str | None = None

    def open(self, now: float) -> None:
        self._opened_at, self._joules, self._fault, self._note = now, 0.0, None, None
        self._attempt(self._begin, now)

    def poll(self, now: float) -> None:
        self._attempt(self._advance, now)

    def close(self, now: float, shared: bool) -> Reading:
        self._attempt(self._end, now)
        seconds = now - self._opened_at
        return Reading(
            component=self.component,
            joules=None if self._fault else self._joules,
            seconds=seconds,
            source=self.source,
            measured=self.measured,
            short=seconds < UPDATES_IN_A_FULL_WINDOW * self._update_seconds,
            shared=shared,
            note=self._fault or self._note,
        )

    def _attempt(self, step: Callable[[float], None], now: float) -> None:
        """A fault voids this window and no other, and never stops training."""
        if self._fault is None:
            try:
                step(now)
            except SensorError as error:
                self._fault = str(error)

    def _begin(self, now: float) -> None:
        """Take the window's own first reading."""

    def _advance(self, now: float) -> None:
        """Add the joules since the last reading."""

    def _end(self, now: float) -> None:
        self._advance(now)


class Absent(Sensor):
    """A component that is in use but has nothing to read."""

    def __init__(self, component: str, reason: str) -> None:
        super().__init__(component, "none", measured=False, update_seconds=0.0)
        self._reason = reason

    def _begin(self, now: float) -> None:
        raise SensorError(self._reason)


@dataclass(frozen=True)
class Register:
    """A running total of joules. Without a range it never wraps, so a decrease is a reset."""

    read_joules: Callable[[], float]
    range_joules: float | None = None


class Counter(Sensor):
    """The sum of some registers, such as one for each CPU package."""

    def __init__(self, component: str, source: str, registers: list[Register], update_seconds: float) -> None:
        super().__init__(component, source, measured=True, update_seconds=update_seconds)
        self._registers = registers
        self._totals: list[float] = []
        self._read_at = 0.0

    def _begin(self, now: float) -> None:
        self._totals, self._read_at = [register.read_joules() for register in self._registers], now

    def _advance(self, now: float) -> None:
        before, gap_seconds = self._totals, now - self._read_at
        self._begin(now)
        most_joules = MOST_WATTS_IN_A_DOMAIN * (gap_seconds + self._update_seconds)
        for register, old, new in zip(self._registers, before, self._totals, strict=True):
            step = new - old
            if register.range_joules is not None:
                if most_joules > register.range_joules:
                    raise SensorError(f"the counter went unread for {gap_seconds:.0f} s and may have wrapped")
                if step < 0 and step + register.range_joules <= most_joules:
                    step += register.range_joules
                    self._note = "the counter wrapped; corrected"
            if step < 0:
                raise SensorError("the counter was reset")
            self._joules += step

    def _end(self, now: float) -> None:
        self._advance(now)
        if self._joules == 0:
            if now - self._opened_at >= SILENCE_SECONDS:
                raise SensorError("the counter is stuck")
            # This is the counter's true step, and any other figure would spoil the pooled sum.
            self._note = "the window fell between two updates; its energy is in the next"


class PolledPower(Sensor):
    """Watts integrated by the trapezoid rule."""

    poll_seconds = POWER_POLL_SECONDS

    def __init__(self, component: str, source: str, read_watts: Callable[[], float]) -> None:
        super().__init__(component, source, measured=True, update_seconds=POWER_POLL_SECONDS)
        self.read_watts = read_watts
        self._watts = 0.0
        self._read_at = float("-inf")
        self._counted_to = 0.0

    def _begin(self, now: float) -> None:
        if now - self._read_at >= FASTEST_POWER_READ_SECONDS:
            watts = self.read_watts()
            if watts <= 0:
                raise SensorError(f"the sensor reports {watts:g} W")
            self._watts, self._read_at = watts, now
        self._counted_to = now

    def _advance(self, now: float) -> None:
        watts_before, gap_seconds = self._watts, now - self._counted_to
        self._begin(now)
        self._joules += (watts_before + self._watts) / 2 * gap_seconds
        if gap_seconds >= SILENCE_SECONDS:
            self._note = f"power went unread for {gap_seconds:.0f} s; interpolated"
