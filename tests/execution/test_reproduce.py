"""scripts/reproduce-on-gpu.sh, with a program that notes each run in place of making it."""

import os
import subprocess
import sys

import pytest

from repro.study.bundled import find_study
from repro.study.load import load_plan
from tests.support import CHECKOUT

PYTHON = f"""#!/bin/sh
[ "$1" = -c ] && exec "{sys.executable}" "$@"
echo "$@" >> "$0.log"
exit $STATUS
"""


def reproduce(folder, budget, status):
    (python := folder / "python").write_text(PYTHON)
    python.chmod(0o755)
    (log := folder / "python.log").touch()
    variables = os.environ | {"PYTHON": str(python), "STATUS": str(status)}
    done = subprocess.run([CHECKOUT / "scripts/reproduce-on-gpu.sh", budget, "--smoke"], env=variables)
    return done.returncode, [line.split()[3:] for line in log.read_text().splitlines()]


def test_each_stage_selects_cells_and_gets_the_time_that_is_left(tmp_path):
    status, runs = reproduce(tmp_path, "30m", 3)
    plans = {name: load_plan(find_study(name)) for name in ("fama2025", "pereira2025")}
    assert status == 0 and {study for study, *_ in runs} == set(plans)
    for study, *words in runs:
        assert plans[study].select([word[7:] for word in words if word.startswith("--only=")])
        assert words[-5:-2] == ["--with-published", "--whole-cells", "--budget"] and words[-1] == "--smoke"
        assert 1700 < int(words[-2].removesuffix("s")) <= 1800


@pytest.mark.parametrize(
    ("budget", "status", "ends"), [("30s", 0, (0, 0)), ("soon", 0, (2, 0)), ("1h", 2, (2, 1))]
)
def test_it_stops_without_time_or_on_a_fault_that_every_stage_would_meet(tmp_path, budget, status, ends):
    code, runs = reproduce(tmp_path, budget, status)
    assert (code, len(runs)) == ends
