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
ONE_CORE = ("(1 cores)", "(1 core)")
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
    revisions = dict.fromkeys(METRICS, 1) | {"vci": 2 if from_fp32 else 1}
    return with_hardware(row) | {"metric_revisions": json.dumps(revisions)}


def with_hardware(row: dict[str, Any]) -> dict[str, Any]:
    """A row whose machine has today's name, without which it would count as another machine."""
    return row | {"hardware": row["hardware"].replace(*ONE_CORE)} if row.get("hardware") else row


def table(name: str, stored: pa.Table) -> pa.Table:
    """A stored `epochs`, `energy` or `embeddings` table as this format has it."""
    if stored.schema.metadata[b"format_version"] != b"1":
        return stored
    if name == "epochs":
        return stored.append_column("validation_accuracy", pa.nulls(len(stored), pa.float64()))
    if name == "energy" and "hardware" in stored.column_names:
        from pyarrow.compute import replace_substring  # slow to import

        renamed = replace_substring(stored["hardware"], *ONE_CORE)
        return stored.set_column(stored.column_names.index("hardware"), "hardware", renamed)
    return stored
