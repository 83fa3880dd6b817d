"""Data sets by name or by folder. The readers are imported on use, since `validate` needs only the sizes."""

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from repro.errors import InputError

if TYPE_CHECKING:
    from repro.data.dataset import Dataset
    from repro.data.raw import Digests

TRAIN_IMAGES: dict[str, int] = {"cifar10": 50_000, "eurosat": 19_800, "digits": 1_438}
VALIDATION_IMAGES: dict[str, int] = {"eurosat": 2_200}


def load(dataset: str | Path, data_dir: Path, image_size: int, unlabelled: Path | None = None) -> "Dataset":
    """A built-in set (a name) at its own size, or a folder of images (a Path) at `image_size`.

    `unlabelled` is a further folder, whose images join a folder's without labels:

        load(Path("labelled"), data_dir, 64, unlabelled=Path("camera")).unlabelled.shape  # (N, 64, 64, 3)
    """
    from repro.data import cache, digits, download, folder

    if isinstance(dataset, Path):
        return cache.decoded("folder", folder.raw(dataset, unlabelled, image_size))
    if unlabelled:
        raise InputError(f"Unlabelled images go with a folder of your own, not with {dataset}.")
    if dataset == "digits":
        return cache.decoded(dataset, digits.raw(digits.find()))
    reader = _reader(dataset)
    # Inside the lock, so as not to see half of another process's download.
    with cache.lock(dataset):
        if not (path := find(dataset, data_dir)):
            download.download(dataset, reader.MIRRORS, data_dir.expanduser())
            path = find(dataset, data_dir)
    return cache.decoded(dataset, reader.raw(path))


def folder_digests(path: Path, unlabelled: Path | None = None) -> "Digests":
    """The digests that `load` would give a folder now. While its files are untouched, none is opened."""
    from repro.data import cache, folder

    # A digest does not depend on the stored size, so the smallest will do.
    return cache.digests(folder.raw(path, unlabelled, image_size=1))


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
