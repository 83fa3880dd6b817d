"""Labels in a CSV file: a row for each image, with its class or with a column of 0 or 1 for each class."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from repro.data.summary import some
from repro.errors import InputError
from repro.study.datasets import Folder
from repro.study.values import nearest


def read_labels(path: Path, images: Iterable[str], dataset: Folder) -> dict[str, str]:
    """The class of each of these images that the file labels."""
    (_, header), *rows = _rows(path)
    columns = [name for name in header if not re.fullmatch(r"(Unnamed: \d+)?", name)]  # less pandas's index
    if len(columns) < 2 or not rows:
        raise InputError(f"{path} needs a header, and rows with an image's name and its label.")
    image_column = column(dataset.image_column or columns[0], columns, path)
    others = [name for name in columns if name != image_column]
    by_name, labels = _by_name(images, path.parent), dict[str, str]()
    if by_name[_plain(image_column)]:
        raise InputError(f"{path} begins with the image {image_column}. Add a header, such as `image,label`.")
    records = [(line, dict(zip(header, row + [""] * len(header), strict=False))) for line, row in rows]
    one_hot = len(others) > 1 and all(record[name] in ("0", "1") for _, record in records for name in others)
    label_column = None if one_hot and not dataset.label_column else label_column_of(dataset, others, path)
    for line, record in records:
        found = by_name[_plain(record[image_column])]
        if len(found) != 1:
            raise InputError(
                f"{path}:{line}: '{record[image_column]}' names {some(sorted(found)) or 'no image'}. Give "
                "each image's path from the file's folder, and any other column for it as image_column."
            )
        (image,) = found
        classes = [record[label_column]] if label_column else [name for name in others if record[name] == "1"]
        for name in filter(None, classes):
            if labels.setdefault(image, name) != name:
                raise InputError(f"{path}:{line}: {record[image_column]} is both {labels[image]} and {name}.")
    return labels


def column(name: str, columns: Sequence[str], path: Path) -> str:
    if name not in columns:
        raise InputError(f"{path} has no column '{name}'. {nearest(name, columns)}")
    return name


def label_column_of(dataset: Folder, columns: Sequence[str], path: Path) -> str:
    """The one that the study names, or the only one, or the one called `label`."""
    if dataset.label_column:
        return column(dataset.label_column, columns, path)
    found = [name for name in columns if len(columns) == 1 or name.casefold() == "label"]
    if len(found) != 1:
        raise InputError(
            f"{path} has the columns {some(columns, 20)}. Name one as the data set's label_column."
        )
    return found[0]


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").strip("\n").split("\n")
        reader = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), skipinitialspace=True)
        rows = [
            (reader.line_num, [unicodedata.normalize("NFC", one).strip() for one in row]) for row in reader
        ]
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a CSV file in UTF-8: {error}.") from error
    return [(line, row) for line, row in rows if any(row)] or [(1, [])]


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _by_name(images: Iterable[str], folder: Path) -> dict[str, set[str]]:
    """The images below a folder, by every ending of their paths, with or without the extension."""
    names, exact = defaultdict[str, set[str]](set), {}
    for image in images:
        if image.startswith(start := f"{folder}{os.sep}"):
            parts = _plain(image.removeprefix(start)).split("/")
            exact["/".join(parts)] = {image}
            for ending in (_plain(image), *("/".join(parts[depth:]) for depth in range(len(parts)))):
                names[ending].add(image)
                names[ending.rpartition(".")[0]].add(image)
    return names | exact
