"""A fake NVML and sysfs tree that follow known power curves, on a clock that the test moves."""

import math
import os
import time
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import create_autospec

import psutil
import pynvml

from repro.energy import meter, models, neighbours, sysfs
from repro.energy.ratings import Ratings

UUID = "0b5e7a52-6c1d-4e0f-9a3b-2f8d4c7e1a90"
MIB = 2**20
STRANGER = 2**22 + 1  # above any real PID
SERVER = STRANGER + 100  # the host's own MPS server
RATINGS = Ratings(cpu_watts=160, ram_watts=40)


def curve_watts(seconds):
    return 150 + 50 * math.sin(seconds)


def curve_joules(start, end):
    return 150 * (end - start) - 50 * (math.cos(end) - math.cos(start))


def nvml_error(name):
    return pynvml.NVMLError(getattr(pynvml, f"NVML_ERROR_{name}"))


@dataclass
class Card:
    scale: float = 1.0  # of the curve
    offset_joules: float = 5e6
    counter_error: float = 1.0  # the counter's joules for each true one
    listed: dict = field(default_factory=lambda: {os.getpid(): 300})  # MiB by PID, of CUDA contexts
    drawing: dict = field(default_factory=dict)  # the same, of listed graphics processes
    unlisted_mib: int = 0  # of processes outside the container
    busy_percent: int = 0
    display: bool = False
    mps_clients: dict = field(default_factory=dict)  # the same, of an MPS server's clients
    numa_node: int | None = None  # as on a GH200
    reports_memory: bool = True  # a DGX Spark does not

    def node(self):
        if self.numa_node is None:
            raise nvml_error("NOT_SUPPORTED")
        return self.numa_node

    def memory(self, version=None):
        """The first version of the query counts the driver's reserve as used."""
        if not self.reports_memory:
            raise nvml_error("NOT_SUPPORTED")
        sizes = [size or 0 for size in (self.drawing | self.listed | self.mps_clients).values()]
        total, reserved = 24576 * MIB, 516 * MIB
        used = (sum(sizes) + 9 * len(sizes) + self.unlisted_mib + 1) * MIB
        if version is None:
            return SimpleNamespace(total=total, used=used + reserved, free=total - used - reserved)
        return SimpleNamespace(total=total, reserved=reserved, used=used, free=total - used - reserved)


def processes(sizes):
    return [SimpleNamespace(pid=pid, usedGpuMemory=size and size * MIB) for pid, size in list(sizes.items())]


