"""The energy of each component between `start` and `stop`."""

import signal
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from time import monotonic, sleep
from typing import Self

from repro.energy import sysfs
from repro.energy.cards import Card, take_census
from repro.energy.family import Family
from repro.energy.models import MemoryModel, model
from repro.energy.neighbours import HostLoad
from repro.energy.nvml import Gpu, all_gpus
from repro.energy.power_command import own_meter
from repro.energy.reading import Reading
from repro.energy.sensors import POWER_POLL_SECONDS, PolledPower, Sensor, SensorError
from repro.energy.usage import Usage

CENSUS_SECONDS = 1.0
IDLE_SAMPLES = 5
ADJOINING_SECONDS = 0.1  # one update of a GPU's counter
MISSED = (
    "a process ignores SIGCHLD, so only perf can count its short-lived workers. Use `repro measure` or "
    "`repro run` with kernel.perf_event_paranoid at 2 or less, and under Docker with --cap-add PERFMON"
)


class BaseMeter:
    """The sensors of a host and of some GPUs, read on behalf of a family of processes.

    As a context manager it runs the thread that polls them, and closes NVML at its end.
    """

    def __init__(self, family: Family, gpus: list[Gpu], cleanup: ExitStack) -> None:
        self._family, self._cleanup = family, cleanup
        self._lock = threading.RLock()
        self._cards = [Card(gpu) for gpu in gpus]
        if own := own_meter(cleanup):
            family.leave_out(own.process.pid)
        self._board = own or sysfs.board()
        self._host = [self._host_sensor("cpu"), self._host_sensor("ram")]
        if self._board:
            self._host.insert(0, self._board)
        self._sensors = [card.sensor for card in self._cards] + self._host
        self._host_load = HostLoad(family, monotonic())
        self._opened_at: float | None = None
        self._closed_at = float("-inf")
        self._census_at = float("-inf")
        self._idle_watts: float | None = None

    def __enter__(self) -> Self:
        self._cleanup.enter_context(self.polling())
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @contextmanager
    def polling(self) -> Iterator[None]:
        """Call `poll` from a thread until the block ends."""
        finished = threading.Event()
        poller = threading.Thread(target=self._poll_until, args=(finished,), name="meter", daemon=True)
        poller.start()
        try:
            yield
        finally:
            finished.set()
            poller.join()

    def poll(self) -> None:
        """Integrate power, catch wraps and look for other processes."""
        with self._lock:
            if self._opened_at is not None:
                now = monotonic()
                for sensor in self._sensors:
                    sensor.poll(now)
                self._census_if_due()

    def facts(self) -> dict[str, str | float | None]:
        """The driver and the power limit of the first GPU in use, and the idle power if it was measured."""
        gpu = next((card.gpu for card in self._cards if card.used), None)
        return {
            "driver": gpu.driver if gpu else None,
            "power_limit_watts": gpu.power_limit_watts() if gpu else None,
            "idle_watts": self._idle_watts,
        }

    def _open(self, adjoining_seconds: float = 0) -> None:
        """Open a window while the job is idle. If the last closed within this time, go on from its end."""
        self._host_load.reason(monotonic())  # so that the time before this window is judged apart
        self._census_if_due()
        for card in self._cards:
            card.watch.sample_utilisation(monotonic())
            card.begin_window()
        now = monotonic()
        adjoins = self._opened_at is None and now - self._closed_at < adjoining_seconds
        self._opened_at = self._closed_at if adjoins else now
        for sensor in self._sensors:
            if adjoins:
                sensor.reopen(self._closed_at)
            else:
                sensor.open(now)

    def _close(self) -> tuple[float, list[Reading], list[Reading]]:
        """Close the window, and give the time at which it closed, with its GPUs' and its host's readings."""
        if self._opened_at is None:
            raise RuntimeError("There is no window open.")
        self._opened_at = None
        self._closed_at = now = monotonic()
        gpus = [card.sensor.close(now, card.shared) for card in self._cards]
        shared = self._host_load.reason(now) is not None
        return now, gpus, [sensor.close(now, shared) for sensor in self._host]

    def _census_seconds(self) -> float:
        return CENSUS_SECONDS

    def _census_if_due(self) -> None:
        if monotonic() - self._census_at >= 0.9 * self._census_seconds():
            self._census()

    def _census(self) -> None:
        self._census_at = monotonic()
        take_census(self._cards, self._family, self._census_at)
        if isinstance(ram := self._host[-1], MemoryModel):
            ram.hold(self._family.resident_bytes(), self._census_at)

    def _poll_until(self, finished: threading.Event) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the job's threads
        seconds = min(sensor.poll_seconds for sensor in self._sensors)
        while not finished.wait(min(seconds, self._census_seconds())):
            self.poll()

    def _host_sensor(self, component: str) -> Sensor:
        try:
            return sysfs.rapl(component)
        except SensorError:
            return model(component, self._family.cpu_seconds)


