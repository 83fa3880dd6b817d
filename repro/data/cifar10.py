"""CIFAR-10 (Krizhevsky, 2009), from the official batches or the Hugging Face hub's Parquet files."""

import codecs
import os
import pickle
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from PIL import Image

from repro.data.download import Mirror, Remote
from repro.data.pixels import decode
from repro.data.places import places
from repro.data.raw import NO_LABEL, Example, Pictures, RawDataset, Splits, pixel_key, split_digest
from repro.errors import InputError
from repro.study.datasets import Folder

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
IMAGE_SIZE = 32
# Each split's size and `split_digest`. They cover every pixel and label, in any format and order.
OFFICIAL = {
    "train": (50_000, "1af859ad1faa2191af60c09ef71777f058827316374edf965a5ebb61fb3f585c"),
    "test": (10_000, "3d33654ff0e3d1d0080454a362f68cbb3c76c7ce3e3d930e591564b92290fb2e"),
}

ARCHIVE = "cifar-10-python.tar.gz"
BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
PARQUET = r"(train|test)(-\d+-of-\d+.*)?\.parquet"
ALIASES = r"(datasets--(uoft-cs--)?)?cifar[-_]?10(-python|-batches-py)?|plain_text|snapshots"

_HUB = "https://huggingface.co/datasets/uoft-cs/cifar10/resolve/0b2714987fa478483af9968de7c934580d0bb9a2"
MIRRORS: tuple[Mirror, ...] = (
    (
        Remote(
            f"{_HUB}/plain_text/train-00000-of-00001.parquet",
            "sha256",
            "8428b53a88a11ac374111006708df51469e315a22ac6d66470afd9c78d2ae883",
        ),
        Remote(
            f"{_HUB}/plain_text/test-00000-of-00001.parquet",
            "sha256",
            "841389e6f2d64f28bf17310e430aebac20ec3ba611a3c5e231dc93c645ce84de",
        ),
    ),
    (Remote(f"https://www.cs.toronto.edu/~kriz/{ARCHIVE}", "md5", "c58f30108f718f92721af3b95e74349a"),),
)

REMEDY = "Replace it with a whole copy, or move it away to have CIFAR-10 downloaded."

_Images = Iterator[tuple[Image.Image, int, str]]  # with the label and the split


def find(data_dir: Path) -> Path | None:
    """The archive, or the folder of Parquet files or batches. One with all its files is preferred."""
    found = []
    for folder, names in places(data_dir, "cifar10", ALIASES):
        if any(name in BATCHES or re.fullmatch(PARQUET, name) for name in names):
            found.append(folder)
        if ARCHIVE in names:
            found.append(folder / ARCHIVE)
    # An interrupted download leaves a short archive, which only reading it would reveal: folders go first.
    return min(found, key=lambda path: (bool(_files(path)[1]), path.name == ARCHIVE), default=None)


def raw(path: Path) -> RawDataset:
    files, missing = _files(path)
    if missing:
        raise InputError(f"CIFAR-10 in {path} is incomplete: it lacks {', '.join(missing)}. {REMEDY}")

    def read() -> Pictures:
        for file in files:
            reader = {".parquet": _read_parquet, ".gz": _read_archive}.get(file.suffix, _read_extracted)
            try:
                for image, label, split in reader(file):
                    if image.size != (IMAGE_SIZE, IMAGE_SIZE) or label not in range(len(CLASSES)):
                        raise ValueError(f"it has a {image.width}x{image.height} image labelled {label}")
                    yield Example(pixel_key(image), int(label), split), image.tobytes()
            except Exception as error:  # tar, gzip, pickle and Arrow each have errors of their own
                raise InputError(
                    f"{file} is damaged, incomplete or not CIFAR-10: {error}. {REMEDY}"
                ) from error

    def divide(examples: list[Example]) -> Splits:
        splits = [[example for example in examples if example.split == name] for name in OFFICIAL]
        for (name, (count, digest)), split in zip(OFFICIAL.items(), splits, strict=True):
            if len(split) != count:
                raise InputError(
                    f"CIFAR-10 in {path} is {'incomplete' if len(split) < count else 'altered'}: "
                    f"its {name} split has {len(split):,} images, not {count:,}. {REMEDY}"
                )
            if split_digest(split) != digest:
                raise InputError(
                    f"CIFAR-10 in {path} is altered: the pixels or labels of its {name} split "
                    f"are not the official ones. {REMEDY}"
                )
        return Splits(train=splits[0], test=splits[1])

    return RawDataset(
        (path,), files, CLASSES, IMAGE_SIZE, sum(count for count, _ in OFFICIAL.values()), read, divide
    )


def _files(path: Path) -> tuple[list[Path], list[str]]:
    """The files to read, and the names of those that are missing."""
    if path.name == ARCHIVE:
        return [path], []
    tables = sorted(file for file in path.iterdir() if re.fullmatch(PARQUET, file.name))
    no_table = [
        f"{split}*.parquet" for split in OFFICIAL if not any(t.name.startswith(split) for t in tables)
    ]
    no_batch = [name for name in BATCHES if not (path / name).exists()]
    if tables and no_batch:
        return tables, no_table
    return [path / name for name in BATCHES], no_batch


def _read_parquet(file: Path) -> _Images:
    from repro.data.parquet_images import ParquetImages

    rows = ParquetImages([file], Folder(folder=str(file.parent), image_column="img", label_column="label"))
    for split, images in rows.parts.items():
        for image in images:
            label = rows.labels.get(image, NO_LABEL)  # a class's name, if the file lists them
            yield decode(rows.content(image)), CLASSES.index(label) if label in CLASSES else int(label), split


def _read_archive(file: Path) -> _Images:
    with tarfile.open(file, "r:gz") as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if name in BATCHES and (stream := archive.extractfile(member)):
                yield from _read_batch(stream, name)


def _read_extracted(file: Path) -> _Images:
    with file.open("rb") as stream:
        yield from _read_batch(stream, file.name)


def _read_batch(stream: IO[bytes], name: str) -> _Images:
    batch = {
        os.fsdecode(key): value for key, value in _BatchUnpickler(stream, encoding="bytes").load().items()
    }
    planes = np.frombuffer(batch["data"].state[-1], np.uint8).reshape(-1, 3, IMAGE_SIZE, IMAGE_SIZE)
    for pixels, label in zip(planes.transpose(0, 2, 3, 1), batch["labels"], strict=True):
        yield Image.fromarray(pixels), label, "test" if name == "test_batch" else "train"


class _Inert:
    """Stands in for numpy's array and dtype, and only keeps their state. An array's ends with its bytes."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _BatchUnpickler(pickle.Unpickler):
    """Reads a batch without importing or calling anything that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in the batches' protocol
            return lambda text, _: codecs.latin_1_encode(text)[0]
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