class Rig:
    """Two cards, of which UUID is the second, and whatever RAPL zones and rails a test adds."""

    def __init__(self, monkeypatch, root):
        self.now, self.root, self.zones, self.rails = 0.0, root, {}, {}
        self.card, self.cores, self.foreign_cores = Card(), 8, 0.0
        self.cards = {"GPU-another": Card(scale=3, listed={}), f"GPU-{UUID}": self.card}
        fakes = {
            "nvmlInit": lambda: None,
            "nvmlShutdown": lambda: None,
            "nvmlSystemGetDriverVersion": lambda: "580.82.07",
            "nvmlSystemGetCudaDriverVersion": lambda: 13000,
            "nvmlDeviceGetCount": lambda: len(self.cards),
            "nvmlDeviceGetHandleByUUID": self._handle,
            "nvmlDeviceGetMigMode": lambda card: [0, 0],
            "nvmlDeviceGetTotalEnergyConsumption": self._millijoules,
            "nvmlDeviceGetPowerUsage": lambda card: round(1000 * card.scale * curve_watts(self.now)),
            "nvmlDeviceGetEnforcedPowerLimit": lambda card: 250_000,
            "nvmlDeviceGetComputeRunningProcesses": lambda card: processes(card.listed),
            "nvmlDeviceGetGraphicsRunningProcesses": lambda card: processes(card.drawing),
            "nvmlDeviceGetMPSComputeRunningProcesses": lambda card: processes(card.mps_clients),
            "nvmlDeviceGetNumaNodeId": Card.node,
            "nvmlSystemGetProcessName": lambda pid: "nvidia-cuda-mps-server" if pid == SERVER else "python",
            "nvmlDeviceGetMemoryInfo": Card.memory,
            "nvmlDeviceGetUtilizationRates": lambda card: SimpleNamespace(gpu=card.busy_percent),
            "nvmlDeviceGetDisplayActive": lambda card: int(card.display),
            "nvmlDeviceGetName": lambda card: "RTX 3090",
            "nvmlDeviceGetHandleByIndex": lambda index: list(self.cards.values())[index],
            "nvmlDeviceGetUUID": lambda card: next(uuid for uuid in self.cards if self.cards[uuid] is card),
        }
        for name, fake in fakes.items():
            monkeypatch.setattr(pynvml, name, create_autospec(getattr(pynvml, name), side_effect=fake))
        monkeypatch.setattr(sysfs, "ROOT", root)
        monkeypatch.setattr(meter, "monotonic", lambda: self.now)
        monkeypatch.setattr(meter, "sleep", lambda seconds: None)
        monkeypatch.setattr(neighbours, "monotonic", lambda: self.now)
        monkeypatch.setattr(neighbours, "sleep", self.wait)
        monkeypatch.setattr(models, "ratings", lambda: RATINGS)
        monkeypatch.setattr(models.host, "is_virtual", lambda: False)
        monkeypatch.setattr(psutil, "cpu_count", lambda: self.cores)
        monkeypatch.setattr(psutil, "cpu_times", self._host_times)
        monkeypatch.setenv("XDG_CACHE_HOME", str(root / "cache"))

    def _host_times(self):
        return SimpleNamespace(user=time.process_time() + self.foreign_cores * self.now, nice=0, system=0)

    def _handle(self, uuid):
        if uuid not in self.cards:
            raise nvml_error("NOT_FOUND")
        return self.cards[uuid]

    def _millijoules(self, card):
        updated = math.floor(self.now * 10 + 1e-9) / 10  # as the real counter, every 100 ms
        return round(1000 * (card.offset_joules + card.counter_error * card.scale * curve_joules(0, updated)))

    def refuse(self, function, error="NOT_SUPPORTED"):
        getattr(pynvml, function).side_effect = nvml_error(error)

    def add_zone(self, path, name, watts, range_joules=262_143, start_joules=1000, tree=sysfs.POWERCAP):
        zone = self.root / tree / path
        zone.mkdir(parents=True)
        (zone / "name").write_text(f"{name}\n")
        (zone / "max_energy_range_uj").write_text(f"{range_joules * 10**6}\n")
        self.zones[zone] = lambda: (start_joules + watts * self.now) % range_joules
        self.wait(0)
        return zone

    def add_host(self):
        """With both counters, the meter needs no model."""
        package = self.add_zone("intel-rapl/intel-rapl:0", "package-0", 60)
        self.add_zone("intel-rapl/intel-rapl:0/intel-rapl:0:1", "dram", 8)
        return package

    def add_rails(self, chip, **shares):
        folder = self.root / f"sys/bus/i2c/drivers/ina3221/{chip}/hwmon/hwmon1"
        folder.mkdir(parents=True)
        (folder / "in7_label").write_text("sum of shunt voltages\n")
        for channel, (label, share) in enumerate(shares.items(), 1):
            (folder / f"in{channel}_label").write_text(f"{label}\n")
            (folder / f"in{channel}_input").write_text("5000\n")
            self.rails[folder / f"curr{channel}_input"] = share
        self.wait(0)

    def wait(self, seconds, polled=None, step=0.1):
        """Move the clock, polling a meter as its thread would."""
        steps = max(1, round(seconds / step)) if polled else 1
        for _ in range(steps):
            self.now += seconds / steps
            for zone, joules in self.zones.items():
                (zone / "energy_uj").write_text(f"{round(joules() * 1e6)}\n")
            for path, share in self.rails.items():
                path.write_text(f"{round(share * curve_watts(self.now) / 5 * 1000)}\n")
            if polled:
                polled.poll()

    def window(self, metered, seconds, step=0.1):
        metered.start()
        self.wait(seconds, metered, step)
        return by_component(metered.stop())


def by_component(readings):
    found = {reading.component: reading for reading in readings}
    assert len(found) == len(readings)
    return found


def deny_rapl(monkeypatch):
    """File modes would not stop root."""
    read_text = sysfs.Path.read_text

    def guarded(path, *arguments, **options):
        if path.name == "energy_uj":
            raise PermissionError(13, "Permission denied")
        return read_text(path, *arguments, **options)

    monkeypatch.setattr(sysfs.Path, "read_text", guarded)