class Meter(BaseMeter):
    """The meter of a process that trains on one device. It is made once, and reused for every window.

    `gpu_uuid` is CUDA's UUID of the training device, or None on the CPU. `synchronise` waits for that
    device, so that queued kernels are charged to the window that launched them.

        with Meter(None, lambda: None) as meter:
            meter.start()
            train()
            readings = meter.stop()
    """

    def __init__(self, gpu_uuid: str | None, synchronise: Callable[[], None]) -> None:
        cleanup = ExitStack()
        super().__init__(Family(), [Gpu(gpu_uuid, cleanup)] if gpu_uuid else [], cleanup)
        self._synchronise = synchronise
        for card in self._cards:
            card.known = True
        self._idle_watts = self._measure_idle_watts()

    def start(self) -> None:
        """Open a window. One that a failed cell left open is discarded.

        On a GPU, a window that closely follows another opens on that one's last reading. A reading takes
        milliseconds, and an update that fell between two of them would take 100 ms of energy with it.
        """
        self._synchronise()
        with self._lock:
            self._open(ADJOINING_SECONDS if self._cards else 0)

    def stop(self) -> list[Reading]:
        """Close the window, and give one reading for each component."""
        self._synchronise()
        with self._lock:
            _, gpus, host = self._close()
            return gpus + host

    def _measure_idle_watts(self) -> float | None:
        """The power of the board, or else the GPU, before any training. Unknown while the GPU is shared."""
        if isinstance(self._board, PolledPower):
            read_watts = self._board.read_watts
        elif self._cards:
            read_watts = self._cards[0].gpu.read_watts
        else:
            return None
        self._synchronise()  # which also creates this process's CUDA context
        self._census()
        for card in self._cards:
            card.watch.sample_utilisation(monotonic())
            if card.watch.reason:
                return None
        samples = []
        try:
            for _ in range(IDLE_SAMPLES):
                samples.append(read_watts())
                sleep(POWER_POLL_SECONDS)
        except SensorError:
            return None
        return statistics.median(samples) or None


class JobMeter(BaseMeter):
    """The meter of code that is not ours. It finds the GPUs that the family uses, and its peak memory."""

    def __init__(self, family: Family) -> None:
        cleanup = ExitStack()
        super().__init__(family, all_gpus(cleanup), cleanup)
        self._started_at = self._cpu_seconds = 0.0
        self._peak_bytes = 0

    def start(self, gpu_uuids: Sequence[str] = ()) -> None:
        """Open the first window of a new job, which is known to use these GPUs already."""
        with self._lock:
            for card in self._cards:
                card.forget_job()
            self.claim(gpu_uuids)
            self._family.may_miss_time = self._family.had_copies = False
            self._census()
            self._open()
            self._started_at, self._peak_bytes = monotonic(), 0
            self._cpu_seconds = self._family.cpu_seconds()

    def claim(self, gpu_uuids: Sequence[str]) -> None:
        """Meter these GPUs, which the job is known to use, whether or not NVML lists its processes."""
        with self._lock:
            for card in self._cards:
                card.known |= card.gpu.uuid in gpu_uuids

    def split(self) -> Usage:
        """Close the window and open the next, with nothing lost between the two."""
        with self._lock:
            now, usage = self._usage()
            self._opened_at = now
            for card in self._cards:
                card.begin_window()
            for sensor in self._sensors:
                sensor.reopen(now)
            return usage

    def stop(self) -> Usage:
        """Close the job's last window."""
        with self._lock:
            return self._usage()[1]

    def _usage(self) -> tuple[float, Usage]:
        opened_at, cpu_seconds = self._opened_at or 0.0, self._cpu_seconds
        now, gpus, host = self._close()
        self._cpu_seconds = self._family.cpu_seconds()
        self._census()
        if self._family.may_miss_time:
            host = [
                replace(one, joules=None, note=MISSED) if one.component == "cpu" and not one.measured else one
                for one in host
            ]
        cards = [card.usage(reading) for card, reading in zip(self._cards, gpus, strict=True)]
        peak_bytes, self._peak_bytes = self._peak_bytes, 0
        return now, Usage(
            now - opened_at, self._cpu_seconds - cpu_seconds, peak_bytes or None, tuple(host), tuple(cards)
        )

    def _census_seconds(self) -> float:
        """Often at first, so that a short job is seen on its GPU."""
        if self._opened_at is None:
            return POWER_POLL_SECONDS
        return min(CENSUS_SECONDS, max(POWER_POLL_SECONDS, (monotonic() - self._started_at) / 10))

    def _census(self) -> None:
        # The peak comes first, since it counts a sample of all the members only if it took that sample.
        self._peak_bytes = max(self._peak_bytes, self._family.peak_memory_bytes())
        super()._census()
