"""The stored tables: their columns, and reading and writing them with a format version."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from repro.errors import InputError
from repro.files import atomic

FORMAT_VERSION = 3

EPOCHS = pa.schema(
    {
        "cell_id": pa.string(),
        "epoch": pa.int32(),
        "loss": pa.float64(),
        "lr": pa.float64(),
        "seconds": pa.float64(),
        "accuracy": pa.float64(),
        "validation_accuracy": pa.float64(),
    }
)
ENERGY = pa.schema(
    {
        "cell_id": pa.string(),
        "epoch": pa.int32(),
        "phase": pa.string(),
        "component": pa.string(),
        "joules": pa.float64(),
        "seconds": pa.float64(),
        "source": pa.string(),
        "measured": pa.bool_(),
        "short": pa.bool_(),
        "shared": pa.bool_(),
        "warmup": pa.bool_(),
        "hardware": pa.string(),
        "note": pa.string(),
    }
)
EMBEDDINGS = pa.schema(
    {
        "cell_id": pa.string(),
        "image": pa.int32(),
        "label": pa.int32(),
        "class_name": pa.string(),
        "x": pa.float32(),
        "y": pa.float32(),
        "features": pa.list_(pa.float32()),
    }
)
METRICS = pa.schema({"split": pa.string(), "metric": pa.string(), "value": pa.float64()})
SCHEMAS = {"epochs": EPOCHS, "energy": ENERGY, "embeddings": EMBEDDINGS}


class DamagedError(InputError):
    """A stored file cannot be read. If it stands `alone`, its attempt does not depend on it."""

    def __init__(self, path: Path, cause: object, alone: bool = False) -> None:
        remedy = f"delete {path.parent} and `repro run` will train that cell again. No other cell is affected"
        if alone:
            remedy = "delete it and `repro run` will compute it again"
        super().__init__(f"{path} is damaged ({cause}). Restore it from a copy, or {remedy}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args  # as which it reaches another process


def check_version(version: object, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade repro."
        )


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> None:
    table = pa.Table.from_pylist(rows, schema.with_metadata({"format_version": str(FORMAT_VERSION)}))
    # One row gains nothing from encoding, and a study's records are read by the thousand.
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    encoding = plain if len(rows) == 1 else {"compression": "zstd"}
    with atomic(path) as scratch, scratch.open("wb") as file:
        pq.write_table(table, file, write_page_checksum=True, **encoding)


def read_table(path: Path) -> pa.Table:
    try:
        content = pa.BufferReader(path.read_bytes())
        table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        version = int(table.schema.metadata[b"format_version"])
    except (OSError, pa.ArrowException, KeyError, TypeError, ValueError) as error:
        raise DamagedError(path, str(error).splitlines()[0]) from error
    check_version(version, path)
    return table
