"""Pending cells as Slurm job arrays, through submitit."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from repro.errors import InputError
from repro.execution.jobs import Job
from repro.study.plan import Plan

MAX_ARRAY = 1000  # Slurm's default MaxArraySize
MAX_REQUEUES = 100
WARNING_SECONDS = 120


@dataclass(frozen=True)
class Cluster:
    partition: str | None
    gpus: str  # as in --gres=gpu:..., or 0 for none
    cpus: int
    memory: str | None
    minutes: int
    image: Path | None


class Task:
    """One element of an array: `repro run` on one cell. It stays outside the image, which has no scontrol."""

    def __init__(self, command: list[str]):
        self.command = command
        self.process: subprocess.Popen[bytes] | None = None

    def __call__(self) -> None:
        # Slurm's warning reaches every process of the job, and only this one is to act on it.
        self.process = subprocess.Popen(
            self.command, preexec_fn=lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        )
        if status := self.process.wait():
            raise subprocess.CalledProcessError(status, self.command)

    def checkpoint(self) -> Any:
        """submitit calls this when Slurm warns of a time-out or pre-emption, and then requeues the job."""
        from submitit.helpers import DelayedSubmission

        if self.process:
            self.process.terminate()
            # Not Popen.wait, whose lock the interrupted call still holds.
            with suppress(ChildProcessError):
                os.waitpid(self.process.pid, 0)
        return DelayedSubmission(Task(self.command))


def is_task() -> bool:
    """Whether this process runs one element of an array that `submit` made."""
    return os.environ.get("SUBMITIT_EXECUTOR") == "slurm"


def command(plan: Plan, job: Job, cluster: Cluster, flags: Sequence[str] = ()) -> list[str]:
    root, data_dir = job.root.absolute(), job.data_dir.absolute()
    arguments = ["-m", "repro", "run", plan.path, f"--artifacts={root}", f"--data={data_dir}"]
    arguments += [f"--only=cell_id={job.cell.id}", f"--only=experiment={job.cell.experiments[0]}"]
    arguments += [f"--set={key}={json.dumps(value)}" for key, value in plan.overrides.items()]
    arguments += [f"--plugin={plugin}" for plugin in job.plugins]
    arguments += flags
    if plan.smoke:
        arguments.append("--smoke")
    if job.cell.command:
        arguments.append("--allow-commands")  # its id holds the command, so an edited one is not selected
    if cluster.gpus == "0":
        arguments.append("--device=cpu")
    elif not job.cell.command:  # which gets all the job's GPUs
        arguments.append("--device=cuda:0")
    if not cluster.image:
        return [sys.executable, *arguments]
    needed = {
        root,
        data_dir,
        Path(plan.path).parent,
        *job.plugins,
    }
    needed.update(
        plan.beside(name)
        for name in (job.cell.folder, job.cell.unlabelled, job.cell.weights, *job.cell.inputs)
        if name
    )
    binds = [f"--bind={path}" for path in sorted(needed) if path.exists()]
    gpu = [] if cluster.gpus == "0" else ["--nv"]
    return ["apptainer", "exec", *gpu, *binds, str(cluster.image.absolute()), "python", *arguments]


def parameters(cluster: Cluster, exclusive: bool) -> dict[str, Any]:
    chosen = {
        "job_name": "repro",
        "partition": cluster.partition,
        "gres": None if cluster.gpus == "0" else f"gpu:{cluster.gpus}",
        "cpus_per_task": cluster.cpus,
        # From Slurm 22.05 to 23.02, srun does not inherit this from the job, and would give the task one CPU.
        "srun_args": [f"--cpus-per-task={cluster.cpus}"],
        "mem": cluster.memory,
        "time": cluster.minutes,
        "signal_delay_s": min(WARNING_SECONDS, 20 * cluster.minutes),
        "exclusive": exclusive or None,
    }
    return {name: value for name, value in chosen.items() if value is not None}


def check_cluster(cluster: Cluster) -> None:
    if not find_spec("submitit"):
        raise InputError("--slurm needs submitit, the `slurm` extra: pip install submitit")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("--slurm needs sbatch and srun, which are not on PATH. Submit from a login node.")
    if cluster.image and not cluster.image.is_file():
        raise InputError(f"There is no Apptainer image {cluster.image}.")


def submit(
    plan: Plan, jobs: Sequence[Job], cluster: Cluster, flags: Sequence[str]
) -> Iterator[tuple[str, int]]:
    """Yields each array's id and size. Exclusive cells get arrays of their own, which ask for whole nodes."""
    from submitit import SlurmExecutor
    from submitit.core.utils import FailedJobError

    for exclusive, scripted in itertools.product((True, False), repeat=2):
        alike = [job for job in jobs if (job.cell.exclusive, bool(job.cell.command)) == (exclusive, scripted)]
        tasks = [Task(command(plan, job, cluster, flags)) for job in alike]
        requeues = 0 if scripted else MAX_REQUEUES  # a script would start again, and time out again
        for start in range(0, len(tasks), MAX_ARRAY):
            executor = SlurmExecutor(jobs[0].root / ".slurm", max_num_timeout=requeues)
            executor.update_parameters(**parameters(cluster, exclusive))
            try:
                submitted = executor.submit_array(tasks[start : start + MAX_ARRAY])
            except FailedJobError as error:
                raise InputError(f"Slurm refused the jobs: {error}") from error
            yield submitted[0].job_id.partition("_")[0], len(submitted)
