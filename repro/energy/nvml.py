"""One NVIDIA GPU through NVML."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import pynvml

from repro.energy.sensors import Absent, Counter, PolledPower, Register, Sensor, SensorError

UPDATE_SECONDS = 0.1
MIG = "a MIG instance has no energy of its own: NVML meters whole GPUs only"


class Gpu:
    """The device with this UUID. NVML's order need not be CUDA's, so an index could name another."""

    def __init__(self, uuid: str, cleanup: ExitStack) -> None:
        self.driver: str | None = None
        self._handle: Any = None
        self._problem: str | None = None
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            self._problem = f"NVML did not start: {error}"
            return
        cleanup.callback(_optional, pynvml.nvmlShutdown)
        self.driver = _optional(pynvml.nvmlSystemGetDriverVersion)
        bare = uuid.removeprefix("GPU-").removeprefix("MIG-")
        handle = _optional(pynvml.nvmlDeviceGetHandleByUUID, f"GPU-{bare}")
        if handle is None:
            is_mig = _optional(pynvml.nvmlDeviceGetHandleByUUID, f"MIG-{bare}") is not None
            self._problem = MIG if is_mig else f"NVML knows no device GPU-{bare}"
        elif (mode := _optional(pynvml.nvmlDeviceGetMigMode, handle)) and mode[0]:
            self._problem = MIG
        else:
            self._handle = handle

    def sensor(self) -> Sensor:
        """Probed by calling: NVML starts and finds devices that have neither counter nor power."""
        if self._problem:
            return Absent("gpu", self._problem)
        if self._ask(pynvml.nvmlDeviceGetTotalEnergyConsumption):
            return Counter("gpu", "nvml_counter", [Register(self.read_joules)], UPDATE_SECONDS)
        if self._ask(pynvml.nvmlDeviceGetPowerUsage):
            return PolledPower("gpu", "nvml_polled", self.read_watts)
        return Absent("gpu", "this GPU reports neither energy nor power through NVML")

    def read_joules(self) -> float:
        return self._read_thousandths(pynvml.nvmlDeviceGetTotalEnergyConsumption)

    def read_watts(self) -> float:
        return self._read_thousandths(pynvml.nvmlDeviceGetPowerUsage)

    def power_limit_watts(self) -> float | None:
        milliwatts = self._ask(pynvml.nvmlDeviceGetEnforcedPowerLimit)
        return milliwatts / 1000 if milliwatts else None

    def compute_pids(self) -> list[int]:
        """Processes with a CUDA context here. In a container these may be the host's numbers."""
        return [process.pid for process in self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses) or []]

    def _ask(self, query: Callable[[Any], Any]) -> Any:
        return None if self._problem else _optional(query, self._handle)

    def _read_thousandths(self, query: Callable[[Any], int]) -> float:
        if self._problem:
            raise SensorError(self._problem)
        try:
            return query(self._handle) / 1000
        except pynvml.NVMLError as error:
            raise SensorError(f"NVML failed: {error}") from error


def _optional(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
