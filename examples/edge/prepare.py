"""Lay out EuroSAT as a user's images might be: a few sorted into classes, and the rest unlabelled.

python prepare.py EuroSAT.zip
"""

import re
import sys
import zipfile
from pathlib import Path

EVERY = 5  # a fifth of the 27,000 images keeps the study to minutes on a CPU
IMAGES_PER_CLASS = {"labelled/train": 20, "labelled/val": 10, "labelled/test": 100, "new": 1}


def main(archive_path: str) -> None:
    folders = [folder for folder, size in IMAGES_PER_CLASS.items() for _ in range(size)]
    with zipfile.ZipFile(archive_path) as archive:
        for member in archive.namelist():
            match = re.search(r"/([A-Za-z]+)_(\d+)\.jpg$", member)
            if not match or int(match[2]) % EVERY:
                continue
            name, rank = match[1], int(match[2]) // EVERY - 1
            folder = Path(folders[rank] if rank < len(folders) else "unlabelled")
            if folder.parent.name == "labelled":
                folder /= name
            folder.mkdir(parents=True, exist_ok=True)
            (folder / Path(member).name).write_bytes(archive.read(member))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
