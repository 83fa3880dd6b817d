"""A run of a study from end to end: its checks, and then its unfinished cells, here or on Slurm."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from repro.energy.neighbours import why_not_quiet
from repro.english import count, listed
from repro.errors import InputError
from repro.execution import preflight, slurm
from repro.execution.budget import within_budget
from repro.execution.chosen import ChosenCells
from repro.execution.devices import (
    Card,
    check_gpus,
    choose_command_devices,
    choose_devices,
    gpu_is_installed,
    parse_devices,
)
from repro.execution.estimate import forecast
from repro.execution.jobs import Job, TrainingJob
from repro.execution.locks import has_host_lock, lock_host
from repro.execution.memory import MemoryNeeds
from repro.execution.packing import Packing, most_at_once, packs_by_default
from repro.execution.runner import POLL_SECONDS, Runner
from repro.execution.scripts.job import check_commands
from repro.execution.states import spared_by_published
from repro.execution.stopping import Stop
from repro.execution.summary import Summary
from repro.render.summary import show_results
from repro.results import Results, write_index
from repro.store.attempts import now
from repro.store.cells import StoredCells
from repro.store.snapshots import read_snapshots, save_snapshot, with_stored_digests
from repro.study.bundled import published_folder
from repro.study.plan import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """How to run on this machine."""

    device: str | None = None
    per_device: int | Literal["auto"] | None = None
    budget_seconds: float | None = None
    rerun: bool = False
    tensorboard: bool = False
    allow_commands: bool = False
    with_published: bool = False
    whole_cells: bool = False


def run_here(chosen: ChosenCells, options: Options, announce: Callable[[bool], None]) -> Summary:
    """Check the chosen cells, fetch their data, run those that are left, and print how they ended.

    `announce` is called before any download, and is told whether a GPU is used.
    """
    root, stop = chosen.root, Stop(options.budget_seconds)
    check_commands(chosen.plan, chosen.cells, options.allow_commands)
    with stop:
        host_lock = _wait_for_host(root, stop)
    with host_lock:
        if stop.due:
            log.info("Stopped before any cell began.")
            return Summary(root, left=len(chosen.cells))

        # Check all that needs no data.
        devices, cards = _devices(chosen, options.device)
        preflight.check_folders(root, chosen.plan)
        preflight.check_own_meter()
        needs = MemoryNeeds(chosen.registry, cards)
        asked = options.per_device if isinstance(options.per_device, int) else 1
        if cards:
            untrained = chosen.cells if options.rerun else chosen.untrained(options.with_published)
            needs.check(preflight.known_sizes(untrained), asked)
        announce(devices != ["cpu"] and gpu_is_installed())

        # Fetch the data, and find the work that is left.
        plan, jobs = _fetch_and_record(chosen, options)
        pending = _pending(chosen, jobs, lambda: why_not_quiet([card.uuid for card in cards]))
        training = [job for job in pending if isinstance(job, TrainingJob) and job.epochs_left()]
        needs.check([(job.cell, job.data) for job in training if job.cell.has_own_images], asked)

        # Decide how many cells run at once, and which come first.
        packing = _packing(chosen, pending, devices, cards, needs, options)
        _say_how_cells_run(pending, packing, options)
        turns = [(pending, packing)]
        if options.budget_seconds and pending:
            with stop:
                stored = StoredCells(plan, root, published_folder() if options.with_published else None)
                fitting, rest = within_budget(chosen, stored.attempts, pending, packing, stop)
            turns = [(fitting, packing)]
            if rest and not options.whole_cells:
                log.info("Any time left goes to the others, cheapest first. The next run resumes them.")
                # Cells that divide a GPU's last minutes would all be cut short.
                turns.append((rest, Packing(devices) if packing.shares_gpus else packing))

    failed: dict[str, str] = {}
    with stop:
        named = options.device is not None
        for queue, packing in turns:
            failed |= Runner(queue, packing, stop, cards, options.tensorboard, named).run()

    summary = Summary.of(root, jobs, failed, published=len(chosen.cells) - len(jobs))
    print(*summary.lines(), sep="\n")
    if not stop.signalled:
        _show_results(Results(plan, root, options.with_published, chosen.lineage), chosen)
    return summary


def _packing(
    chosen: ChosenCells,
    pending: Sequence[Job],
    devices: Sequence[str],
    cards: Sequence[Card],
    needs: MemoryNeeds,
    options: Options,
) -> Packing:
    if isinstance(options.per_device, int):
        packed = sum(not job.cell.exclusive for job in pending)
        return Packing(devices, max(1, min(options.per_device, math.ceil(packed / len(devices)))))
    if options.per_device == "auto" or packs_by_default(chosen.plan, chosen.lineage.metered_cells()):
        return Packing(devices, most_at_once(pending, devices, cards, needs))
    return Packing(devices)


def _say_how_cells_run(pending: Sequence[Job], packing: Packing, options: Options) -> None:
    several = len(packing.devices) > 1 or options.per_device not in (None, 1)
    if several and pending and all(job.cell.exclusive for job in pending):
        log.info("These cells are exclusive, so they run one at a time, on the first device.")
    elif packing.per_device > 1 and not isinstance(options.per_device, int):
        log.info("Running %d cells at once, apart from exclusive ones. --jobs sets that.", packing.workers)
    elif options.per_device == "auto" and len(pending) > packing.workers:
        log.info("One cell runs at a time on each device. More need cores, memory and, on a GPU, MPS.")


def _show_results(results: Results, chosen: ChosenCells) -> None:
    """Print the tables and verdicts, since a container's log may be all that its user sees of them."""
    if not (results.plan.study.tables or results.plan.study.claims):
        return
    if not (lock := lock_host(chosen.root, exclusive=False)):
        log.info("The tables are left to `repro verify`, so as not to disturb another run's exclusive cell.")
        return
    with lock:
        print()
        write_index(chosen.root)
        try:
            show_results(results, chosen.only)
        except InputError as error:  # the exit status is about the cells
            log.warning("The tables cannot be shown: %s", error)


