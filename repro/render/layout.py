"""A filled table arranged as the study declares it, measured beside printed, ready for any format."""

from collections.abc import Collection, Iterator
from typing import Any

from repro.analysis.tables.comparability import describe_meters
from repro.analysis.tables.compute import Entry, Row, TableValues
from repro.analysis.tables.schema import NUMERIC, ColumnSchema, Key, TableSchema
from repro.render.grid import Grid
from repro.study.values import show

SHARES = ("fraction", "label_fraction")
NOT_COMPARABLE_MARK = "*"


def number(value: Any, decimals: int | None = None) -> str:
    if not isinstance(value, float):
        return show(value)
    if decimals is not None:
        return f"{value:.{decimals}f}"
    return f"{value:.2f}" if 10 <= abs(value) < 1e15 else f"{value:.4g}"


def key_label(table: TableSchema, name: str, value: Any) -> str:
    if value is None:
        return ""
    if name in SHARES and isinstance(value, float):
        return f"{value * 100:g}%"
    return table.declared.labels.get(show(value), show(value))


def status(entry: Entry) -> str:
    if entry.comparability.missing:
        return "not_run"
    return "not_comparable" if entry.comparability.objections else "missing" if entry.value is None else "ok"


def selected_rows(sheet: TableValues, selected: Collection[str] | None) -> list[Row]:
    """The rows that a selected cell feeds."""
    if selected is None:
        return sheet.rows
    columns = sheet.table.columns.values()
    return [row for row in sheet.rows if any(cell in selected for c in columns for cell in c.cells(row.key))]


def _shown(table: TableSchema) -> list[ColumnSchema]:
    spreads = {column.declared.spread for column in table.columns.values()}
    return [column for name, column in table.columns.items() if name not in spreads]


def _origin(table: TableSchema, column: ColumnSchema, rows: list[Row]) -> str:
    """The word over a column of this run's values. Only a sensor's joules are called measured."""
    if column.declared.assumes:
        return "estimated"
    if not NUMERIC.fullmatch(column.sql_type) or not (column.energy or table.declared.reference):
        return ""
    sources = {source for row in rows for source in row.entries[column.name].comparability.sources}
    sensors = {sensor for part, _, sensor in sources if column.declared.component in (None, part)}
    return "measured" if False not in sensors else "part modelled" if True in sensors else "modelled"


def _measured_text(table: TableSchema, column: ColumnSchema, row: Row) -> str:
    entry = row.entries[column.name]
    if entry.comparability.missing:
        return "not run"
    mark = NOT_COMPARABLE_MARK if entry.comparability.objections else ""
    if entry.value is None:
        return ("duplicate" if entry.fault else "unknown") + mark
    text = number(entry.value, column.declared.decimals)
    if (spread := column.declared.spread) and (value := row.entries[spread].value) is not None:
        text += f" ± {number(value, column.declared.decimals)}"
    return text + mark


def _printed_text(table: TableSchema, column: ColumnSchema, row: Row) -> str:
    parts = [column, *([table.columns[column.declared.spread]] if column.declared.spread else [])]
    return " ± ".join(str(c.printed[c.project(row.key)]) for c in parts if c.project(row.key) in c.printed)


def notes(sheet: TableValues, rows: list[Row]) -> list[str]:
    comparabilities = [entry.comparability for row in rows for entry in row.entries.values()]
    lines = []
    if objections := dict.fromkeys(
        text for comparability in comparabilities for text in comparability.objections
    ):
        lines.append(f"{NOT_COMPARABLE_MARK} Not comparable: {'; '.join(objections)}.")
    lines += [
        f"In some rows, {remark}." for comparability in comparabilities for remark in comparability.remarks
    ]
    meters = dict.fromkeys((s.hardware, s.sources) for s in comparabilities if s.sources)
    lines += [f"Meters: {describe_meters(*meter)}." for meter in meters]
    if len({hardware for hardware, _ in meters}) > 1:
        lines.append("Rows ran on different hardware, so their energies cannot be compared with each other.")
    for column in _shown(sheet.table):
        if column.declared.assumes:
            lines.append(f"{column.declared.label or column.name} assumes {column.declared.assumes}.")
    return list(dict.fromkeys(lines))


def lay_out(sheet: TableValues, selected: Collection[str] | None = None) -> Grid:
    table, rows = sheet.table, selected_rows(sheet, selected)
    across = [table.keys.index(name) for name in table.declared.across]
    down = [position for position in range(len(table.keys)) if position not in across]
    lines: dict[tuple[Key, int], dict[Key, Row]] = {}
    repeats: dict[Key, int] = {}
    for row in rows:
        repeats[row.key] = repeats.get(row.key, -1) + 1
        line = lines.setdefault((tuple(row.key[p] for p in down), repeats[row.key]), {})
        line[tuple(row.key[p] for p in across)] = row
    groups = list(dict.fromkeys(tuple(row.key[p] for p in across) for row in rows))
    shown = _shown(table)
    once = [column for column in shown if across and set(across).isdisjoint(column.positions)]

    def placed() -> Iterator[tuple[Key | None, ColumnSchema]]:
        yield from ((None, column) for column in once)
        yield from ((group, column) for group in groups for column in shown if column not in once)

    headings: list[tuple[str, ...]] = [("", table.keys[position], "") for position in down]
    texts = [[key_label(table, table.keys[p], v) for p, v in zip(down, key, strict=True)] for key, _ in lines]
    for group, column in placed():
        over = ", ".join(
            key_label(table, table.keys[p], v) for p, v in zip(across, group or (), strict=False)
        )
        label, unit = column.declared.label or column.name, column.declared.unit
        origin = _origin(table, column, rows)
        sides = [(" ".join(filter(None, [origin, unit and f"({unit})"])), _measured_text)]
        for side, text in sides + ([("printed", _printed_text)] if column.printed else []):
            headings.append((over, label, side))
            for cells, line in zip(texts, lines.values(), strict=True):
                found = next(iter(line.values())) if group is None else line.get(group)
                cells.append(text(table, column, found) if found else "")
    levels = [level for level in range(3) if any(heading[level] for heading in headings)]
    return Grid(
        title=table.declared.title or table.name,
        headings=[tuple(heading[level] for level in levels) for heading in headings],
        rows=texts,
        key_columns=len(down),
        notes=notes(sheet, rows),
    )


def records(sheet: TableValues, selected: Collection[str] | None = None) -> list[dict[str, Any]]:
    """For programs: a row's keys, and each column unrounded with its printed value and status."""
    result = []
    for row in selected_rows(sheet, selected):
        record = dict(zip(sheet.table.keys, row.key, strict=True))
        for name, column in sheet.table.columns.items():
            entry = row.entries[name]
            record[name] = entry.value
            if column.printed:
                printed = column.printed.get(column.project(row.key))
                record[f"{name}_printed"] = printed.value if printed else None
            record[f"{name}_status"] = status(entry)
            if column.energy:
                meters = entry.comparability.sources and describe_meters(
                    entry.comparability.hardware, entry.comparability.sources
                )
                assumes = column.declared.assumes and f"assumes {column.declared.assumes}"
                record[f"{name}_basis"] = "; ".join(filter(None, [meters or None, assumes])) or None
        result.append(record)
    return result
