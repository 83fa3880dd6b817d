"""A study's tables filled in: with measured values, or with the printed ones."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from repro.analysis.sql.database import Database, identifier, plain
from repro.analysis.sql.views import MEASUREMENTS, SHARED_WARMUP, UNKNOWN_JOULES, Views
from repro.analysis.tables.comparability import SHARED, Comparability, Evidence
from repro.analysis.tables.lineage import Lineage
from repro.analysis.tables.schema import ColumnSchema, Key, TableSchema
from repro.study.values import show

UNKNOWN_PART = "part of the energy is unknown"


@dataclass(frozen=True)
class Entry:
    value: Any
    """None unless all its cells are finished, and its energy is whole and from one kind of hardware."""
    comparability: Comparability
    fault: str | None = None
    """Why the SQL's answer is no single value."""
    seeds: int | None = None
    """How many seeds it rests on. None for a printed value, or where there is no value."""
    interval: tuple[float, float] | None = None
    """Its 95% confidence interval, where there are several seeds."""


@dataclass(frozen=True)
class Row:
    key: Key
    entries: dict[str, Entry]


@dataclass(frozen=True)
class TableValues:
    table: TableSchema
    rows: list[Row]
    """Every planned or printed row, run or not. A table with no reference may have several to a key."""

    def by_key(self) -> dict[Key, Row]:
        return {row.key: row for row in self.rows}


def put_rows(
    database: Database,
    table: TableSchema,
    rows: Iterable[Row],
    shown: Callable[[ColumnSchema, Key], bool] = lambda column, key: True,
) -> None:
    """Make a table readable by SQL. A row with no value to show is left out."""
    records = []
    for row in rows:
        values = {
            name: entry.value
            for name, entry in row.entries.items()
            if not entry.comparability.missing and shown(table.columns[name], row.key)
        }
        if values or not table.columns:
            records.append(dict(zip(table.keys, row.key, strict=True)) | values)
    database.put(identifier(table.name), table.types, records)


def _answer(
    database: Database, table: TableSchema, earlier: Mapping[str, TableValues]
) -> list[dict[str, Any]]:
    """As with `results`, a table sees in earlier tables only what comes from its own experiments."""
    for name in table.reads:
        put_rows(
            database, earlier[name].table, earlier[name].rows, lambda c, key: c.cells(key) <= table.cells
        )
    rows = database.select(table.statement).rows
    return [dict(zip(table.types, map(plain, row), strict=True)) for row in rows]


def _fill(
    table: TableSchema, answer: list[dict[str, Any]], stand: Callable[[ColumnSchema, Key], Comparability]
) -> TableValues:
    given: dict[Key, list[dict[str, Any]]] = {}
    for record in answer:
        given.setdefault(tuple(record[key] for key in table.keys), []).append(record)
    common: dict[tuple[str, Key], set[Any]] = {}
    for name, column in table.columns.items():
        for key, records in given.items() if column.declared.keys is not None else ():
            values = common.setdefault((name, column.project(key)), set())
            values.update(record[name] for record in records if record[name] is not None)

    def entry(column: ColumnSchema, key: Key, comparability: Comparability, record: dict[str, Any]) -> Entry:
        value, fault = record.get(column.name), None
        if column.declared.keys is not None:
            values = common.get((column.name, column.project(key)), set())
            value = next(iter(values), None)
            fault = f"the SQL gives {len(values)} different values for one key" if len(values) > 1 else None
        elif table.declared.reference and len(given.get(key, ())) > 1:
            fault = f"the SQL gives {len(given[key])} rows for one key"
        withheld = comparability.missing or fault or len(comparability.hardware) > 1
        return Entry(None if withheld else value, comparability, fault)

    keep_order = table.statement.ordered and not table.declared.reference
    rows = []
    for key in dict.fromkeys([*given, *table.rows] if keep_order else [*table.rows, *given]):
        comparabilities = {name: stand(column, key) for name, column in table.columns.items()}
        waiting = [comparability.missing for comparability in comparabilities.values()]
        printed = any(column.project(key) in column.printed for column in table.columns.values())
        if key not in given and not any(waiting) and not printed:
            continue  # the SQL chose to leave it out
        records = given.get(key, [{}])
        for record in records[:1] if table.declared.reference or (waiting and all(waiting)) else records:
            rows.append(
                Row(key, {n: entry(c, key, comparabilities[n], record) for n, c in table.columns.items()})
            )
    return TableValues(table, rows)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-12) or (math.isnan(first) and math.isnan(second))
    return bool(first == second)


