"""Pending cells as Slurm job arrays, through submitit."""

import itertools
import os
import pickle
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
    """One element of an array. It stays outside the image, which has no scontrol.

    Its command reads the job as it was submitted, so a study that is edited meanwhile changes nothing.
    """

    def __init__(self, command: list[str], submitted: bytes):
        self.command, self.submitted = command, submitted
        self.process: subprocess.Popen[bytes] | None = None

    def __call__(self) -> None:
        # Slurm's warning reaches every process of the job, and only this one is to act on it.
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN),
        )
        self.process.communicate(self.submitted)
        if self.process.returncode:
            raise subprocess.CalledProcessError(self.process.returncode, self.command)

    def checkpoint(self) -> Any:
        """submitit calls this when Slurm warns of a time-out or pre-emption, and then requeues the job."""
        from submitit.helpers import DelayedSubmission

        if self.process:
            self.process.terminate()
            # Not Popen.wait, whose lock the interrupted call still holds.
            with suppress(ChildProcessError):
                os.waitpid(self.process.pid, 0)
        return DelayedSubmission(Task(self.command, self.submitted))


def task(job: Job, cluster: Cluster, tensorboard: bool = False) -> Task:
    command = [sys.executable, "-m", "repro.cli.slurm_task"]
    if cluster.image:
        binds = [f"--bind={path}" for path in sorted({job.root, *job.paths}) if path.exists()]
        gpu = [] if cluster.gpus == "0" else ["--nv"]
        command[:1] = ["apptainer", "exec", *gpu, *binds, str(cluster.image.absolute()), "python"]
    return Task(command, pickle.dumps((job, "cpu" if cluster.gpus == "0" else "cuda:0", tensorboard)))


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


def submit(jobs: Sequence[Job], cluster: Cluster, tensorboard: bool) -> Iterator[tuple[str, int]]:
    """Yields each array's id and size. Exclusive cells get arrays of their own, which ask for whole nodes."""
    from submitit import SlurmExecutor
    from submitit.core.utils import FailedJobError

    for exclusive, resumes in itertools.product((True, False), (False, True)):
        alike = [job for job in jobs if (job.cell.exclusive, job.epochs is not None) == (exclusive, resumes)]
        tasks = [task(job, cluster, tensorboard) for job in alike]
        requeues = MAX_REQUEUES if resumes else 0  # a script would start again, and time out again
        for start in range(0, len(tasks), MAX_ARRAY):
            executor = SlurmExecutor(jobs[0].root / ".slurm", max_num_timeout=requeues)
            executor.update_parameters(**parameters(cluster, exclusive))
            try:
                submitted = executor.submit_array(tasks[start : start + MAX_ARRAY])
            except FailedJobError as error:
                raise InputError(f"Slurm refused the jobs: {error}") from error
            yield submitted[0].job_id.partition("_")[0], len(submitted)
