"""What metering costs a command: `repro measure` beside CodeCarbon's offline tracker.

    python -m benchmarks.meter

It takes a little over three minutes, and needs a quiet machine. The busy command keeps every allowed core at
work for 30 s, so that the meter has no spare core, and counts the work that it gets done.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from repro.energy.neighbours import why_not_quiet
from repro.energy.ratings import SILENT_TRACKER
from repro.machine.host import allowed_cores, cpu_name
from repro.render.grid import Grid
from repro.render.terminal import Paragraph, show

STARTS = 3

BUSY = """
import json, multiprocessing, sys, time

def work(seconds):
    loops, cpu_seconds, began = 0, time.process_time(), time.monotonic()
    while time.monotonic() - began < seconds:
        sum(range(20_000))
        loops += 1
    wall_seconds = time.monotonic() - began
    return loops / wall_seconds, (time.process_time() - cpu_seconds) / wall_seconds

seconds, cores = float(sys.argv[1]), int(sys.argv[2])
with multiprocessing.get_context("fork").Pool(cores) as pool:
    pace, busy = map(sum, zip(*pool.map(work, [seconds] * cores, chunksize=1)))
print(json.dumps({"loops_a_second": pace, "share_of_cores": busy / cores}))
"""

# The offline tracker at its default pace, with every output and network option pinned off.
CODECARBON = f"""
import subprocess, sys
from codecarbon import OfflineEmissionsTracker
tracker = OfflineEmissionsTracker(**{SILENT_TRACKER!r})
tracker.start()
subprocess.run(sys.argv[1:], check=True)
tracker.stop()
assert tracker.final_emissions_data.energy_consumed > 0
"""

METERS = {
    "no meter": [],
    "repro measure": [sys.executable, "-m", "repro", "measure", "--"],
    "CodeCarbon, offline": [sys.executable, "-c", CODECARBON],
}


@dataclass(frozen=True)
class Timing:
    wall_seconds: float  # from the meter's start to its exit
    output: str


def timed(command: list[str], cache: str) -> Timing:
    variables = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("CODECARBON_")
    }
    began = time.monotonic()
    child = subprocess.run(command, env=variables | {"XDG_CACHE_HOME": cache}, capture_output=True, text=True)
    if child.returncode:
        sys.exit(child.stderr)
    return Timing(time.monotonic() - began, child.stdout)


def summary(timings: list[Timing]) -> dict[str, float]:
    rounds = [json.loads(timing.output) | {"wall_seconds": timing.wall_seconds} for timing in timings]
    return {name: statistics.fmean(figures[name] for figures in rounds) for name in rounds[0]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=30, help="the busy command's length")
    parser.add_argument("--rounds", type=int, default=2, help="its runs under each meter")
    options = parser.parse_args()
    cores, cautions = allowed_cores(), why_not_quiet()
    busy = [sys.executable, "-c", BUSY, str(options.seconds), str(cores)]

    with tempfile.TemporaryDirectory() as cache:
        first_seconds = timed([*METERS["repro measure"], "true"], cache).wall_seconds
        start_seconds = {
            name: statistics.median(timed([*meter, "true"], cache).wall_seconds for _ in range(STARTS))
            for name, meter in METERS.items()
        }
        timings: dict[str, list[Timing]] = {name: [] for name in METERS}
        order = list(METERS)
        for _ in range(options.rounds):
            for name in order:
                timings[name].append(timed([*METERS[name], *busy], cache))
            order.reverse()  # so that a steady drift of the machine favours none

    bare, rows = summary(timings["no meter"]), []
    for name in METERS:
        own = summary(timings[name])
        paces = [summary([timing])["loops_a_second"] for timing in timings[name]]
        rows.append(
            [
                name,
                f"{start_seconds[name]:.2f} s",
                f"{bare['share_of_cores'] / own['share_of_cores'] - 1:+.2%}",
                f"{bare['loops_a_second'] / own['loops_a_second'] - 1:+.2%}",
                f"{(max(paces) - min(paces)) / own['loops_a_second']:.2%}",
                f"{own['wall_seconds'] - bare['wall_seconds']:+.2f} s",
            ]
        )
    notes = [
        f"`true`: the median of {STARTS} starts.",
        f"The first `repro measure` on a host, with nothing cached, took {first_seconds:.2f} s.",
        "CPU time lost: the share of the cores that the busy command did not get.",
        "Slowdown: by the work that it got done, which also follows the machine's own changes of speed.",
        "Noise: the range of that work over the rounds of one row.",
        "Added: to the whole command line, with the meter's start and report.",
    ]
    title = f"{options.rounds} rounds of {options.seconds:g} s on {cores} cores of {cpu_name()}"
    headings = ["meter", "`true`", "CPU time lost", "slowdown", "noise", "added"]
    show(Grid(title, headings, rows, 1, notes))
    show(*(Paragraph(f"The machine was not quiet: {reason}.", "warning") for reason in cautions))


if __name__ == "__main__":
    main()
