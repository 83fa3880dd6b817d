"""The kernel's sensors: RAPL counters on x86, and INA3221 power rails on a Jetson."""

from functools import partial
from pathlib import Path

from repro.energy.sensors import Absent, Counter, PolledPower, Register, Sensor, SensorError

ROOT = Path("/")
POWERCAP = "sys/devices/virtual/powercap"
POWERCAP_MOUNT = "powercap"  # Docker masks the first, so a container is given it here
MIRROR_JOULES = 1.0  # counters that run to 65 kJ or more do not come this close by chance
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
            return Counter(component, "rapl", _registers(zones))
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


def measures_the_host() -> bool:
    """Whether a sensor gives the CPU's joules, which then include those of every other process."""
    try:
        return bool(board() or rapl("cpu"))
    except SensorError:
        return False


def has_a_laptop_panel() -> bool:
    """Whether this is a laptop, whose desktop may draw on a GPU that drives no display."""
    return any(ROOT.glob("sys/class/drm/card*-eDP-*"))


def _registers(zones: list[Path]) -> list[Register]:
    """One for each distinct counter. On some CPUs, the zone of every die shows its whole package's."""
    kept: list[tuple[str, Register]] = []
    for zone in zones:
        top = zone if zone.parent.name == "intel-rapl" else zone.parent
        package, register = _text(top / "name").partition("-die-")[0], _register(zone)
        if not any(package == other and _mirrors(register, earlier) for other, earlier in kept):
            kept.append((package, register))
    return [register for _, register in kept]


def _mirrors(register: Register, other: Register) -> bool:
    before, between, after = other.read_joules(), register.read_joules(), other.read_joules()
    return before - MIRROR_JOULES <= between <= after + MIRROR_JOULES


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
