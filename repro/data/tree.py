"""Which files in a folder of images count, and the class and split of each."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from repro.data.source import some
from repro.errors import InputError

READABLE = r"jpe?g|jpe|jfif|png|webp|bmp|gif|tiff?|avif|jp2|p[pgbn]m"
# These cannot be decoded. They count as images so that they are refused by name rather than left out.
UNREADABLE = r"hei[cf]|jxl|dng|cr[23]|nef|arw|dcm"
IMAGE_NAME = re.compile(rf"\.({READABLE}|{UNREADABLE})\s*$")
JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__", "@eadir"}
JUNK |= {"$recycle.bin", "system volume information", "lost+found"}
ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
}
EXPECTED = "Expected CLASS/image.jpg, or train/CLASS/image.jpg and test/CLASS/image.jpg."


class ImageFile(NamedTuple):
    path: str
    label: int
    test: bool


class Listing(NamedTuple):
    classes: tuple[str, ...]
    images: list[ImageFile]
    unused: list[str]  # files and folders that are neither read nor junk


@dataclass
class _Folder:
    """A folder, and those of its subfolders that have images somewhere below them."""

    path: Path
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    children: list["_Folder"] = field(default_factory=list)

    def flatten(self) -> tuple[list[str], list[str]]:
        images, others = list(self.images), list(self.others)
        for child in self.children:
            more_images, more_others = child.flatten()
            images += more_images
            others += more_others
        return images, others


def image_files(folder: Path) -> tuple[list[str], list[str]]:
    """The images at any depth, and the other files that are not junk."""
    return _scan(folder).flatten()


def listing(root: Path) -> Listing:
    unused: list[str] = []

    def unwrap(folder: _Folder) -> _Folder:
        """Pass the levels that unzipping adds, noting what lies outside any class."""
        unused.extend(folder.images + folder.others)
        only = folder.children[0] if len(folder.children) == 1 else None
        return unwrap(only) if only and only.children else folder

    top = unwrap(_scan(root))
    if pair := _train_and_test(top):
        unused += [str(child.path) for child in top.children if child not in pair]
    splits = [unwrap(split) for split in pair] or [top]
    classes = [_classes(split) for split in splits]
    if len(classes[0]) < 2:
        raise InputError(f"{splits[0].path} has images of only one class. {EXPECTED}")
    if odd := sorted(classes[0].keys() ^ classes[-1].keys()):
        paths = [str((classes[0] | classes[-1])[key][0].path) for key in odd]
        raise InputError(
            f"{splits[0].path} and {splits[-1].path} must have images of the same classes, but only one has "
            f"{some(paths)}. Rename, fill or remove those folders."
        )

    keys, images = sorted(classes[0]), []
    for test, folders in zip((False, True), classes, strict=False):
        for label, key in enumerate(keys):
            for folder in folders[key]:
                files, others = folder.flatten()
                images += [ImageFile(file, label, test) for file in files]
                unused += others
    return Listing(tuple(_name(classes[0][key][0]) for key in keys), images, unused)


def _train_and_test(top: _Folder) -> tuple[_Folder, ...]:
    """The folders of the two splits, or nothing if `top` holds classes."""
    named: dict[str, list[_Folder]] = {"train": [], "test": [], "val": []}
    for child in top.children:
        for role in {ROLES[word] for word in re.findall("[a-z]+", _key(child)) if word in ROLES}:
            named[role].append(child)
    train, test = named["train"], named["test"] or named["val"]
    # seg_train/ and seg_test/ are splits; bullet_train/ and test_tube/, among other classes, are not.
    alone = sum(map(len, named.values())) >= len(top.children)
    if train and test and (alone or any(folder.children for folder in train + test)):
        if len(train + test) > 2 or train == test:
            paths = [str(folder.path) for folder in train + test]
            raise InputError(f"Cannot tell which two of {some(paths)} to train and test on. {EXPECTED}")
        return train[0], test[0]

    for child in top.children:
        # Beside bus/ and car/, a train/ that holds images and no folders is a class.
        if _key(child) in ROLES and (child.children or _key(child) != "train"):
            raise InputError(
                f"Cannot tell whether {child.path} is a class or a split. Rename it if a class. {EXPECTED}"
            )
        if len({ROLES.get(_key(folder)) for folder in child.children} - {None}) > 1:
            raise InputError(f"{child.path} has splits inside what would be a class. {EXPECTED}")
    return ()


def _classes(split: _Folder) -> dict[str, list[_Folder]]:
    if not split.children:
        raise InputError(f"{split.path} has no class folders with images in them. {EXPECTED}")
    classes: dict[str, list[_Folder]] = {}
    for child in split.children:
        twins = classes.setdefault(_key(child), [])
        if twins and _name(twins[0]) != _name(child):
            raise InputError(f"{twins[0].path} and {child.path} differ only in case. Merge or rename them.")
        twins.append(child)
    return classes


def _key(folder: _Folder) -> str:
    return _name(folder).casefold()


def _name(folder: _Folder) -> str:
    # macOS spells accents as two code points, and other systems as one.
    return unicodedata.normalize("NFC", folder.path.name).strip()


def _scan(path: Path, above: tuple[Path, ...] = ()) -> _Folder:
    folder = _Folder(path)
    try:
        with os.scandir(path) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        if (real := path.resolve()) in above:
            raise InputError(f"{path} links back to a folder that contains it. Remove the link.")
        for entry in entries:
            name = entry.name.lower()
            if name.startswith(".") or name in JUNK:
                continue
            if entry.is_dir():
                child = _scan(path / entry.name, (*above, real))
                if child.images or child.children:
                    folder.children.append(child)
                elif child.others:
                    folder.others.append(entry.path)
            elif entry.is_symlink() and not Path(entry.path).exists():
                raise InputError(f"{entry.path} links to something that is not there. Restore or remove it.")
            elif IMAGE_NAME.search(name) and entry.is_file():
                folder.images.append(entry.path)
            else:
                folder.others.append(entry.path)
    except OSError as error:
        raise InputError(f"Cannot read the image folder {path}: {error.strerror}.") from error
    return folder
