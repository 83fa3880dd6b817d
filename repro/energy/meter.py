"""The energy of each component between `start` and `stop`."""

import statistics
import threading
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic, sleep
from typing import Self

from repro.energy import sysfs
from repro.energy.models import HostTracker
from repro.energy.neighbours import Family, HostLoad, gpu_is_shared
from repro.energy.nvml import Gpu
from repro.energy.reading import Reading
from repro.energy.sensors import POWER_POLL_SECONDS, PolledPower, Sensor, SensorError

GPU_CENSUS_SECONDS = 1.0
IDLE_SAMPLES = 5


class Meter:
    """A context manager, made once in a process before it trains, and reused for every window.

    `gpu_uuid` is CUDA's UUID of the training device, or None on the CPU. `synchronise` waits for that
    device, so that queued kernels are charged to the window that launched them.
    """

    def __init__(self, gpu_uuid: str | None, synchronise: Callable[[], None]) -> None:
        self._synchronise = synchronise
        self._cleanup = ExitStack()
        self._lock = threading.Lock()
        self._family = Family()
        self._host_load = HostLoad(self._family, monotonic())
        self._gpu = Gpu(gpu_uuid, self._cleanup) if gpu_uuid else None
        gpu_sensor, board = self._gpu.sensor() if self._gpu else None, sysfs.board()
        found = (gpu_sensor, board, self._host_sensor("cpu"), self._host_sensor("ram"))
        self._sensors = [sensor for sensor in found if sensor]
        self._open = False
        self._census_at = float("-inf")
        self._gpu_shared_now = self._gpu_shared_in_window = False
        self._idle_watts = self._measure_idle_watts(board)

    def __enter__(self) -> Self:
        finished = threading.Event()
        poller = threading.Thread(target=self._poll_until, args=(finished,), name="meter", daemon=True)
        poller.start()
        self._cleanup.callback(poller.join)
        self._cleanup.callback(finished.set)
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        """Open a window. One that a failed cell left open is discarded."""
        self._synchronise()
        with self._lock:
            self._host_load.shared(monotonic())  # so that the time before this window is judged apart
            self._take_census(monotonic())
            self._gpu_shared_in_window = self._gpu_shared_now
            now = monotonic()
            for sensor in self._sensors:
                sensor.open(now)
            self._open = True

    def stop(self) -> list[Reading]:
        """Close the window, and give one reading for each component."""
        self._synchronise()
        with self._lock:
            if not self._open:
                raise RuntimeError("stop() was called with no window open")
            self._open = False
            now = monotonic()
            host_shared = self._host_load.shared(now)
            return [
                sensor.close(now, self._gpu_shared_in_window if sensor.component == "gpu" else host_shared)
                for sensor in self._sensors
            ]

    def poll(self) -> None:
        """Integrate power, catch wraps and look for other processes. The meter's thread calls this."""
        with self._lock:
            if self._open:
                now = monotonic()
                for sensor in self._sensors:
                    sensor.poll(now)
                self._take_census(now)

    def facts(self) -> dict[str, str | float | None]:
        return {
            "driver": self._gpu.driver if self._gpu else None,
            "power_limit_watts": self._gpu.power_limit_watts() if self._gpu else None,
            "idle_watts": self._idle_watts,
        }

    def _poll_until(self, finished: threading.Event) -> None:
        seconds = min(sensor.poll_seconds for sensor in self._sensors)
        while not finished.wait(seconds):
            self.poll()

    def _host_sensor(self, component: str) -> Sensor:
        try:
            return sysfs.rapl(component)
        except SensorError:
            return HostTracker().sensor(component)

    def _take_census(self, now: float) -> None:
        if self._gpu and now - self._census_at >= GPU_CENSUS_SECONDS:
            self._census_at = now
            self._gpu_shared_now = gpu_is_shared(self._gpu.compute_pids(), self._family)
            self._gpu_shared_in_window |= self._gpu_shared_now

    def _measure_idle_watts(self, board: Sensor | None) -> float | None:
        """Of the board, or else the GPU, before any training. Unknown while another process uses the GPU."""
        if isinstance(board, PolledPower):
            read_watts = board.read_watts
        elif self._gpu:
            read_watts = self._gpu.read_watts
        else:
            return None
        self._synchronise()  # which also creates this process's CUDA context
        self._take_census(monotonic())
        if self._gpu_shared_now:
            return None
        samples = []
        try:
            for _ in range(IDLE_SAMPLES):
                samples.append(read_watts())
                sleep(POWER_POLL_SECONDS)
        except SensorError:
            return None
        return statistics.median(samples) or None
