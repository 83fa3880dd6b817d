"""A table filled in: its rows and values, from what its SQL gives or from what the paper prints."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from repro.tables.comparability import Comparability
from repro.tables.database import Database, identifier, plain
from repro.tables.lineage import Lineage
from repro.tables.schema import ColumnSchema, Key, TableSchema
from repro.tables.views import MEASUREMENTS


def undefined(value: Any) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))


@dataclass(frozen=True)
class Sample:
    """A value as each of its seeds alone gives it."""

    source: Hashable
    """The same for values that come from the same runs, and so err together."""
    values: tuple[Any, ...]
    scale: int = 1
    """The number of seeds if the value is their sum, and 1 otherwise."""
    position: int | None = None
    """Where each seed has a row of its own, which of them this value is."""
    chooses: bool = False
    """It cannot be moved a little, as a name cannot. `values` then has what it is in many mixes of seeds."""


@dataclass(frozen=True)
class Entry:
    """One value of a table, with all that is known of how far it can be trusted."""

    value: Any
    """None unless all its cells are finished, and its energy is whole and from one kind of hardware."""
    comparability: Comparability
    fault: str | None = None
    """Why finished cells give no single value: the SQL gives several, or a number is NaN or unreported."""
    seeds: int | None = None
    """How many seeds it rests on. None for a printed value, or where there is no value."""
    interval: tuple[float, float] | None = None
    """Its 95% confidence interval, where there are several seeds."""
    sample: Sample | None = None
    noise_unknown: bool = False
    """It rests on several seeds, but its sample does not show their noise, as when the SQL needs them all."""

    def objected_to(self, objection: str, spoils: bool = False) -> "Entry":
        """With one more reason why it is not comparable."""
        old = self.comparability
        if objection in old.objections or old.missing:
            return self
        spoiled = (*old.spoiled, objection) if spoils else old.spoiled
        return replace(
            self, comparability=replace(old, objections=(*old.objections, objection), spoiled=spoiled)
        )


@dataclass(frozen=True)
class Row:
    key: Key
    entries: dict[str, Entry]


@dataclass(frozen=True)
class TableValues:
    table: TableSchema
    rows: list[Row]
    """Every planned or printed row, run or not. A table with no reference may have several to a key."""
    by_chance: set[Key] = field(default_factory=set)
    """The keys that the SQL keeps or leaves out, as of a winner, only within the seeds' noise."""

    def by_key(self) -> dict[Key, Row]:
        return {row.key: row for row in self.rows}

    @cached_property
    def counts(self) -> Counter[Key]:
        return Counter(row.key for row in self.rows)

    def identity(self, key: Key, values: Mapping[str, Any]) -> tuple[Key, Key]:
        """What a row is about, whatever its seed: its keys and, if it shares those, its other names."""
        keys = tuple(value for name, value in zip(self.table.keys, key, strict=True) if name != "seed")
        if self.counts[key] <= 1:
            return keys, ()
        return keys, tuple(values[name] for name, column in self.table.columns.items() if column.names_rows)

    def identity_of(self, row: Row) -> tuple[Key, Key]:
        return self.identity(row.key, {name: entry.value for name, entry in row.entries.items()})

    def identities(self, rows: Iterable[Row] | None = None) -> dict[tuple[Key, Key], list[Row]]:
        """Its rows, or those of another computation of it, grouped by what they are about."""
        groups: dict[tuple[Key, Key], list[Row]] = {}
        for row in self.rows if rows is None else rows:
            groups.setdefault(self.identity_of(row), []).append(row)
        return groups


def visible(table: TableSchema, row: Row, cells: frozenset[str] | None) -> dict[str, Entry]:
    """The values of a row that SQL may read: those that have run and, if cells are given, come from them."""
    return {
        name: entry
        for name, entry in row.entries.items()
        if not entry.comparability.missing and (cells is None or table.columns[name].cells(row.key) <= cells)
    }


def put_rows(
    database: Database, table: TableSchema, rows: Iterable[Row], cells: frozenset[str] | None = None
) -> None:
    """Make a table readable by SQL. A row with no value to show is left out."""
    records = []
    for row in rows:
        values = {name: entry.value for name, entry in visible(table, row, cells).items()}
        if values or not table.columns:
            records.append(dict(zip(table.keys, row.key, strict=True)) | values)
    database.put(identifier(table.name), table.types, records)


def filled_table(
    database: Database,
    table: TableSchema,
    earlier: Mapping[str, TableValues],
    comparability_of: Callable[[ColumnSchema, Key], Comparability],
) -> TableValues:
    """Run a table's SQL. As with `results`, it sees in earlier tables only what its own experiments gave."""
    for name in table.reads:
        put_rows(database, earlier[name].table, earlier[name].rows, table.cells)
    given: dict[Key, list[dict[str, Any]]] = {}
    for answer in database.select(table.statement).rows:
        record = dict(zip(table.types, map(plain, answer), strict=True))
        given.setdefault(tuple(record[key] for key in table.keys), []).append(record)
    common: dict[tuple[str, Key], set[Any]] = {}
    for name, column in table.columns.items():
        for key, records in given.items() if column.shared else ():
            values = common.setdefault((name, column.project(key)), set())
            values.update(record[name] for record in records if record[name] is not None)

    def entry(column: ColumnSchema, key: Key, comparability: Comparability, record: dict[str, Any]) -> Entry:
        value, fault = record.get(column.name), None
        if column.shared:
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
        comparabilities = {name: comparability_of(column, key) for name, column in table.columns.items()}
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


def _as_printed(table: TableSchema) -> TableValues:
    unprinted = Entry(None, Comparability(missing=f"the paper prints no such value for '{table.name}'"))

    def entry(column: ColumnSchema, key: Key) -> Entry:
        printed = column.printed.get(column.project(key))
        return Entry(printed.value, Comparability()) if printed else unprinted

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
    return filled_table(database, table, earlier, lambda column, key: Comparability())


def printed_tables(lineage: Lineage, database: Database) -> dict[str, TableValues]:
    """The reference files, and the tables that can be derived from them alone."""
    tables: dict[str, TableValues] = {}
    for name, table in lineage.tables.items():
        tables[name] = (
            _as_printed(table) if table.declared.reference else derived_table(database, table, tables)
        )
    return tables
