"""Data sets by name or by folder. The readers are imported on use, since `validate` needs only the sizes."""

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from repro.errors import InputError
from repro.study.datasets import Folder

if TYPE_CHECKING:
    from repro.data.dataset import Dataset
    from repro.data.raw import Digests

TRAIN_IMAGES: dict[str, int] = {"cifar10": 50_000, "eurosat": 19_800, "digits": 1_438}
VALIDATION_IMAGES: dict[str, int] = {"eurosat": 2_200}


def load(dataset: str | Folder, data_dir: Path, image_size: int) -> "Dataset":
    """A built-in set at its own size, or a folder of images at `image_size`."""
    from repro.data import cache, digits, download, folder, hub

    if isinstance(dataset, Folder):
        if dataset.hub:
            dataset = dataset.model_copy(update={"folder": str(hub.fetch(dataset.hub, data_dir))})
        return cache.decoded("folder", folder.raw(dataset, image_size))
    if dataset == "digits":
        return cache.decoded(dataset, digits.raw(digits.find()))
    reader = _reader(dataset)
    # Inside the lock, so as not to see half of another process's download.
    with cache.lock(dataset):
        if not (path := find(dataset, data_dir)):
            download.download(dataset, reader.MIRRORS, data_dir.expanduser())
            path = find(dataset, data_dir)
    return cache.decoded(dataset, reader.raw(path))


def folder_digests(dataset: Folder) -> "Digests":
    """The digests that `load` would give a folder now. While its files are untouched, none is opened."""
    from repro.data import cache, folder

    # A digest does not depend on the stored size, so the smallest will do.
    return cache.digests(folder.raw(dataset, image_size=1))


def find(name: str, data_dir: Path) -> Path | None:
    """The file or folder that `load` would read for a built-in set. Nothing is downloaded or checked."""
    from repro.data import digits, download

    if name == "digits":
        return digits.find()
    reader = _reader(name)
    return reader.find(data_dir.expanduser().absolute()) or reader.find(download.spare_data_dir())


def _reader(name: str) -> ModuleType:
    from repro.data import cifar10, eurosat

    if reader := {"cifar10": cifar10, "eurosat": eurosat}.get(name):
        return reader
    raise InputError(f"Unknown dataset {name!r}. Use {', '.join(TRAIN_IMAGES)} or {{folder: PATH}}.")
