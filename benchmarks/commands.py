"""Time the commands that train nothing, and their Python counterparts, on made-up results.

    python -m benchmarks.commands [FOLDER]

The small input is the demo's 12 cells, and the large one is both papers with ten times their seeds. Making
that takes minutes, so a FOLDER keeps it for the next time. Each time includes starting Python.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ruamel.yaml import YAML

from repro.errors import Exit
from repro.results import write_index
from repro.study.bundled import find_study
from repro.study.load import load_plan

STUDIES = ("fama2025", "pereira2025")
QUERY = "SELECT count(*), max(accuracy) FROM results"
REPRO = (sys.executable, "-m", "repro")
IN_PYTHON = {
    "tables": "[study.table(name) for name in study.plan.study.tables]",
    "verify": "study.verify()",
    "audit": "study.audit()",
    "query": f"study.query({QUERY!r})",
}


def with_more_seeds(name: str, factor: int, folder: Path) -> Path:
    """A copy of a bundled study with `factor` times the seeds, and so the cells, in each experiment."""
    source, yaml = find_study(name), YAML(typ="safe")
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    study = yaml.load(source)
    for experiment in study["experiments"].values():
        if "seed" not in experiment.get("set", {}):
            seeds = len(experiment.get("grid", {}).get("seed", [0])) * factor
            experiment["grid"] = experiment.get("grid", {}) | {"seed": list(range(seeds))}
    shutil.copytree(source.parent / name, folder / name)
    yaml.dump(study, folder / f"{name}.yaml")
    return folder / f"{name}.yaml"


def timed(words: Sequence[str], folder: Path) -> str:
    """A program's time and peak memory, in words, as `repro measure` gives them."""
    variables = os.environ | {"REPRO_ARTIFACTS": "runs"}
    measure = [*REPRO, "measure", "--json", "--", *words]
    done = subprocess.run(measure, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode == Exit.BAD_INPUT or "Traceback" in done.stderr:
        sys.exit(done.stderr)
    (run,) = json.loads(done.stdout.splitlines()[-1])["runs"]
    return f"{run['seconds']:5.1f} s, {run['peak_memory_bytes'] / 1e6:4.0f} MB"


def made_up(folder: Path, names: Sequence[str], factor: int) -> list[str]:
    """The files of these studies, which have a result for every cell."""
    if not folder.exists():
        fabricate = import_module("tests.tables.fabricate").fabricate
        for name in names:
            fabricate(folder / "runs", load_plan(with_more_seeds(name, factor, folder)))
        write_index(folder / "runs")  # as `run` does when it ends
    return [f"{name}.yaml" for name in names]


def time_commands(folder: Path, studies: Sequence[str], scratch: Path) -> None:
    """A command that needs a STUDY gets the last study, and the others read them all."""
    cells, last, pack = len(list(folder.glob("runs/cells/*"))), studies[-1], str(scratch / "pack.zip")
    commands = (
        ["validate", *studies],
        ["status", last],
        ["tables"],
        ["verify"],
        ["audit"],
        ["query", QUERY],
        ["advise", "--accuracy", "50"],
        ["report", "--out", str(scratch / "report.html")],
        ["pack", last, "--out", pack],
        ["merge", pack, "--artifacts", str(scratch / "merged")],
    )
    for command in commands:
        line = f"{cells:5} cells  {command[0]:9}{timed([*REPRO, *command], folder)}"
        if call := IN_PYTHON.get(command[0]):
            code = f"import repro\nfor study in map(repro.load, {list(studies)}): {call}"
            line += f"    in Python {timed([sys.executable, '-c', code], folder)}"
        print(line, flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        kept = Path(sys.argv[1]).resolve() if sys.argv[1:] else scratch
        for command in (["--help"], ["init"], ["schema"], ["doctor"], ["measure", "--", "true"]):
            print(f"{'':13}{command[0]:9}{timed([*REPRO, *command], scratch)}", flush=True)
        for size, names, factor in (("small", ["smoke"], 1), ("large", STUDIES, 10)):
            time_commands(
                kept / size, made_up(kept / size, names, factor), Path(tempfile.mkdtemp(dir=scratch))
            )


if __name__ == "__main__":
    main()
