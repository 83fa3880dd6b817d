"""Time the analysis commands on made-up results the size of both full studies, and at ten times that.

Run from the checkout: python -m benchmarks.analysis
"""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from ruamel.yaml import YAML

from repro.results import write_index
from repro.study.bundled import find_study
from repro.study.load import load_plan

STUDIES = ("fama2025", "pereira2025")
QUERY = "SELECT count(*), max(accuracy) FROM results"


def with_more_seeds(name: str, factor: int, folder: Path) -> Path:
    """A copy of a bundled study with `factor` times the seeds, and so the cells, in each experiment."""
    source, yaml = find_study(name), YAML(typ="safe")
    yaml.representer.sort_base_mapping_type_on_output = False
    study = yaml.load(source)
    for experiment in study["experiments"].values():
        if "seed" not in experiment.get("set", {}):
            seeds = len(experiment.get("grid", {}).get("seed", [0])) * factor
            experiment["grid"] = experiment.get("grid", {}) | {"seed": list(range(seeds))}
    shutil.copytree(source.parent / name, folder / name)
    yaml.dump(study, folder / f"{name}.yaml")
    return folder / f"{name}.yaml"


def timed(command: list[str], folder: Path) -> str:
    """A command's time and peak memory, in words, as `repro measure` gives them."""
    repro = [sys.executable, "-m", "repro"]
    words = [*repro, "measure", "--json", "--", *repro, *command, "--artifacts", "runs"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    *output, figures = done.stdout.splitlines()
    if not output:
        sys.exit(done.stderr)
    (run,) = json.loads(figures)["runs"]
    megabytes = run["peak_memory_bytes"] / 1e6
    return f"{run['seconds']:5.1f} s ({run['cpu_seconds']:.1f} s of CPU), {megabytes:.0f} MB"


def main() -> None:
    fabricate = import_module("tests.tables.fabricate").fabricate
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            studies = [with_more_seeds(name, factor, folder) for name in STUDIES]
            plans = [fabricate(folder / "runs", load_plan(study)) for study in studies]
            write_index(folder / "runs")  # as `run` does when it ends
            largest = max(zip(plans, studies, strict=True), key=lambda pair: len(pair[0].cells))[1]
            cells = sum(len(plan.cells) for plan in plans)
            commands = (
                ["status", str(largest)],
                ["tables"],
                ["verify"],
                ["audit"],
                ["query", QUERY],
                ["report"],
            )
            for command in commands:
                print(f"{cells:5} cells  {command[0]:7}{timed(command, folder)}", flush=True)


if __name__ == "__main__":
    main()
