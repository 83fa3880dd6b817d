"""Everything that can be found wrong before any training."""

import logging
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from repro.data import catalog
from repro.data.dataset import Dataset
from repro.english import count
from repro.errors import InputError
from repro.execution.devices import Card
from repro.execution.estimate import kind_of
from repro.execution.jobs import Job
from repro.execution.memory import check_memory
from repro.machine.volumes import lasting_storage_advice, vanishes
from repro.quoting import as_typed
from repro.store.attempts import validation_subject
from repro.study.evaluations import Linear
from repro.study.plan import Cell, Plan
from repro.study.registry import Registry
from repro.training.sizes import DataSizes, expected_sizes

log = logging.getLogger(__name__)

BUILT_IN_CLASSES = 10


def _known_sizes(cell: Cell) -> DataSizes | None:
    """The sizes of a built-in data set, which need no data."""
    if cell.command or cell.folder:
        return None
    return DataSizes(catalog.TRAIN_IMAGES[cell.settings["dataset"]], BUILT_IN_CLASSES)


def check_sizes(cell: Cell, data: DataSizes, registry: Registry) -> list[str]:
    """Refuse a cell that has nothing to train on. Returns what is allowed but worth saying."""
    sizes = expected_sizes(registry.settings(cell.settings), data)
    sizes.check(cell.settings["dataset"])
    return sizes.cautions(data.classes)


def check_known_sizes(cells: Sequence[Cell], registry: Registry) -> list[str]:
    """`check_sizes`, and what else needs no data, for the cells that train on a built-in data set."""
    cautions = []
    for cell in cells:
        if data := _known_sizes(cell):
            cautions += check_sizes(cell, data, registry)
            _check_validation(cell, cell.settings["dataset"] in catalog.VALIDATION_IMAGES)
    return list(dict.fromkeys(cautions))


def _check_validation(cell: Cell, data_has_some: bool) -> None:
    """Refuse a cell that would have to choose something, and has no validation images to choose on."""
    if data_has_some or cell.settings.get("validation_fraction"):
        return
    choosers = [
        f"The evaluation '{name}' chooses its penalty"
        for name, evaluation in cell.evaluations.items()
        if isinstance(evaluation, Linear) and len(evaluation.penalty) > 1
    ]
    if (cell.settings.get("stop_at") or {}).get("accuracy") is not None:
        choosers.append("stop_at judges accuracy")
    if choosers:
        other_way = ", or put a val/ folder beside test/" if cell.folder else ""
        raise InputError(
            f"{choosers[0]} on validation images, and {cell.settings['dataset']} has none. "
            f"Set validation_fraction, as in `validation_fraction: 0.1`{other_way}."
        )


def needed_memory(
    cells: Sequence[Cell], registry: Registry, native_bf16: bool, loaded: Mapping[str, DataSizes]
) -> dict[str, int]:
    """The least memory that each cell needs to train, in bytes, by cell id.

    `loaded` has the data's sizes by cell id. A cell whose sizes are not yet known is left out.
    """
    from repro.training.memory import needed_bytes  # imports torch

    by_kind: dict[Hashable, int | None] = {}
    needed = {}
    for cell in cells:
        if not cell.command and (data := loaded.get(cell.id) or _known_sizes(cell)):
            settings = registry.settings(cell.settings)
            largest_batch = max(expected_sizes(settings, data).batches, default=0)
            kind = kind_of(cell), largest_batch, settings.epochs > 0
            if kind not in by_kind:
                by_kind[kind] = needed_bytes(settings, registry, data, native_bf16)
            needed[cell.id] = by_kind[kind] or 0
    return needed


def check_fit(
    cells: Sequence[Cell],
    registry: Registry,
    cards: Sequence[Card],
    per_device: int,
    loaded: Mapping[str, DataSizes],
) -> None:
    """Refuse cells that need more memory than their GPU has."""
    needed = needed_memory(cells, registry, any(card.native_bf16 for card in cards), loaded)
    check_memory([cell for cell in cells if cell.id in needed], needed, cards, per_device)


def check_commands(plan: Plan, cells: Sequence[Cell], allowed: bool) -> None:
    """Refuse a study's own commands, and show them, unless the user has allowed them."""
    commands = list(dict.fromkeys(cell.command for cell in cells if cell.command))
    if commands and not allowed:
        raise InputError(
            f"{plan.study.name} would run {count(len(commands), 'command')} in "
            f"{as_typed([str(plan.folder.absolute())])}, with your permissions:\n"
            + "".join(f"  {as_typed(command)}\n" for command in commands)
            + "Nothing was run. If you trust them and the files that they run, add --allow-commands."
        )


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
    if any(not cell.command for cell in plan.cells):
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
        if not cell.command and cell.settings["backbone"].startswith("timm/")
    }
    if networks:
        from repro.training import pretrained  # imports torch

        for backbone, with_weights in sorted(networks):
            pretrained.fetch(backbone, with_weights)


def prepare_jobs(
    plan: Plan, cells: Sequence[Cell], root: Path, data_dir: Path, plugins: Sequence[Path], registry: Registry
) -> tuple[Plan, list[Job]]:
    """Fetch and check the data. Returns the plan with the digests just seen, and a job for each cell."""
    plan.check_files(cells)
    _fetch_pretrained(cells)
    digests = dict(plan.with_code_digests(plan.cells, registry).digests)
    datasets: dict[tuple[str, int], Dataset] = {}
    said: set[str] = set()
    sizes = {}
    for cell in (cell for cell in cells if not cell.command):
        subject, side = cell.subjects()["data_digest"], cell.settings["image_size"]
        if (subject, side) not in datasets:
            datasets[subject, side] = catalog.load(plan.dataset(cell), data_dir, side, plan.unlabelled(cell))
        dataset = datasets[subject, side]
        if subject not in said:
            said.add(subject)
            for line in dataset.summary:
                log.info("%s", line)
        digests |= {subject: dataset.digest, validation_subject(cell): dataset.validation_digest}
        sizes[cell.id] = DataSizes.of(dataset)
        check_sizes(cell, sizes[cell.id], registry)
        _check_validation(cell, dataset.validation is not None)
    plan = plan.model_copy(update={"digests": digests})
    files = tuple(plugin.resolve() for plugin in plugins)
    jobs = [
        Job(
            cell,
            root,
            "" if cell.command else plan.dataset(cell),
            data_dir,
            files,
            plan.digests_of(cell),
            sizes.get(cell.id, DataSizes(0, 0)),
            plan.unlabelled(cell),
            plan.weights(cell),
            plan.folder,
        )
        for cell in cells
    ]
    return plan, jobs
