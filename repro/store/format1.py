"""Reading what was stored in format 1, which has fewer columns and does not say how VCI was computed."""

import json
from typing import Any

import pyarrow as pa

# The commits that wrote format 1 and took VCI from fp32 features whatever the cell trained in.
FP32_VCI_COMMITS = (
    "b1d5cd2",
    "3a7d0e0",
    "f4f389b",
    "e0d28db",
    "fdb03b8",
    "c9f0dc9",
    "38382c4",
    "76917c2",
    "d5e6f47",
    "01c6c73",
)
METRICS = (
    "accuracy",
    "best_accuracy",
    "alignment",
    "uniformity",
    "divergence_mean",
    "divergence_max",
    "intra_class_distance",
)


def attempt_row(row: dict[str, Any]) -> dict[str, Any]:
    """A stored row with the revisions of its metrics. The last code and precision that it names scored it."""
    if "metric_revisions" in row:
        return row
    code, precision = ((row.get(name) or "").split("; ")[-1] for name in ("code_version", "precision_used"))
    from_fp32 = precision != "bf16" or code.startswith(FP32_VCI_COMMITS)
    return row | {"metric_revisions": json.dumps(dict.fromkeys(METRICS, 1) | {"vci": 2 if from_fp32 else 1})}


def with_columns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """An `epochs` table with the column that format 2 added."""
    if "validation_accuracy" in schema.names and "validation_accuracy" not in table.column_names:
        return table.append_column(schema.field("validation_accuracy"), pa.nulls(len(table), pa.float64()))
    return table
