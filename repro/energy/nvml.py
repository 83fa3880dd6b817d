"""NVIDIA GPUs through NVML, which creates no CUDA context."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pynvml

from repro.energy import memo
from repro.energy.sensors import Absent, CheckedCounter, Counter, PolledPower, Register, Sensor, SensorError

MIG = "a MIG instance has no energy of its own: NVML meters whole GPUs only"
MPS_SERVER = "nvidia-cuda-mps-server"


@dataclass(frozen=True)
class Occupancy:
    """Who is on a GPU at one moment. A size is None where the driver does not report it."""

    processes: list[tuple[int, int | None]]  # the PID and the bytes of each listed CUDA context
    drawing: set[int]  # the PIDs of the listed processes that draw, some of which also compute
    used_bytes: int | None  # by all processes, listed or not, without what the driver reserves
    unlisted_bytes: int | None  # the part of that which no listed process holds
    blind: bool  # NVML says nothing of this GPU's processes

    @property
    def pids(self) -> list[int]:
        return [pid for pid, _ in self.processes]


class Gpu:
    """The device with this UUID. NVML's order need not be CUDA's, so an index could name another."""

    def __init__(self, uuid: str, cleanup: ExitStack) -> None:
        self.uuid = uuid.removeprefix("GPU-").removeprefix("MIG-")
        self.driver: str | None = None
        self.name: str | None = None
        self._handle: Any = None
        # As on a GH200. The kernel then keeps its own pages there, so memory in use shows no neighbour.
        self._is_numa_node = False
        self._problem = _start(cleanup)
        if self._problem:
            return
        self.driver = _optional(pynvml.nvmlSystemGetDriverVersion)
        handle = _optional(pynvml.nvmlDeviceGetHandleByUUID, f"GPU-{self.uuid}")
        if handle is None:
            is_mig = _optional(pynvml.nvmlDeviceGetHandleByUUID, f"MIG-{self.uuid}") is not None
            self._problem = MIG if is_mig else f"NVML knows no device GPU-{self.uuid}"
            return
        self.name = _optional(pynvml.nvmlDeviceGetName, handle)
        if (mode := _optional(pynvml.nvmlDeviceGetMigMode, handle)) and mode[0]:
            self._problem = MIG
        else:
            self._handle = handle
            self._is_numa_node = _optional(pynvml.nvmlDeviceGetNumaNodeId, handle) is not None

    @property
    def counter_memo(self) -> str:
        """The name under which a fault of this card's counter is remembered. A new driver may mend it."""
        return f"counter-{self.uuid}-{self.driver}"

    def sensor(self) -> Sensor:
        """The best sensor that answers. NVML also finds devices that have neither counter nor power."""
        if self._problem:
            return Absent("gpu", self._problem)
        counter = Counter("gpu", "nvml_counter", [Register(self.read_joules)])
        power = PolledPower("gpu", "nvml_polled", self.read_watts)
        has_counter = self._ask(pynvml.nvmlDeviceGetTotalEnergyConsumption)
        has_power = self._ask(pynvml.nvmlDeviceGetPowerUsage)
        if has_counter and has_power and not memo.recall(self.counter_memo):
            return CheckedCounter(counter, power, lambda fault: memo.remember(self.counter_memo, fault))
        if has_power:
            return power
        if has_counter:
            return counter
        return Absent("gpu", "this GPU reports neither energy nor power through NVML")

    def read_joules(self) -> float:
        return self._read_thousandths(pynvml.nvmlDeviceGetTotalEnergyConsumption)

    def read_watts(self) -> float:
        return self._read_thousandths(pynvml.nvmlDeviceGetPowerUsage)

    def power_limit_watts(self) -> float | None:
        milliwatts = self._ask(pynvml.nvmlDeviceGetEnforcedPowerLimit)
        return milliwatts / 1000 if milliwatts else None

    def busy_percent(self) -> float:
        """The share of the last moments in which any process ran a kernel, or 0 if it is not reported."""
        rates = self._ask(pynvml.nvmlDeviceGetUtilizationRates)
        return rates.gpu if rates else 0.0

    def drives_a_display(self) -> bool:
        return bool(self._ask(pynvml.nvmlDeviceGetDisplayActive))

    def occupancy(self) -> Occupancy:
        before = self._used_bytes()
        computing = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses)
        mps_clients = self._ask(pynvml.nvmlDeviceGetMPSComputeRunningProcesses) or []
        graphics = self._ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses) or []
        # With the lower of two readings, memory that is taken or freed in between never looks unlisted.
        used = min(before, self._used_bytes())
        processes = [(process.pid, process.usedGpuMemory) for process in computing or []]
        processes += _besides(processes, mps_clients)
        sizes = [size for _, size in processes + _besides(processes, graphics)]
        drawing = {process.pid for process in graphics}
        # A server does no work of its own, and its clients are listed too.
        processes = [(pid, size) for pid, size in processes if not _is_mps_server(pid)]
        if used == math.inf:
            return Occupancy(processes, drawing, None, None, blind=computing is None)
        unlisted = None if None in sizes or self._is_numa_node else max(0, int(used) - sum(sizes))
        return Occupancy(processes, drawing, int(used), unlisted, blind=False)

    def _used_bytes(self) -> float:
        # The query's first version counts the driver's reserve, some hundreds of MiB, as used.
        memory = self._ask(lambda handle: pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2))
        return memory.total - memory.free - memory.reserved if memory else math.inf

    def _ask(self, query: Callable[[Any], Any]) -> Any:
        return None if self._problem else _optional(query, self._handle)

    def _read_thousandths(self, query: Callable[[Any], int]) -> float:
        if self._problem:
            raise SensorError(self._problem)
        try:
            return query(self._handle) / 1000
        except pynvml.NVMLError as error:
            raise SensorError(f"NVML failed: {error}") from error


def all_gpus(cleanup: ExitStack) -> list[Gpu]:
    """Every GPU that this process may open. Without NVML, one that has nothing to read stands for them."""
    if _start(cleanup):
        return [Gpu("unknown", cleanup)]
    indices = range(_optional(pynvml.nvmlDeviceGetCount) or 0)
    handles = [_optional(pynvml.nvmlDeviceGetHandleByIndex, index) for index in indices]
    uuids = [_optional(pynvml.nvmlDeviceGetUUID, handle) for handle in handles if handle is not None]
    return [Gpu(uuid, cleanup) for uuid in uuids if uuid]


def _besides(known: list[tuple[int, Any]], listed: list[Any]) -> list[tuple[int, Any]]:
    """The PIDs and bytes of those in another of NVML's lists, which a process may be in as well."""
    pids = {pid for pid, _ in known}
    return [(process.pid, process.usedGpuMemory) for process in listed if process.pid not in pids]


def _is_mps_server(pid: int) -> bool:
    try:
        name = _optional(pynvml.nvmlSystemGetProcessName, pid)
    except UnicodeDecodeError:  # pynvml takes every name for UTF-8
        return False
    return (name or "").rpartition("/")[2] == MPS_SERVER


def _start(cleanup: ExitStack) -> str | None:
    """Start NVML until `cleanup` closes, or say why it did not start."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return f"NVML did not start: {error}"
    cleanup.callback(_optional, pynvml.nvmlShutdown)
    return None


def _optional(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError):
        return None
