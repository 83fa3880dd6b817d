"""Small studies, a tiny backbone, and the command line as a user would call it."""

import json
import subprocess
import sys
from pathlib import Path

from repro.store.attempts import Attempt, new_folder
from repro.study.cells import cell_ids
from repro.study.load import load_plan

CHECKOUT = Path(__file__).parents[1]
TINY = Path(__file__).with_name("tiny_plugin.py")
VICREG = CHECKOUT / "examples" / "vicreg.py"
REPRO = [sys.executable, "-m", "repro"]


def cell_id(settings):
    return cell_ids(settings)(settings.seed)


def write_study(folder, grid=None, exclusive=False, **defaults):
    """JSON is YAML."""
    study = {
        "name": "small",
        "defaults": {"dataset": "digits"} | defaults,
        "experiments": {"main": {"grid": grid or {}, "exclusive": exclusive}},
    }
    path = folder / "study.yaml"
    path.write_text(json.dumps(study, indent=1))
    return path


def plan_of(folder, text, overrides=(), smoke=False):
    path = folder / "study.yaml"
    path.write_text(text, encoding="utf-8")
    return load_plan(path, overrides, smoke)


def repro(*arguments, **keywords):
    done = subprocess.run(
        [*REPRO, *map(str, arguments)], capture_output=True, text=True, timeout=600, **keywords
    )
    done.output = done.stdout + done.stderr
    return done


def stored_attempt(root, cell, **fields):
    fields = {"data_digest": "d", "method_revision": "1", "plugin_digest": "", "status": "finished"} | fields
    attempt = Attempt(new_folder(root, cell.id), cell.id, json.dumps(cell.settings), **fields)
    attempt.save()
    return attempt
