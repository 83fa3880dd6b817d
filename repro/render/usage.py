"""What `repro measure` prints: the usage of one run, or the means of several with their intervals."""

import math
import shlex
import signal
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from repro.energy.foreground import Run
from repro.energy.reading import Reading, in_total, origin_of
from repro.energy.usage import Usage
from repro.english import count, listed
from repro.render.grid import Grid


@dataclass(frozen=True)
class Mean:
    """A mean over runs, with its confidence interval by Student's t if there are two or more."""

    mean: float
    low: float | None = None
    high: float | None = None


def mean_of(values: Sequence[float | None]) -> Mean | None:
    """None if there are no values, or if one of them is unknown."""
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return None
    if len(known) == 1:
        return Mean(known[0])
    from repro.tables.seeds import mean, noise_of_mean  # a single run is spared NumPy

    noise = noise_of_mean(known)
    return Mean(mean(known), *(noise.interval if noise and noise.interval else known[:2]))


def usage_document(command: Sequence[str], runs: list[Run], whole: list[Run]) -> dict[str, Any]:
    """The JSON of all the runs, with the means of those that ran to their end."""
    usages = [run.usage for run in whole]

    def over_runs(figure: Callable[[Usage], float | None]) -> dict[str, float | None] | None:
        mean = mean_of([figure(usage) for usage in usages])
        return asdict(mean) if mean else None

    return {
        "command": list(command),
        "runs": [
            {"exit_status": run.status, **run.usage.as_dict(), "left_running": run.left_running}
            for run in runs
        ],
        "summary": {
            "runs": len(whole),
            "seconds": over_runs(lambda usage: usage.seconds),
            "cpu_seconds": over_runs(lambda usage: usage.cpu_seconds),
            "joules": over_runs(lambda usage: usage.joules),
        },
    }


def usage_grid(command: Sequence[str], runs: list[Run], whole: list[Run]) -> Grid:
    """The means of the runs that ran to their end, or else the figures of the one that did not."""
    usages = [run.usage for run in whole or runs]
    rows = [
        ["time", _figure([usage.seconds for usage in usages], "s"), ""],
        ["CPU time", _figure([usage.cpu_seconds for usage in usages], "s"), ""],
    ]
    notes = []
    for name, readings in _by_component(usages).items():
        # A run that used no GPU has no reading of one, and its total has none of the GPU's joules.
        joules = [usage.components[name].joules if name in usage.components else 0.0 for usage in usages]
        gpus = next((usage.gpus for usage in usages if usage.gpus), []) if name == "gpu" else []
        rows.append([f"{name} energy", _figure(joules, "J"), _origin(readings, gpus)])
        notes += [f"{name}: {note}." for note in dict.fromkeys(r.note for r in readings) if note]
    counted = [reading for usage in usages for reading in in_total(usage.readings)]
    rows.append(["total energy", _figure([usage.joules for usage in usages], "J"), _kind(counted)])
    rows.append(["peak memory", _peak([usage.peak_memory_bytes for usage in usages]), ""])
    if any(usage.gpus for usage in usages):
        rows.append(["peak GPU memory", _peak([usage.peak_gpu_memory_bytes for usage in usages]), ""])
    notes += _cautions(usages) + _ending(runs, whole)
    return Grid(f"repro measure: {shlex.join(command)}", ["", "", ""], rows, 1, notes, prose=True)


def _by_component(usages: list[Usage]) -> dict[str, list[Reading]]:
    found: dict[str, list[Reading]] = {}
    for usage in usages:
        for reading in usage.readings:
            found.setdefault(reading.component, []).append(reading)
    return found


def _figure(values: list[float | None], unit: str) -> str:
    mean = mean_of(values)
    if mean is None:
        return "unknown"
    decimals = min(3, max(0, 3 - math.floor(math.log10(mean.mean or 1))))  # four digits, where there are
    margin = "" if mean.high is None else f" ± {mean.high - mean.mean:,.{decimals}f}"
    return f"{mean.mean:,.{decimals}f}{margin} {unit}"


def _peak(sizes: list[int | None]) -> str:
    return f"{max(filter(None, sizes)) / 2**20:,.0f} MiB" if any(sizes) else "unknown"


def _kind(readings: list[Reading]) -> str:
    if any(reading.joules is None for reading in readings):
        return ""
    return origin_of(reading.measured for reading in readings)


def _origin(readings: list[Reading], gpus: list[str]) -> str:
    if not (kind := _kind(readings)):
        return ""
    origin = f"{kind} by {listed(sorted({reading.source for reading in readings}))}"
    names = [
        name if gpus.count(name) == 1 else f"{gpus.count(name)} × {name}" for name in dict.fromkeys(gpus)
    ]
    return f"{origin} on {listed(names)}" if names else origin


def _cautions(usages: list[Usage]) -> list[str]:
    components = _by_component(usages)
    notes = []
    if "board" in components:
        notes.append("The board's energy contains the other components', so it is the total.")
    if any(reading.shared for reading in components.get("gpu", [])):
        notes.append("Another process was using the GPU, and its energy is in these figures.")
    if shared := [r for name in components.keys() - {"gpu"} for r in components[name] if r.shared]:
        effect = (
            "their energy is in these figures" if any(r.measured for r in shared) else "may have slowed it"
        )
        notes.append(f"Other processes kept the host busy while the command ran, and {effect}.")
    if short := [name for name in components if any(r.short and r.measured for r in components[name])]:
        notes.append(f"The run is too short for the {listed(short)} energy to be right within 2%.")
    return notes


def _ending(runs: list[Run], whole: list[Run]) -> list[str]:
    notes = []
    if len(whole) > 1:
        notes.append(
            f"Times and energies are means of {len(whole)} runs with 95% confidence intervals. "
            "Memory is the highest of any run."
        )
    if left := sum(run.left_running for run in runs):
        notes.append(f"The command left {count(left, 'process', 'processes')} running, no longer metered.")
    if len(whole) < len(runs):
        status = runs[-1].status
        if status > 0:
            outcome = f"exited with status {status}"
        elif status < 0:
            outcome = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        else:
            outcome = "was interrupted"
        notes.append(f"Run {len(runs)} {outcome}, and is left out." if whole else f"The command {outcome}.")
    return notes
