"""CodeCarbon's models of CPU and RAM power, for hosts with no readable counter."""

import logging
from unittest.mock import patch

from codecarbon import OfflineEmissionsTracker
from codecarbon.core.resource_tracker import ResourceTracker

from repro.energy.sensors import Sensor, SensorError

LOAD_UPDATE_SECONDS = 0.01  # the kernel counts CPU time in ticks of this length


class HostTracker(OfflineEmissionsTracker):
    """The offline tracker, deaf to its configuration and blind to GPUs. One task serves both models."""

    def __init__(self) -> None:
        logging.getLogger("codecarbon").setLevel(logging.CRITICAL)  # it logs before it reads log_level
        # CODECARBON_* variables and .codecarbon.config files can set a PUE that scales every joule, and
        # endpoints that are called even offline. Hiding them also covers options that are added later.
        with patch("codecarbon.emissions_tracker.get_hierarchical_config", dict):
            super().__init__(
                output_methods=[],
                log_level="critical",
                force_mode_cpu_load=True,  # it reads RAPL only at a task's ends, and so misses wraps
                force_carbon_intensity_g_co2e_kwh=0.0,  # CO2e comes from the study's own figure
            )
        self.begin()  # the first task spends seconds on detecting hardware
        self.finish()

    def _initialize_hardware_tracking(self) -> None:
        # The original also polls every GPU of the host, whichever one is training.
        resources = ResourceTracker(self)
        resources.set_RAM_tracking()
        resources.set_CPU_tracking()

    def begin(self) -> None:
        if self._active_task is None:
            self.start_task()

    def finish(self) -> dict[str, float]:
        """End the task, if one is open, and give the mean watts of the last one."""
        if self._active_task is not None:
            self.stop_task()
            self._tasks.clear()  # it would keep every window of a study in memory
        # The task's own `*_power` fields are means over the tracker's life.
        return {"cpu": self._cpu_power.W, "ram": self._ram_power.W}


class Model(Sensor):
    def __init__(self, component: str, tracker: HostTracker) -> None:
        if component == "cpu":
            super().__init__("cpu", "codecarbon_cpu_load", measured=False, update_seconds=LOAD_UPDATE_SECONDS)
        else:
            super().__init__("ram", "codecarbon_ram", measured=False, update_seconds=0.0)
        self._tracker = tracker

    def _begin(self, now: float) -> None:
        self._tracker.begin()

    def _end(self, now: float) -> None:
        watts = self._tracker.finish()[self.component]
        if watts <= 0:
            raise SensorError("CodeCarbon gave no estimate")
        self._joules = watts * (now - self._opened_at)