def _object_where_moved(sheet: TableValues, probe: TableValues, objection: str) -> None:
    """Mark each energy value that is different in `probe`. One with an unknown part is also withheld."""
    others: dict[Key, list[Row]] = {}
    for row in reversed(probe.rows):
        others.setdefault(row.key, []).append(row)
    for row in sheet.rows:
        other = others[row.key].pop().entries if others.get(row.key) else {}
        for name, entry in row.entries.items():
            if sheet.table.columns[name].energy and not (
                name in other and _same(entry.value, other[name].value)
            ):
                objections = tuple(dict.fromkeys((*entry.comparability.objections, objection)))
                value = None if objection == UNKNOWN_PART else entry.value
                row.entries[name] = Entry(value, replace(entry.comparability, objections=objections))


def measured_tables(
    lineage: Lineage, database: Database, views: Views, evidence: Evidence
) -> dict[str, TableValues]:
    def stand(column: ColumnSchema, key: Key) -> Comparability:
        if not (cells := column.cells(key)):
            return Comparability(missing=f"the study has no cell for the row {show(key)}")
        return evidence.comparability(cells, cells if column.energy else (), column.params)

    def compute() -> dict[str, TableValues]:
        sheets: dict[str, TableValues] = {}
        for name, table in lineage.tables.items():
            views.open_to(table.statement, table.cells)
            sheets[name] = _fill(table, _answer(database, table, sheets), stand)
        return sheets

    sheets = compute()
    for rows, objection in ((SHARED_WARMUP, SHARED), (UNKNOWN_JOULES, UNKNOWN_PART)):
        if views.has_energy(rows):
            with views.energy_disturbed(rows):
                probes = compute()
            for name, sheet in sheets.items():
                _object_where_moved(sheet, probes[name], objection)
    return sheets


def _unprinted(table: TableSchema) -> Comparability:
    return Comparability(missing=f"the paper prints no such value for '{table.name}'")


def _as_printed(table: TableSchema) -> TableValues:
    def entry(column: ColumnSchema, key: Key) -> Entry:
        printed = column.printed.get(column.project(key))
        return Entry(printed.value, Comparability()) if printed else Entry(None, _unprinted(table))

    return TableValues(
        table, [Row(key, {n: entry(c, key) for n, c in table.columns.items()}) for key in table.rows]
    )


def derived_table(database: Database, table: TableSchema, earlier: Mapping[str, TableValues]) -> TableValues:
    """A table with no reference, recomputed if all that it reads is printed."""
    gaps = (
        row.entries[column].comparability.missing
        for name, columns in table.reads.items()
        for row in earlier[name].rows
        for column in columns
        if earlier[name].table.columns[column].cells(row.key) <= table.cells
    )
    if not table.statement.relations.isdisjoint(MEASUREMENTS) or any(gaps):
        return _as_printed(table)
    return _fill(table, _answer(database, table, earlier), lambda column, key: Comparability())


def printed_tables(lineage: Lineage, database: Database) -> dict[str, TableValues]:
    sheets: dict[str, TableValues] = {}
    for name, table in lineage.tables.items():
        sheets[name] = (
            _as_printed(table) if table.declared.reference else derived_table(database, table, sheets)
        )
    return sheets
