"""Everything that can be found wrong before any training."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pynvml

from repro.data import catalog
from repro.errors import InputError
from repro.execution.driver import installed_driver, no_gpu_advice
from repro.execution.jobs import Job
from repro.execution.volumes import vanishes
from repro.study.plan import Cell, Plan
from repro.study.registry import Registry


def check_sizes(cell: Cell, available: int, registry: Registry) -> list[str]:
    """Refuse a cell that has nothing to train on. Returns what is allowed but worth saying."""
    settings = registry.settings(cell.settings)
    images = settings.subset_size(available)
    where = f"{settings.method} on {settings.fraction:.4g} of {cell.settings['dataset']} ({images} images)"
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


def _gpu_is_installed() -> bool:
    try:
        return installed_driver().devices > 0 and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    except pynvml.NVMLError:
        return False


def parse_devices(typed: str | None) -> list[str]:
    names = [name.strip().lower() for name in typed.split(",")] if typed else []
    devices = list(dict.fromkeys("cuda:0" if name == "cuda" else name for name in names))
    if devices != ["cpu"] and not all(re.fullmatch(r"cuda:\d+", device) for device in devices):
        raise InputError(f"--device takes cpu, or GPUs such as cuda:0,cuda:1, not '{typed}'.")
    return devices


def choose_devices(typed: str | None, plan: Plan) -> list[str]:
    devices = parse_devices(typed)
    if devices == ["cpu"]:
        return devices
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if count:
        for device in devices:
            if int(device.removeprefix("cuda:")) >= count:
                raise InputError(f"--device {device}: torch sees {count} GPU(s), numbered from cuda:0.")
        return devices or ["cuda:0"]
    # A GPU that torch cannot use is a fault to mend, and no reason to train on the CPU in silence.
    if devices or (not plan.smoke and (plan.study.requires == "gpu" or _gpu_is_installed())):
        raise InputError(f"{plan.study.name} is to run on a GPU, and torch sees none. {no_gpu_advice()}")
    return ["cpu"]


def check_results_folder(root: Path, plan: Plan) -> None:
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
            f"Mount a volume there: docker run -v repro-runs:{root} ..."
        )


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
        check_sizes(cell, available[key], registry)
        own = {subject: digests[subject] for subject in cell.subjects().values()}
        files = tuple(plugin.resolve() for plugin in plugins)
        jobs.append(Job(cell, root, source, data_dir, files, own, available[key]))
    return plan.model_copy(update={"digests": digests}), jobs
