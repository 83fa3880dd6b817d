"""`repro run`"""

import logging
import math
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from repro.cli.options import (
    ARTIFACTS,
    DATA,
    Artifacts,
    Data,
    Device,
    Jobs,
    Only,
    Plugins,
    Set,
    Shard,
    Smoke,
    Spec,
    WithPublished,
)
from repro.english import count
from repro.errors import InputError

log = logging.getLogger(__name__)

SLURM_OPTIONS = ("partition", "gpus", "cpus", "memory", "time_limit", "image")


def was_typed(context: typer.Context, name: str) -> bool:
    """Whether an option is on the command line, as opposed to a default or a variable of the environment."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def run(
    context: typer.Context,
    spec: Spec,
    only: Only = None,
    overrides: Set = None,
    smoke: Smoke = False,
    shard: Shard = None,
    with_published: WithPublished = False,
    rerun: Annotated[bool, typer.Option("--rerun", help="Train finished cells again.")] = False,
    device: Device = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Settle the most checks in this time, such as 4h.")
    ] = None,
    whole_cells: Annotated[
        bool, typer.Option("--whole-cells", help="With --budget: start no cell that would not finish.")
    ] = False,
    per_device: Jobs = None,
    allow_commands: Annotated[
        bool,
        typer.Option("--allow-commands", help="Run the study's own commands. Without it they are shown."),
    ] = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write event files to tensorboard/ in the results folder.")
    ] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the cells as a Slurm job array.")] = False,
    partition: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --slurm: the partition.")
    ] = None,
    gpus: Annotated[
        str, typer.Option(metavar="[TYPE:]N", help="With --slurm: each job's GPUs, or 0 for none.")
    ] = "1",
    cpus: Annotated[int, typer.Option(min=1, metavar="N", help="With --slurm: each job's cores.")] = 8,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="With --slurm: each job's memory, such as 16G.")
    ] = None,
    time_limit: Annotated[
        str, typer.Option(metavar="TIME", help="With --slurm: how long a job runs before it is queued again.")
    ] = "4h",
    image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --slurm: an Apptainer image.")
    ] = None,
    plugins: Plugins = None,
    artifacts: Artifacts = ARTIFACTS,
    data: Data = DATA,
) -> None:
    """Train and meter every cell that is not finished."""
    from repro.execution import launch
    from repro.execution.chosen import ChosenCells
    from repro.execution.devices import parse_devices
    from repro.execution.durations import parse_seconds
    from repro.execution.event_files import check_tensorboard
    from repro.execution.slurm import Cluster
    from repro.machine import volumes

    _refuse_idle_options(context, slurm, parse_devices(device))
    if tensorboard:
        check_tensorboard()
    budget_seconds = None if budget is None else parse_seconds(budget)
    options = launch.Options(
        device,
        parse_jobs(per_device),
        budget_seconds,
        rerun,
        tensorboard,
        allow_commands,
        with_published,
        whole_cells,
    )
    root = artifacts.expanduser()
    chosen = ChosenCells.load(spec, root, data, only or (), overrides or (), smoke, plugins or ())
    chosen = chosen.in_shard(shard)

    if slurm:
        minutes = math.ceil(parse_seconds(time_limit) / 60)
        cluster = Cluster(partition, "0" if device else gpus, cpus, memory, minutes, image)
        for array, size in launch.run_on_slurm(chosen, cluster, options):
            print(f"Submitted {count(size, 'cell')} as Slurm job {array}. Follow it with `repro status`.")
        return

    def announce(gpu: bool) -> None:
        # With no STUDY, `verify` reads what the volume holds, and needs no other mount.
        arguments = ["verify", "--artifacts", str(root)] if was_typed(context, "artifacts") else ["verify"]
        resume = [word for word in sys.argv[1:] if word != "--rerun"]
        needed = [data, Path(chosen.plan.path), *chosen.plugins]
        if notice := volumes.anonymous_volume_notice(root, needed, resume, arguments, gpu):
            log.warning("%s", notice)

    raise typer.Exit(launch.run_here(chosen, options, announce).exit_status)


def parse_jobs(typed: str | None) -> int | Literal["auto"] | None:
    if typed is None:
        return None
    if typed.strip().lower() == "auto":
        return "auto"
    if not typed.strip().isdecimal() or not int(typed):
        raise InputError(f"--jobs takes a whole number from 1 up, or auto, not '{typed}'.")
    return int(typed)


def _refuse_idle_options(context: typer.Context, slurm: bool, devices: list[str]) -> None:
    if context.params["whole_cells"] and not context.params["budget"]:
        raise InputError("--whole-cells needs --budget.")
    if not slurm:
        for name in SLURM_OPTIONS:
            if was_typed(context, name):
                raise InputError(f"--{name.replace('_', '-')} needs --slurm. Without it, training runs here.")
    elif (
        was_typed(context, "budget")
        or context.params["per_device"] not in (None, "1")
        or devices not in ([], ["cpu"])
    ):
        raise InputError("--slurm gives each cell a job of its own: leave out --budget, --jobs and --device.")
    elif devices and was_typed(context, "gpus") and context.params["gpus"] != "0":
        raise InputError("--device cpu and --gpus contradict each other. Leave one out.")
