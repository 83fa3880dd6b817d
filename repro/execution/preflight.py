"""Everything that can be found wrong before any training."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from repro.data import catalog
from repro.data.dataset import Dataset
from repro.energy.power_command import own_meter
from repro.errors import InputError
from repro.execution.jobs import Job, TrainingJob
from repro.execution.scripts.job import script_jobs
from repro.machine.volumes import lasting_storage_advice, vanishes
from repro.store.attempts import validation_subject
from repro.study.plan import Cell, Plan
from repro.study.registry import Registry
from repro.training.sizes import DataSizes, expected_sizes

log = logging.getLogger(__name__)

BUILT_IN_CLASSES = 10


def training_cells(cells: Sequence[Cell]) -> list[Cell]:
    """Those that train a network here. The others run a script."""
    return [cell for cell in cells if not cell.command]


def known_sizes(cells: Sequence[Cell]) -> list[tuple[Cell, DataSizes]]:
    """The cells that train on a built-in data set, whose sizes are known before it is fetched."""
    return [
        (cell, DataSizes(catalog.TRAIN_IMAGES[cell.settings["dataset"]], BUILT_IN_CLASSES))
        for cell in training_cells(cells)
        if not cell.has_own_images
    ]


def check_known_sizes(cells: Sequence[Cell], registry: Registry) -> list[str]:
    """Check the cells that train on a built-in data set. Returns what is allowed but worth saying."""
    cautions = []
    for cell, data in known_sizes(cells):
        cautions += _check_sizes(cell, data, cell.settings["dataset"] in catalog.VALIDATION_IMAGES, registry)
    return list(dict.fromkeys(cautions))


def _check_sizes(cell: Cell, data: DataSizes, has_validation: bool, registry: Registry) -> list[str]:
    """Refuse a cell that has nothing to train on, or no images for `stop_at`. Returns its cautions."""
    settings = cell.settings
    sizes = expected_sizes(registry.settings(settings), data)
    sizes.check(settings["dataset"])
    stops_at_accuracy = (settings.get("stop_at") or {}).get("accuracy") is not None
    if stops_at_accuracy and not (has_validation or settings.get("validation_fraction")):
        other_way = ", or put a val/ folder beside test/" if cell.folder else ""
        raise InputError(
            f"stop_at judges accuracy on validation images, and {settings['dataset']} has none. "
            f"Set validation_fraction, as in `validation_fraction: 0.1`{other_way}."
        )
    return sizes.cautions(data.classes)


def check_own_meter() -> None:
    """Refuse a power command that gives no watts, which would otherwise fail every cell."""
    with ExitStack() as cleanup:
        own_meter(cleanup)


def check_folders(root: Path, plan: Plan) -> None:
    """Refuse results that cannot be written or would not last, and an account with no cache folder."""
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
    if training_cells(plan.cells):
        try:
            cache.root().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot keep decoded images in {cache.root()}: {error.strerror}. If this account has no "
                "home folder, set XDG_CACHE_HOME to a folder that it can write."
            ) from error


def _fetch_pretrained(cells: Sequence[Cell]) -> None:
    """Fetch timm's weights once, before any cell or Slurm job, and outside the meter."""
    networks = {
        (cell.settings["backbone"], cell.settings.get("pretrained", False))
        for cell in cells
        if cell.settings["backbone"].startswith("timm/")
    }
    if networks:
        from repro.training import pretrained  # imports torch

        for backbone, with_weights in sorted(networks):
            pretrained.fetch(backbone, with_weights)


def _image_size(plan: Plan, cell: Cell, registry: Registry) -> int:
    if size := cell.settings["image_size"]:
        return size
    from repro.training import pretrained  # imports torch

    weights = plan.weights(cell)
    settings = registry.settings(cell.settings | {"weights": weights and str(weights)})
    return pretrained.resolved(settings).image_size


def prepare_jobs(
    plan: Plan,
    cells: Sequence[Cell],
    root: Path,
    data_dir: Path,
    plugins: Sequence[Path],
    registry: Registry,
    allow_commands: bool = False,
) -> tuple[Plan, list[Job]]:
    """Fetch and check the data. Returns the plan with the digests just seen, and a job for each cell."""
    plan.check_files(cells)
    training = training_cells(cells)
    _fetch_pretrained(training)
    digests = dict(plan.with_code_digests(plan.cells, registry).digests)
    datasets: dict[tuple[str, int], Dataset] = {}
    said: set[str] = set()
    sizes = {}
    for cell in training:
        side = _image_size(plan, cell, registry)
        for one in cell.on_each_dataset():
            subject = one.subjects()["data_digest"]
            if (subject, side) not in datasets:
                datasets[subject, side] = catalog.load(one.dataset(plan.folder), data_dir, side)
            dataset = datasets[subject, side]
            if subject not in said:
                said.add(subject)
                for line in dataset.summary:
                    log.info("%s", line)
            digests |= {subject: dataset.digest, validation_subject(one): dataset.validation_digest}
        dataset = datasets[cell.subjects()["data_digest"], side]
        sizes[cell.id] = DataSizes.of(dataset)
        _check_sizes(cell, sizes[cell.id], dataset.validation is not None, registry)
    plan = plan.model_copy(update={"digests": digests})
    files = tuple(plugin.resolve() for plugin in plugins)
    plan, scripts = script_jobs(plan, cells, root, allow_commands)
    jobs: dict[str, Job] = {job.cell.id: job for job in scripts}
    for cell in training:
        jobs[cell.id] = TrainingJob(
            cell=cell,
            root=root,
            digests=plan.digests_of(cell),
            study_folder=plan.folder,
            data_dir=data_dir,
            data=sizes[cell.id],
            plugins=files,
            weights=plan.weights(cell),
        )
    return plan, [jobs[cell.id] for cell in cells]
