"""What is handed to Slurm. `make test-slurm` runs it on a real one."""

import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from submitit.slurm.slurm import _make_sbatch_string

from repro.execution import launch, slurm
from repro.execution.chosen import ChosenCells
from repro.store.attempts import read_attempts
from repro.study.load import load_plan
from tests.execution.jobs import job_of
from tests.support import plan_of, write_study

CLUSTER = slurm.Cluster("gpu-long", "a100:1", 8, "16G", 240, None)


STUDY = """
name: x
experiments:
  main: {command: [sh, -c, 'echo "$1" > seen', sh, "{value}"], grid: {value: [%s]}}
"""


def test_a_task_runs_the_study_as_it_was_submitted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(slurm, "check_cluster", lambda _: None)
    monkeypatch.setattr(slurm, "submit", lambda jobs, cluster, _: [slurm.task(job, cluster) for job in jobs])
    chosen = ChosenCells.load(plan_of(tmp_path, STUDY % "submitted").path, Path("runs"), Path("data"))
    (task,) = launch.run_on_slurm(chosen, replace(CLUSTER, gpus="0"), launch.Options(allow_commands=True))
    (tmp_path / "study.yaml").write_text(STUDY % "edited")
    monkeypatch.chdir("/")
    task()
    assert (tmp_path / "seen").read_text() == "submitted\n"
    assert [attempt.status for attempt in read_attempts(tmp_path / "runs", chosen.cells[0].id)] == [
        "finished"
    ]


def test_an_image_gets_the_gpu_and_the_folders(tmp_path):
    job = replace(job_of(load_plan(write_study(tmp_path)).cells[0], tmp_path), study_folder=tmp_path)
    command = slurm.task(job, replace(CLUSTER, image=tmp_path / "my image.sif")).command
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
    task = slurm.Task([sys.executable, "-c", child], b"")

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
