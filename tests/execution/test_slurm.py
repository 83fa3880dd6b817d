"""What is handed to Slurm. `make test-slurm` runs it on a real one."""

import signal
import sys
from dataclasses import replace

import pytest
from submitit.slurm.slurm import _make_sbatch_string

from repro.execution import slurm
from repro.execution.jobs import Job
from repro.study.load import load_plan
from tests.support import write_study

CLUSTER = slurm.Cluster("gpu-long", "a100:1", 8, "16G", 240, None)


@pytest.fixture
def job(tmp_path):
    plan = load_plan(
        write_study(tmp_path, {"seed": [0, 1]}), ["lr=5e-4", "transforms='ab'", "blur_radius=[1, 2]"]
    )
    return plan, Job(plan.cells[1], tmp_path, "digits", tmp_path / "data", (), {}, 0)


def test_a_tasks_command_selects_its_own_cell(job):
    plan, job = job
    command = slurm.command(plan, job, CLUSTER)
    sets, filters = (
        [word.removeprefix(flag) for word in command if word.startswith(flag)]
        for flag in ("--set=", "--only=")
    )
    again = load_plan(job.root / "study.yaml", sets)
    assert (again.heading, again.select(filters)) == (plan.heading, [job.cell])
    assert command[-1] == "--device=cuda:0"


def test_an_image_gets_the_gpu_and_the_folders(job, tmp_path):
    command = slurm.command(*job, replace(CLUSTER, image=tmp_path / "my image.sif"))
    assert command[:6] == [
        "apptainer",
        "exec",
        "--nv",
        f"--bind={tmp_path}",
        f"{tmp_path}/my image.sif",
        "python",
    ]


@pytest.mark.parametrize("exclusive", [False, True])
def test_options_reach_sbatch(tmp_path, exclusive):
    script = _make_sbatch_string("true", tmp_path, **slurm.parameters(CLUSTER, exclusive))
    for option in ("partition=gpu-long", "gres=gpu:a100:1", "time=240", "mem=16G", "signal=USR2@120"):
        assert f"#SBATCH --{option}\n" in script
    assert "--cpus-per-task=8" in next(line for line in script.splitlines() if line.startswith("srun"))
    assert ("--exclusive" in script) == exclusive


def test_a_warning_lets_the_run_save_before_the_requeue(tmp_path):
    child = (
        "import os, signal, sys, time\n"
        f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(open({str(tmp_path / 'saved')!r}, 'w') and 3))\n"
        "os.kill(os.getpid(), signal.SIGUSR2); time.sleep(0.2)\n"
        "os.kill(os.getppid(), signal.SIGUSR2); time.sleep(60)"
    )
    task = slurm.Task([sys.executable, "-c", child])

    def as_submitit_does(*_):
        raise SystemExit(task.checkpoint())

    earlier = signal.signal(signal.SIGUSR2, as_submitit_does)
    try:
        with pytest.raises(SystemExit) as ended:
            task()
    finally:
        signal.signal(signal.SIGUSR2, earlier)
    assert (tmp_path / "saved").exists()
    assert ended.value.code.function.command == task.command
