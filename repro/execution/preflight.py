"""Everything that can be found wrong before any training."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from repro.data import catalog
from repro.english import count
from repro.errors import InputError
from repro.execution.devices import Card
from repro.execution.estimate import kind_of
from repro.execution.jobs import Job
from repro.execution.memory import check_memory
from repro.execution.volumes import lasting_storage_advice, vanishes
from repro.store.attempts import validation_subject
from repro.study.plan import Cell, Plan
from repro.study.registry import Registry

log = logging.getLogger(__name__)


def check_sizes(cell: Cell, available: int, registry: Registry) -> list[str]:
    """Refuse a cell that has nothing to train on. Returns what is allowed but worth saying."""
    settings = registry.settings(cell.settings)
    images = settings.subset_size(available)
    where = f"{settings.method} on {settings.fraction:.4g} of {cell.settings['dataset']} ({count(images, 'image')})"
    streams = settings.streams(images)
    first = streams[0]
    if images < 2:
        raise InputError(f"{where}: a cell needs at least two. Raise fraction.")
    for stream in streams if settings.epochs else ():
        if stream.stop == stream.start:
            raise InputError(f"{where}: its {'' if stream.labelled else 'un'}labelled part would be empty.")
    if settings.epochs and not settings.batch_sizes(images):
        raise InputError(
            f"{where}: an epoch would have no step, since a step takes {first.batch_size} of the "
            f"{first.stop - first.start} that it draws from. Lower batch_size, or set drop_last: false."
        )
    return settings.cautions(images)


def check_known_sizes(cells: Sequence[Cell], registry: Registry) -> list[str]:
    """`check_sizes` for the built-in data sets, whose sizes need no data."""
    cautions = (
        caution
        for cell in cells
        if not cell.folder
        for caution in check_sizes(cell, catalog.TRAIN_IMAGES[cell.settings["dataset"]], registry)
    )
    return list(dict.fromkeys(cautions))


def check_fit(
    plan: Plan, cells: Sequence[Cell], registry: Registry, cards: Sequence[Card], per_device: int
) -> None:
    """Refuse cells that need more memory than their GPU has. This needs no data."""
    needed: dict[str, int] = {}
    check_memory(cells, needed, cards, per_device)


def check_folders(root: Path, plan: Plan) -> None:
    """The results must be writable and, for a long study, outlive a container. The cache must have a place."""
    from repro.data import cache

    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        raise InputError(
            f"Cannot write results to {root}: {error.strerror}. Name another folder with --artifacts."
        ) from error
    if plan.study.requires == "gpu" and not plan.smoke and vanishes(root):
        raise InputError(
            f"{root} would vanish with this container, and {plan.study.name} is a long study. "
            + lasting_storage_advice(root)
        )
    try:
        cache.root().mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:  # the second is for an account with no home at all
        raise InputError(
            "There is nowhere to keep decoded images: this account has no home folder that it can write. "
            "Set HOME or XDG_CACHE_HOME to a folder that you can write."
        ) from error


def prepare_jobs(
    plan: Plan, cells: Sequence[Cell], root: Path, data_dir: Path, plugins: Sequence[Path], registry: Registry
) -> tuple[Plan, list[Job]]:
    """Fetch and check the data. Returns the plan with the digests just seen, and a job for each cell."""
    digests = dict(plan.with_code_digests(plan.cells, registry).digests)
    available: dict[tuple[str | Path, int], int] = {}
    jobs = []
    for cell in cells:
        key = source, size = plan.dataset(cell), cell.settings["image_size"]
        if key not in available:
            dataset = catalog.load(source, data_dir, size)
            available[key] = len(dataset.train.labels)
            digests[cell.subjects()["data_digest"]] = dataset.digest
            digests[validation_subject(cell)] = dataset.validation_digest
            for line in dataset.summary:
                log.info("%s", line)
        check_sizes(cell, available[key], registry)
        own = {subject: digests[subject] for subject in (*cell.subjects().values(), validation_subject(cell))}
        files = tuple(plugin.resolve() for plugin in plugins)
        jobs.append(Job(cell, root, source, data_dir, files, own, available[key]))
    return plan.model_copy(update={"digests": digests}), jobs
