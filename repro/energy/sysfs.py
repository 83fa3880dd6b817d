"""The kernel's sensors: RAPL counters on x86, and INA3221 power rails on a Jetson."""

from functools import partial
from pathlib import Path

from repro.energy.sensors import Absent, Counter, PolledPower, Register, Sensor, SensorError

ROOT = Path("/")
POWERCAP = "sys/devices/virtual/powercap"
POWERCAP_MOUNT = "powercap"  # Docker masks the first, so a container is given it here
RAPL_UPDATE_SECONDS = 0.001
RAPL_DOMAINS = {"cpu": "package", "ram": "dram"}  # psys contains both; core and uncore lie in the package

# Rails that add up to the whole module with no overlap. Any others lie inside one of these.
WHOLE_BOARD_RAILS = (
    ("VDD_IN",),  # Orin Nano, Orin NX, Xavier NX
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin
)


class RaplDeniedError(SensorError):
    """The counters exist, but only root may read them."""


def rapl(component: str) -> Counter:
    """The counters of `cpu` or `ram`, over all sockets. Raises SensorError if any is unusable."""
    for powercap in (POWERCAP, POWERCAP_MOUNT):
        tree = ROOT / powercap / "intel-rapl"  # AMD's too; intel-rapl-mmio beside it repeats the package
        zones = sorted([*tree.glob("intel-rapl:*"), *tree.glob("intel-rapl:*/intel-rapl:*")])
        zones = [zone for zone in zones if _text(zone / "name").startswith(RAPL_DOMAINS[component])]
        if zones:
            return Counter(component, "rapl", [_register(zone) for zone in zones], RAPL_UPDATE_SECONDS)
    raise SensorError(f"no RAPL {RAPL_DOMAINS[component]} counter is visible")


def board() -> Sensor | None:
    """The whole module's power, or None on a machine that is no Jetson."""
    try:
        labels = sorted(ROOT.glob("sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in*_label"))
        rails = {_text(label): label for label in labels}
    except SensorError as error:
        return Absent("board", str(error))
    for names in WHOLE_BOARD_RAILS:
        if rails.keys() >= set(names):
            return PolledPower("board", "ina3221", partial(_rail_watts, [rails[name] for name in names]))
    if (ROOT / "etc/nv_tegra_release").exists():
        return Absent("board", f"no known total among the INA3221 rails ({', '.join(rails) or 'none'})")
    return None


def _register(zone: Path) -> Register:
    try:
        joules = _millionths(zone / "energy_uj")
    except SensorError as error:
        if isinstance(error.__cause__, PermissionError):
            raise RaplDeniedError("only root may read the RAPL counters") from error
        raise
    if joules == 0:
        raise SensorError("the RAPL counter reads 0, as in a virtual machine")
    return Register(partial(_millionths, zone / "energy_uj"), _millionths(zone / "max_energy_range_uj"))


def _rail_watts(labels: list[Path]) -> float:
    microwatts = 0
    for label in labels:
        channel = label.name.removeprefix("in").removesuffix("_label")
        millivolts = _integer(label.with_name(f"in{channel}_input"))
        microwatts += millivolts * _integer(label.with_name(f"curr{channel}_input"))
    return microwatts / 1e6


def _millionths(path: Path) -> float:
    return _integer(path) / 1e6


def _integer(path: Path) -> int:
    try:
        return int(_text(path))
    except ValueError as error:
        raise SensorError(f"{path} holds no number") from error


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError as error:
        raise SensorError(f"cannot read {path}: {error.strerror}") from error