def run_on_slurm(chosen: ChosenCells, cluster: slurm.Cluster, options: Options) -> Iterator[tuple[str, int]]:
    """Submit the cells that are left. Yields each job array's id and size."""
    check_commands(chosen.plan, chosen.cells, options.allow_commands)
    slurm.check_cluster(cluster)
    preflight.check_folders(chosen.root, chosen.plan)
    chosen = replace(chosen, root=chosen.root.absolute(), data_dir=chosen.data_dir.absolute())
    _, jobs = _fetch_and_record(chosen, options)
    pending = _pending(chosen, jobs, lambda: [])  # an exclusive cell gets a node to itself
    return slurm.submit(pending, cluster, options.tensorboard)


def run_submitted(job: Job, device: str, tensorboard: bool) -> Summary:
    """On a node, run a job that `run_on_slurm` submitted. A script gets all the GPUs that Slurm gave."""
    with Stop() as stop:
        cards = check_gpus([device]) if isinstance(job, TrainingJob) else []
        failed = Runner(
            [job], Packing([device]), stop, cards, tensorboard, devices_named=device == "cpu"
        ).run()
    summary = Summary.of(job.root, [job], failed)
    print(*summary.lines(), sep="\n")
    return summary


def estimate_here(chosen: ChosenCells, options: Options) -> tuple[Plan, dict[str, Any]]:
    """The plan with its current digests, and what its unfinished cells would cost on this machine."""
    # With no lock there to wait for, none is made: a reading command writes nothing among the results.
    # Signals are not caught during the wait, so Ctrl-C ends the command before it times anything.
    with _wait_for_host(chosen.root, Stop()) if has_host_lock(chosen.root) else nullcontext():
        devices, cards = _devices(chosen, options.device)
        plan, jobs = chosen.prepare()
        pending = [job for job in _own(plan, jobs, chosen, options) if not job.result()]
        packing = _packing(chosen, pending, devices, cards, MemoryNeeds(chosen.registry, cards), options)
        return plan, forecast(pending, packing, chosen.registry)


def _devices(chosen: ChosenCells, typed: str | None) -> tuple[list[str], list[Card]]:
    """The devices to run on, and those of them that are GPUs on which torch will train."""
    if not preflight.training_cells(chosen.cells):
        return choose_command_devices(typed, chosen.plan), []
    likely = parse_devices(typed) or ["cuda:0"]
    with ThreadPoolExecutor(1) as pool:
        # Another process tries the GPUs. It takes seconds to import torch, and so does this one.
        tried = pool.submit(check_gpus, likely) if gpu_is_installed() else None
        devices = choose_devices(typed, chosen.plan)
        return devices, tried.result() if tried and devices == likely else check_gpus(devices)


def _wait_for_host(root: Path, stop: Stop) -> AbstractContextManager[object]:
    """Take the host's lock: trying a GPU or decoding images would spoil another run's exclusive cell."""
    if not os.access(root, os.W_OK):  # no run can have begun there
        return nullcontext()
    if not (lock := lock_host(root, exclusive=False)):
        log.info("Waiting for an exclusive cell of another run on this host.")
        while not stop.due and not (lock := lock_host(root, exclusive=False)):
            time.sleep(POLL_SECONDS)
    return lock or nullcontext()


def _fetch_and_record(chosen: ChosenCells, options: Options) -> tuple[Plan, list[Job]]:
    """Fetch the data, and store the study as it is now. Returns its plan, and the user's own jobs."""
    plan, jobs = chosen.prepare(options.allow_commands)
    save_snapshot(chosen.root, plan)
    if options.rerun:
        jobs = [replace(job, not_before=now()) for job in jobs]
    return with_stored_digests(plan, read_snapshots(chosen.root)), _own(plan, jobs, chosen, options)


def _own(plan: Plan, jobs: Sequence[Job], chosen: ChosenCells, options: Options) -> list[Job]:
    """The jobs that no published result spares, with every first seed before any second one."""
    spared = spared_by_published(plan, chosen.root) if options.with_published else set()

    def turn(job: Job) -> tuple[bool, bool, int]:
        # Of the later seeds the exclusive ones come last, since each makes all other cells wait.
        rank = chosen.seed_ranks[job.cell.id]
        return rank > 0, rank > 0 and job.cell.exclusive, rank

    return sorted((job for job in jobs if job.cell.id not in spared), key=turn)


def _pending(chosen: ChosenCells, jobs: Sequence[Job], why_busy: Callable[[], list[str]]) -> list[Job]:
    """The jobs with work left. A spoiled cell gets one more try in each run that finds the machine quiet."""
    if spoiled := sum(bool(job.spoiled() or job.spoiled_evaluations()) for job in jobs):
        cells = count(spoiled, "spoiled exclusive cell")
        if reasons := why_busy():
            log.warning("Leaving %s for a later run, since this machine is busy: %s.", cells, listed(reasons))
        else:
            log.info("Measuring %s again.", cells)
            jobs = [_again_if_spoiled(job) for job in jobs]
    pending = [job for job in jobs if not job.result()]
    log.info("%s: %d of %s to run.", chosen.plan.heading, len(pending), count(len(chosen.cells), "cell"))
    return pending


def _again_if_spoiled(job: Job) -> Job:
    if job.spoiled():
        return replace(job, not_before=now())
    for path in job.spoiled_evaluations():
        path.unlink(missing_ok=True)  # it is then computed again from the weights, with no training
    return job
