"""A filled table as records, which is what CSV, JSON and `Results.table` hold."""

from collections.abc import Collection
from typing import Any

from repro.tables.evidence import Status
from repro.tables.schema import ColumnSchema
from repro.tables.values import Entry, Row, TableValues


def selected_rows(values: TableValues, selected: Collection[str] | None) -> list[Row]:
    """The rows that a selected cell feeds."""
    if selected is None:
        return list(values.rows)
    columns = values.table.columns.values()
    return [row for row in values.rows if any(cell in selected for c in columns for cell in c.cells(row.key))]


def _basis(column: ColumnSchema, entry: Entry) -> str | None:
    parts = []
    if entry.evidence.sources:
        parts.append(entry.evidence.meters_and_hardware)
    if column.declared.assumes:
        parts.append(f"assumes {column.declared.assumes}")
    return "; ".join(parts) or None


def records(values: TableValues, selected: Collection[str] | None = None) -> list[dict[str, Any]]:
    """Each row's keys, and each column unrounded with its printed value, status, seeds and interval."""
    table, result = values.table, []
    for row in selected_rows(values, selected):
        record = dict(zip(table.keys, row.key, strict=True))
        for name, column in table.columns.items():
            entry = row.entries[name]
            beside: dict[str, Any] = {}
            if column.printed:
                printed = column.printed.get(column.project(row.key))
                beside["printed"] = printed.value if printed else None
                if any(value.spread is not None for value in column.printed.values()):
                    beside["printed_spread"] = printed.spread if printed else None
            beside["status"] = str(entry.evidence.status)
            if entry.value is None and entry.evidence.status == Status.OK:  # a deviation of one seed
                beside["status"] = str(Status.MISSING)
            if values.is_energy(column):
                beside["basis"] = _basis(column, entry)
            if column.numeric:
                low, high = entry.interval or (None, None)
                beside |= {"seeds": entry.seeds, "low": low, "high": high}
            record[name] = entry.value
            # The SQL's own `accuracy_low` keeps its name and its value.
            record |= {f"{name}_{k}": v for k, v in beside.items() if f"{name}_{k}" not in table.types}
        result.append(record)
    return result
