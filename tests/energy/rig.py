"""A fake NVML and sysfs tree that follow known power curves, on a clock that the test moves."""

import math
import os
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import create_autospec

import pynvml

from repro.energy import meter, sysfs

UUID = "0b5e7a52-6c1d-4e0f-9a3b-2f8d4c7e1a90"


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
    pids: list = field(default_factory=lambda: [os.getpid()])


class Rig:
    """Two cards, of which UUID is the second, and whatever RAPL zones and rails a test adds."""

    def __init__(self, monkeypatch, root):
        self.now, self.root, self.zones, self.rails = 0.0, root, {}, {}
        self.card = Card()
        self.cards = {"GPU-another": Card(scale=3), f"GPU-{UUID}": self.card}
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
            "nvmlDeviceGetComputeRunningProcesses": lambda card: [SimpleNamespace(pid=p) for p in card.pids],
        }
        for name, fake in fakes.items():
            monkeypatch.setattr(pynvml, name, create_autospec(getattr(pynvml, name), side_effect=fake))
        monkeypatch.setattr(sysfs, "ROOT", root)
        monkeypatch.setattr(meter, "monotonic", lambda: self.now)
        monkeypatch.setattr(meter, "sleep", lambda seconds: None)

    def _handle(self, uuid):
        if uuid not in self.cards:
            raise nvml_error("NOT_FOUND")
        return self.cards[uuid]

    def _millijoules(self, card):
        updated = math.floor(self.now * 10 + 1e-9) / 10  # as the real counter, every 100 ms
        return round(1000 * (card.offset_joules + card.scale * curve_joules(0, updated)))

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
