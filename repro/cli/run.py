"""`repro run`"""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repro.cli.options import ARTIFACTS, DATA, Artifacts, Data, Device, Only, Plugins, Set, Smoke, Spec
from repro.errors import Exit, InputError

if TYPE_CHECKING:
    from repro.execution.jobs import Job

log = logging.getLogger(__name__)


def run(
    context: typer.Context,
    spec: Spec,
    only: Only = None,
    overrides: Set = None,
    smoke: Smoke = False,
    rerun: Annotated[bool, typer.Option("--rerun", help="Train finished cells again.")] = False,
    device: Device = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Settle the most checks within, say, 4h, then stop.")
    ] = None,
    per_device: Annotated[
        int, typer.Option("--jobs", min=1, metavar="N", help="Cells at once on each device.")
    ] = 1,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the cells as a Slurm job array.")] = False,
    partition: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --slurm: the partition.")
    ] = None,
    gpus: Annotated[
        str, typer.Option(metavar="[TYPE:]N", help="With --slurm: GPUs a job; 0 for none.")
    ] = "1",
    cpus: Annotated[int, typer.Option(min=1, metavar="N", help="With --slurm: cores a job.")] = 8,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="With --slurm: memory, as 16G.")] = None,
    time_limit: Annotated[
        str, typer.Option(metavar="TIME", help="With --slurm: time until a requeue.")
    ] = "4h",
    image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --slurm: an Apptainer image.")
    ] = None,
    plugins: Plugins = None,
    artifacts: Artifacts = ARTIFACTS,
    data: Data = DATA,
) -> None:
    """Train and meter every cell that is not finished."""
    from repro.analysis.validation import check_study
    from repro.execution import preflight
    from repro.execution.budget import within_budget
    from repro.execution.durations import parse_seconds
    from repro.execution.runner import Runner
    from repro.execution.slurm import Cluster, check_cluster, submit
    from repro.execution.stopping import Stop
    from repro.store.attempts import now
    from repro.store.snapshots import located, read_snapshots, save_snapshot, with_stored_digests
    from repro.study.bundled import find_study
    from repro.study.load import load_with_plugins

    stop = Stop(parse_seconds(budget) if budget else math.inf)
    root = artifacts.expanduser()
    plan, registry = load_with_plugins(find_study(spec), overrides or (), smoke, plugins or ())
    check_study(plan)
    cells = plan.select(only or ())
    preflight.check_known_sizes(cells, registry)
    if slurm:
        if budget or per_device > 1 or device not in (None, "cpu"):
            raise InputError(
                "--slurm gives each cell a job of its own: leave out --budget, --jobs and --device."
            )
        minutes = math.ceil(parse_seconds(time_limit) / 60)
        cluster = Cluster(partition, "0" if device == "cpu" else gpus, cpus, memory, minutes, image)
        check_cluster(cluster)
    else:
        for name in ("partition", "gpus", "cpus", "memory", "time_limit", "image"):
            if (source := context.get_parameter_source(name)) and source.name != "DEFAULT":
                raise InputError(f"--{name.replace('_', '-')} needs --slurm. Without it, training runs here.")
        devices = preflight.choose_devices(device, plan)
    preflight.check_results_folder(root, plan)

    plan, jobs = preflight.prepare_jobs(located(plan, root), cells, root, data, plugins or (), registry)
    save_snapshot(root, plan)
    plan = with_stored_digests(plan, read_snapshots(root))
    if rerun:
        jobs = [replace(job, not_before=now()) for job in jobs]
    pending = [job for job in jobs if not job.result()]
    log.info("%s: %d of %d cells to run.", plan.heading, len(pending), len(jobs))

    if slurm:
        for array, size in submit(plan, pending, cluster, rerun):
            print(f"Submitted {size} cells as Slurm job {array}. Follow them with `repro status`.")
        return
    with stop:
        if budget and pending:
            pending = within_budget(plan, pending, devices, registry, stop)
        failed = Runner(pending, devices, per_device, stop).run()
    raise typer.Exit(_conclude(jobs, failed))


def _conclude(jobs: list["Job"], failed: dict[str, str]) -> Exit:
    finished = sum(job.result() is not None for job in jobs)
    left = len(jobs) - finished - len(failed)
    for cell_id, reason in failed.items():
        print(f"{cell_id} failed. {reason}")
    print(f"{finished} finished, {len(failed)} failed, {left} left. Results are in {jobs[0].root}.")
    return Exit.FAILED if failed else Exit.INCOMPLETE if left else Exit.OK
