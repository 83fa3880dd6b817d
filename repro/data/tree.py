"""The image files below a folder, less the junk that operating systems leave."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from repro.errors import InputError

READABLE = r"jpe?g|jpe|jfif|png|webp|bmp|gif|tiff?|avif|jp2|p[pgbn]m"
# These cannot be decoded. They count as images so that they are refused by name rather than left out.
UNREADABLE = r"hei[cf]|jxl|dng|cr[23]|nef|arw|dcm"
IMAGE_NAME = re.compile(rf"\.({READABLE}|{UNREADABLE})\s*$")
JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__", "@eadir"}
JUNK |= {"$recycle.bin", "system volume information", "lost+found"}


@dataclass(eq=False)
class Tree:
    """A folder, and those of its subfolders that have images somewhere below them."""

    path: Path
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    children: list["Tree"] = field(default_factory=list)

    @property
    def name(self) -> str:
        # macOS spells accents as two code points, and other systems as one.
        return unicodedata.normalize("NFC", self.path.name).strip()

    @property
    def key(self) -> str:
        return self.name.casefold()

    def flatten(self) -> tuple[list[str], list[str]]:
        images, others = list(self.images), list(self.others)
        for child in self.children:
            more_images, more_others = child.flatten()
            images += more_images
            others += more_others
        return images, others


def image_files(folder: Path) -> tuple[list[str], list[str]]:
    """The images at any depth, and the other files that are not junk."""
    return scan(folder).flatten()


def scan(path: Path, skip: Path | None = None, above: tuple[Path, ...] = ()) -> Tree:
    """The tree below `path`, without the folder whose resolved path is `skip`."""
    folder = Tree(path)
    try:
        with os.scandir(path) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        if (real := path.resolve()) in above:
            raise InputError(f"{path} links back to a folder that contains it. Remove the link.")
        for entry in entries if real != skip else ():
            name = entry.name.lower()
            if name.startswith(".") or name in JUNK:
                continue
            if entry.is_dir():
                child = scan(path / entry.name, skip, (*above, real))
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
