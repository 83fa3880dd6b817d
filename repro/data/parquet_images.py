"""Images in Parquet files, as the Hugging Face hub keeps them: a column of image files, and one of labels."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from repro.data import splits
from repro.data.label_file import column, label_column_of
from repro.data.summary import some
from repro.errors import InputError
from repro.study.datasets import Folder


class ParquetImages:
    """The rows of some Parquet files. An image goes by the name FILE#ROW."""

    def __init__(self, files: Sequence[Path], dataset: Folder) -> None:
        self.labels: dict[str, str] = {}
        self.parts: dict[str, list[str]] = defaultdict(list)  # the images, by what their files call the split
        self._places: dict[str, tuple[Path, str, int, int]] = {}  # file, column, row group and row in that
        self._row_group = lru_cache(maxsize=2)(_row_group)
        folders: dict[str, Path] = {}
        for file in files:
            # train-00000-of-00001.parquet, or train/0000.parquet
            part = re.sub(r"-?\b\d+(-of-\d+.*)?$", "", file.stem) or file.parent.name
            if folders.setdefault(part, file.parent) != file.parent:
                raise InputError(
                    f"{folders[part]} and {file.parent} both have '{part}'. Name one of those folders."
                )
            with _reading(file), pq.ParquetFile(file) as table:
                self.parts[part] += self._add(file, table, dataset)

    def content(self, name: str) -> Path | bytes:
        if name not in self._places:
            return Path(name)
        *group, row = self._places[name]
        image = self._row_group(*group)[row].as_py()
        return (image["bytes"] if isinstance(image, dict) else image) or b""

    def _add(self, file: Path, table: pq.ParquetFile, dataset: Folder) -> list[str]:
        schema = table.schema_arrow
        holders = [field.name for field in schema if _holds_files(field.type)]
        if not holders or (len(holders) > 1 and not dataset.image_column):
            raise InputError(
                f"The Parquet file {file} needs one column of image files, or image_column to name one. "
                f"It has {some(schema.names, 20)}."
            )
        images = column(dataset.image_column or holders[0], holders, file)
        sizes = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
        places = [(file, images, group, row) for group, size in enumerate(sizes) for row in range(size)]
        names = [f"{file}#{row}" for row in range(len(places))]
        self._places |= zip(names, places, strict=True)
        if others := [name for name in schema.names if name not in holders]:
            labels = label_column_of(dataset, others, file)
            about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            classes = about.get("info", {}).get("features", {}).get(labels, {}).get("names")
            for name, label in zip(names, table.read([labels])[labels].to_pylist(), strict=True):
                if not isinstance(label, int | str | None):
                    raise InputError(
                        f"In {file}, '{labels}' holds {label}, and a label is a name or an integer."
                    )
                if label not in (None, -1, ""):  # the hub's mark of an image with no label is -1
                    self.labels[name] = classes[label] if classes else str(label)
        return names

    def split_names(self, dataset: Folder, place: Path) -> dict[str, str]:
        """Which part is each split."""
        labelled = [part for part, names in self.parts.items() if not self.labels.keys().isdisjoint(names)]
        named = splits.declared(dataset) or splits.by_usual_names(labelled, place)
        if not named and len(labelled) == 1:
            return {"train": labelled[0]}
        if (labelled or named) and not ("train" in named and set(named.values()) <= set(labelled)):
            raise InputError(
                f"The Parquet files in {place} have labels for {some(labelled, 20)}. {splits.NAME_THEM}"
            )
        return named


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return "bytes" in kind.names
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, ValueError, LookupError, TypeError) as error:
        raise InputError(f"Cannot read the Parquet file {file}: {error}") from error


def _row_group(file: Path, images: str, group: int) -> pa.ChunkedArray:
    with _reading(file), pq.ParquetFile(file) as table:
        return table.read_row_group(group, [images])[images]
