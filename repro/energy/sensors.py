"""Joules in a window, from a counter that wraps or resets, or from polled watts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from repro.energy.reading import Reading

# A window's ends blur by one update of its sensor, so 50 updates keep that error within 2%.
UPDATES_IN_A_FULL_WINDOW = 50
UPDATE_SECONDS = {
    "nvml_counter": 0.1,
    "nvml_polled": 0.1,
    "ina3221": 0.1,
    "power_command": 1.0,  # as a wall plug does
    "rapl": 0.001,
    "codecarbon_cpu_time": 0.01,  # the kernel reports another process's CPU time in ticks of this length
    "codecarbon_vcpu_time": 0.01,
    "codecarbon_ram_resident": 0.01,  # memory is sampled, so a job of a few moments is hardly seen
    "none": 0.0,
}
BETWEEN_UPDATES = "the window fell between two updates; its energy is in the next"
POWER_POLL_SECONDS = 0.1
COUNTER_POLL_SECONDS = 1.0
FASTEST_POWER_READ_SECONDS = 0.05
SILENCE_SECONDS = 2.0  # far longer than any working sensor goes without an update
MOST_WATTS_IN_A_DOMAIN = 2000.0
COUNTER_TOLERANCE = 0.1  # of the integrated power
POWER_LAG_SECONDS = 1.0  # recent cards report their mean power over the last second


def full_window_seconds(source: str) -> float:
    """The shortest window that this source, or these sources joined by "+", can be trusted on alone."""
    return UPDATES_IN_A_FULL_WINDOW * max(
        UPDATE_SECONDS[name.partition(":")[0]] for name in source.split("+")
    )


class SensorError(Exception):
    """A sensor cannot be read. The message says why."""


class Sensor:
    """One component's energy. The meter calls `poll` every `poll_seconds` between `open` and `close`."""

    poll_seconds = COUNTER_POLL_SECONDS

    def __init__(self, component: str, source: str, *, measured: bool) -> None:
        self.component, self.source, self.measured = component, source, measured
        self._opened_at = self._polled_at = 0.0
        self._joules = 0.0
        self._fault: str | None = None
        self._note: str | None = None

    def open(self, now: float) -> None:
        self._reset(now)
        self._attempt(self._begin, now)

    def reopen(self, now: float) -> None:
        """Open a window on the reading that has just closed one, so that no energy falls between the two."""
        if self._fault:
            self.open(now)
        else:
            self._reset(now)

    def poll(self, now: float) -> None:
        if now - self._polled_at >= 0.9 * self.poll_seconds:  # the meter polls at its quickest sensor's pace
            self._polled_at = now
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
            short=seconds < full_window_seconds(self.source),
            shared=shared,
            note=self._fault or self._note,
        )

    def _reset(self, now: float) -> None:
        self._opened_at = self._polled_at = now
        self._joules, self._fault, self._note = 0.0, None, None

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
        super().__init__(component, "none", measured=False)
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

    def __init__(self, component: str, source: str, registers: list[Register]) -> None:
        super().__init__(component, source, measured=True)
        self._registers = registers
        self._totals: list[float] = []
        self._read_at = 0.0

    def _begin(self, now: float) -> None:
        self._totals, self._read_at = [register.read_joules() for register in self._registers], now

    def _advance(self, now: float) -> None:
        before, gap_seconds = self._totals, now - self._read_at
        self._begin(now)
        most_joules = MOST_WATTS_IN_A_DOMAIN * (gap_seconds + UPDATE_SECONDS[self.source])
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
            self._note = BETWEEN_UPDATES


class PolledPower(Sensor):
    """Watts integrated by the trapezoid rule."""

    poll_seconds = POWER_POLL_SECONDS

    def __init__(self, component: str, source: str, read_watts: Callable[[], float]) -> None:
        super().__init__(component, source, measured=True)
        self.read_watts = read_watts
        self.least_watts = self.most_watts = self._watts = 0.0  # the first two are the window's extremes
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
        if self._joules == 0:
            self.least_watts = self.most_watts = watts_before
        self._begin(now)
        self.least_watts, self.most_watts = (
            min(self.least_watts, self._watts),
            max(self.most_watts, self._watts),
        )
        self._joules += (watts_before + self._watts) / 2 * gap_seconds
        if gap_seconds >= SILENCE_SECONDS:
            self._note = f"power went unread for {gap_seconds:.0f} s; interpolated"


@dataclass(frozen=True)
class Comparison:
    """A counter's joules beside integrated power, over an unbroken stretch of time."""

    seconds: float
    counted_joules: float
    polled_joules: float
    least_watts: float
    most_watts: float

    def __add__(self, later: "Comparison") -> "Comparison":
        return Comparison(
            self.seconds + later.seconds,
            self.counted_joules + later.counted_joules,
            self.polled_joules + later.polled_joules,
            min(self.least_watts, later.least_watts),
            max(self.most_watts, later.most_watts),
        )

    def disagreement(self) -> str | None:
        """How the two differ, if by more than their different timing at the stretch's ends can explain."""
        ends_joules = POWER_LAG_SECONDS * (self.most_watts - self.least_watts)
        ends_joules += 2 * POWER_POLL_SECONDS * self.most_watts
        allowed_joules = COUNTER_TOLERANCE * self.polled_joules + ends_joules
        if self.seconds < SILENCE_SECONDS or abs(self.counted_joules - self.polled_joules) <= allowed_joules:
            return None
        return (
            f"the energy counter gave {self.counted_joules / self.seconds:.1f} W "
            f"while the GPU reported {self.polled_joules / self.seconds:.1f} W"
        )


class CheckedCounter(Sensor):
    """A counter that is believed until it disagrees with the same device's power, which then replaces it."""

    poll_seconds = POWER_POLL_SECONDS

    def __init__(self, counter: Counter, power: PolledPower, on_fault: Callable[[str], None]) -> None:
        super().__init__(counter.component, counter.source, measured=True)
        self._counter, self._power, self._on_fault = counter, power, on_fault
        self._stretch: Comparison | None = None  # consecutive windows, each perhaps too short to be judged
        self._closed_at = float("-inf")
        self._disagreement: str | None = None

    def open(self, now: float) -> None:
        if now - self._closed_at > FASTEST_POWER_READ_SECONDS:
            self._stretch = None
        self._counter.open(now)
        self._power.open(now)

    def reopen(self, now: float) -> None:
        self._counter.reopen(now)
        self._power.reopen(now)

    def poll(self, now: float) -> None:
        self._counter.poll(now)
        self._power.poll(now)

    def close(self, now: float, shared: bool) -> Reading:
        self._closed_at = now
        counted, polled = self._counter.close(now, shared), self._power.close(now, shared)
        self._disagreement = self._disagreement or self._compare(counted, polled)
        if not self._disagreement:
            return counted
        return replace(polled, note=polled.note or f"{self._disagreement}; its power was integrated instead")

    def _compare(self, counted: Reading, polled: Reading) -> str | None:
        if counted.joules is None or polled.joules is None or polled.note:
            self._stretch = None
            return None
        extremes = self._power.least_watts, self._power.most_watts
        window = Comparison(counted.seconds, counted.joules, polled.joules, *extremes)
        self._stretch = self._stretch + window if self._stretch else window
        disagreement = self._stretch.disagreement()
        # A long stretch would hide a counter that has only now gone wrong.
        if not disagreement and not counted.short:
            disagreement = window.disagreement()
        if disagreement:
            self._on_fault(disagreement)
        return disagreement
