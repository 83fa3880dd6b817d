"""CodeCarbon's models of CPU and RAM power, for hosts with no readable counter."""

import logging
from unittest.mock import patch

from codecarbon import OfflineEmissionsTracker
from codecarbon.core.resource_tracker import ResourceTracker
from codecarbon.external.hardware import BaseHardware

from repro.energy.sensors import Sensor, SensorError

LOAD_UPDATE_SECONDS = 0.01  # the kernel counts CPU time in ticks of this length
LOAD_SAMPLE_SECONDS = 0.9  # just under the tracker's own second; the model is not linear, so the span matters


class HostTracker(OfflineEmissionsTracker):
    """The offline tracker, deaf to its configuration and blind to GPUs."""

    def __init__(self) -> None:
        logging.getLogger("codecarbon").setLevel(logging.CRITICAL)  # it logs before it reads log_level
        # CODECARBON_* variables and .codecarbon.config files can force watts and name files and endpoints,
        # even offline. Hiding them also covers options that are added later.
        with patch("codecarbon.emissions_tracker.get_hierarchical_config", dict):
            # RAPL is left to the meter: the tracker reads it only at a task's ends, and so misses wraps.
            super().__init__(output_methods=[], log_level="critical", force_mode_cpu_load=True)

    def _initialize_hardware_tracking(self) -> None:
        # The original also opens every GPU of the host, whichever one is training.
        resources = ResourceTracker(self)
        resources.set_RAM_tracking()
        resources.set_CPU_tracking()

    def sensor(self, component: str) -> Sensor:
        """Its models are sampled directly, since each of its tasks starts a thread and is kept for good."""
        self._ensure_hardware_ready()
        ram, cpu = self._hardware
        return CpuModel(cpu) if component == "cpu" else RamModel(ram.total_power().W)


class CpuModel(Sensor):
    """TDP x (0.1 + 0.9 load^3), by the load of the whole host."""

    def __init__(self, model: BaseHardware) -> None:
        super().__init__("cpu", "codecarbon_cpu_load", measured=False, update_seconds=LOAD_UPDATE_SECONDS)
        self._model = model
        self._sampled_at = 0.0

    def _begin(self, now: float) -> None:
        self._model.start()
        self._sampled_at = now

    def _advance(self, now: float) -> None:
        if now - self._sampled_at >= LOAD_SAMPLE_SECONDS:
            self._end(now)

    def _end(self, now: float) -> None:
        self._joules += self._model.total_power().W * (now - self._sampled_at)
        self._sampled_at = now


class RamModel(Sensor):
    """Constant watts, from the number of memory modules that this much RAM suggests."""

    def __init__(self, watts: float) -> None:
        super().__init__("ram", "codecarbon_ram", measured=False, update_seconds=0.0)
        self._watts = watts

    def _end(self, now: float) -> None:
        if self._watts <= 0:
            raise SensorError("CodeCarbon gave no estimate")
        self._joules = self._watts * (now - self._opened_at)
