"""EuroSAT RGB (Helber, Bischke, Dengel and Borth, 2019), as an official archive or extracted."""

import hashlib
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from repro.data.download import Mirror, Remote
from repro.data.pixels import BrokenImage, decode
from repro.data.places import places
from repro.data.raw import Example, Pictures, RawDataset, Splits, hold_out, pixel_key
from repro.data.summary import some
from repro.data.tree import image_files
from repro.errors import InputError

CLASS_SIZES = {
    "AnnualCrop": 3000,
    "Forest": 3000,
    "HerbaceousVegetation": 3000,
    "Highway": 2500,
    "Industrial": 2500,
    "Pasture": 2000,
    "PermanentCrop": 2500,
    "Residential": 3000,
    "River": 2500,
    "SeaLake": 3000,
}
IMAGE_SIZE = 64
TEST_IMAGES = 5000
VALIDATION_IMAGES = 2200  # a tenth of the rest

ALIASES = r"(datasets--torchgeo--)?eurosat([-_]rgb)?|2750|snapshots"

_HUB = "https://huggingface.co/datasets/torchgeo/eurosat/resolve/c877bcd43f099cd0196738f714544e355477f3fd"
_ZENODO = "https://zenodo.org/records/7711810/files"
MIRRORS: tuple[Mirror, ...] = (
    (Remote(f"{_HUB}/EuroSAT.zip", "md5", "c8fa014336c82ac7804f0398fcb19387"),),
    (Remote(f"{_ZENODO}/EuroSAT_RGB.zip", "md5", "f46e308c4d50d4bf32fedad2d3d62f3b"),),
)

REMEDY = (
    "Replace it with a whole copy, or move it away to have EuroSAT downloaded. "
    "To train on these images as they are, give their folder as `dataset: {folder: PATH}`."
)


def find(data_dir: Path) -> Path | None:
    """An officially named archive (it has a checksum) before the folder made from it, then any other."""
    official = [remote.name for (remote,) in MIRRORS]
    archives = []
    for folder, names in places(data_dir, "eurosat", ALIASES):
        for name in official:
            if name in names:
                return folder / name
        # One class's name, such as Forest, could be some other data set's folder.
        if len(CLASS_SIZES.keys() & names) > (folder == data_dir):
            return folder
        archives += [folder / name for name in names if name.endswith(".zip") and _may_be_rgb(name)]
    return next(iter(archives), None)


def raw(path: Path) -> RawDataset:
    if path.is_dir():
        files = [
            file for name in CLASS_SIZES if (path / name).is_dir() for file in image_files(path / name)[0]
        ]
    else:
        files = [str(path)]

    def read() -> Pictures:
        if path.is_dir():
            names = _official_names(path, (file.removeprefix(f"{path}/") for file in files))
            return _read(path, names, lambda name: path / name)
        return _read_archive(path)

    return RawDataset(
        (path,), files, tuple(CLASS_SIZES), IMAGE_SIZE, sum(CLASS_SIZES.values()), read, _divide
    )


def _may_be_rgb(archive: str) -> bool:
    return archive.lower().startswith("eurosat") and not re.search("allbands|_ms|100", archive.lower())


def _read_archive(path: Path) -> Pictures:
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            members = {
                "/".join(member.split("/")[-2:]): member
                for member in archive.namelist()
                if re.search(r"(^|/)[^./][^/]*\.jpg$", member)
            }
            names = _official_names(path, members)
            file.seek(0)
            checksum = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
            if checksum not in [remote.checksum for (remote,) in MIRRORS]:
                raise InputError(
                    f"{path} is altered: its MD5, {checksum}, is no official archive's. {REMEDY}"
                )
            yield from _read(path, names, lambda name: archive.read(members[name]))
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or incomplete: {error}. {REMEDY}") from error


def _official_names(path: Path, present: Iterable[str]) -> dict[str, int]:
    """The label of each official file, once `present` is known to be exactly those."""
    labels = {
        f"{name}/{name}_{number}.jpg": label
        for label, (name, size) in enumerate(CLASS_SIZES.items())
        for number in range(1, size + 1)
    }
    names = set(present)
    if missing := [name for name in labels if name not in names]:
        raise InputError(
            f"EuroSAT in {path} is incomplete: it has {len(labels) - len(missing):,} of {len(labels):,} "
            f"images, and lacks {some(missing, 3)}. {REMEDY}"
        )
    if extra := sorted(names - labels.keys()):
        raise InputError(f"EuroSAT in {path} is altered: it should not have {some(extra, 3)}. {REMEDY}")
    return labels


def _read(path: Path, labels: dict[str, int], fetch: Callable[[str], Path | bytes]) -> Pictures:
    for name, label in labels.items():
        try:
            image = decode(fetch(name))
        except BrokenImage as error:
            raise InputError(f"EuroSAT in {path} is damaged: {name}: {error}. {REMEDY}") from error
        if image.size != (IMAGE_SIZE, IMAGE_SIZE):
            raise InputError(
                f"EuroSAT in {path} is altered: {name} is {image.width}x{image.height}, "
                f"not {IMAGE_SIZE}x{IMAGE_SIZE}. {REMEDY}"
            )
        yield Example(pixel_key(image), label), image.tobytes()


def _divide(examples: list[Example]) -> Splits:
    rest, test = hold_out(examples, _shares(examples, TEST_IMAGES))
    train, validation = hold_out(rest, _shares(rest, VALIDATION_IMAGES))
    return Splits(train, test, validation)


def _shares(examples: list[Example], total: int) -> dict[int, int]:
    """Divide `total` among the classes in proportion, by largest remainder."""
    sizes = Counter(example.label for example in examples)
    shares = {label: size * total // len(examples) for label, size in sizes.items()}
    by_remainder = sorted(sizes, key=lambda label: (-(sizes[label] * total % len(examples)), label))
    for label in by_remainder[: total - sum(shares.values())]:
        shares[label] += 1
    return shares
