"""Time the analysis commands on made-up results the size of both full studies, and at ten times that.

Run from the checkout: python -m benchmarks.analysis
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from ruamel.yaml import YAML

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


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    fabricate = import_module("tests.analysis.fabricate").fabricate
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch) / "runs"
            studies = [with_more_seeds(name, factor, Path(scratch)) for name in STUDIES]
            plans = [fabricate(root, load_plan(study)) for study in studies]
            largest = max(zip(plans, studies, strict=True), key=lambda pair: len(pair[0].cells))[1]
            for command in (["status", str(largest)], ["tables"], ["verify"], ["audit"], ["query", QUERY]):
                wall, cpu = time.perf_counter(), cpu_seconds()
                done = subprocess.run(
                    [sys.executable, "-m", "repro", *command, "--artifacts", root],
                    capture_output=True,
                    text=True,
                )
                if not done.stdout:
                    sys.exit(done.stderr)
                print(
                    f"{sum(len(plan.cells) for plan in plans):5} cells  {command[0]:7}"
                    f"{time.perf_counter() - wall:6.1f} s  ({cpu_seconds() - cpu:.1f} s of CPU)",
                    flush=True,
                )


if __name__ == "__main__":
    main()
