"""The rated power of this host's CPU and RAM, as CodeCarbon knows it."""

import functools
import hashlib
import json
import os
import site
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version

from repro.energy import memo
from repro.energy.sensors import SensorError
from repro.machine import host

LOOKUP_SECONDS = 120

# Arguments win over CodeCarbon's configuration, in which an endpoint or a token makes even the offline
# tracker send data out. The token is "" because None falls back to the configuration.
SILENT_TRACKER: dict[str, object] = {
    "output_methods": [],
    "emissions_endpoint": None,
    "electricitymaps_api_token": "",
    "use_national_grid_eso_api": False,
    "live_output_file": None,
    "country_iso_code": "USA",  # it needs one for emissions, which are never read
    "allow_multiple_runs": True,
    "log_level": "critical",
    "pue": 1,
    "tracking_mode": "machine",
    "gpu_ids": [],
    "force_cpu_power": None,
    "force_ram_power": None,
    "force_mode_cpu_load": False,
    "force_mode_constant": False,
    "rapl_include_dram": False,
    "rapl_prefer_psys": False,
}

# In constant mode the tracker charges half the TDP of all sockets.
LOOKUP = f"""
import json, sys
sys.modules["pynvml"] = sys.modules["amdsmi"] = None  # or it would open every GPU of the host
from codecarbon import OfflineEmissionsTracker
tracker = OfflineEmissionsTracker(**{SILENT_TRACKER | {"force_mode_constant": True}!r})
tracker.start_task()
task = tracker.stop_task()
print(json.dumps({{"cpu_watts": 2 * task.cpu_power, "ram_watts": task.ram_power}}))
"""


@dataclass(frozen=True)
class Ratings:
    """The watts of the whole host: its CPUs at their thermal design power (TDP), and all its RAM."""

    cpu_watts: float
    ram_watts: float

    def __post_init__(self) -> None:
        if not (self.cpu_watts > 0 and self.ram_watts > 0):
            raise ValueError("it gave no watts")


@functools.cache
def ratings() -> Ratings:
    """This host's ratings. CodeCarbon takes seconds to identify a CPU, so it is asked once for each host."""
    machine = (host.cpu_name(), os.cpu_count(), host.host_memory_bytes() // 2**30, version("codecarbon"))
    name = f"ratings-{hashlib.sha256(repr(machine).encode()).hexdigest()[:16]}"
    with suppress(TypeError, ValueError):
        return Ratings(**memo.recall(name))
    found = look_up()
    memo.remember(name, asdict(found))
    return found


def look_up() -> Ratings:
    """Ask the offline tracker, in a process that can see none of the user's CodeCarbon configuration.

    It reads `CODECARBON_*` variables and a file in the home and working folders, and under Slurm it would
    describe the job and not the host.
    """
    hidden = ("CODECARBON_", "SLURM_")
    variables = {name: value for name, value in os.environ.items() if not name.upper().startswith(hidden)}
    try:
        with tempfile.TemporaryDirectory() as empty:
            child = subprocess.run(
                [sys.executable, "-P", "-c", LOOKUP],
                cwd=empty,
                env=variables | {"HOME": empty, "PYTHONUSERBASE": site.getuserbase(), "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=LOOKUP_SECONDS,
            )
        if child.returncode:
            raise ValueError(child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}")
        return Ratings(**json.loads(child.stdout.strip().rpartition("\n")[2]))
    except subprocess.TimeoutExpired as error:
        raise SensorError(f"CodeCarbon did not rate this host within {LOOKUP_SECONDS} s") from error
    except (OSError, ValueError) as error:
        raise SensorError(f"CodeCarbon could not rate this host: {error}") from error
