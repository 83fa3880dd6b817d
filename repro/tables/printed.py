"""A paper's printed values: joining them to a table's rows and columns, and the tables that they fill."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from repro.errors import InputError
from repro.references.printed import Printed
from repro.references.reading import read_reference
from repro.study.plan import Plan
from repro.study.values import fold, matches
from repro.tables.database import ANY_CASE, Database
from repro.tables.evidence import Evidence, Problem, Status
from repro.tables.planning import PLAIN
from repro.tables.queries import derived, sql_table
from repro.tables.schema import ColumnSchema, Key, TableSchema, describe, require_known, resolved
from repro.tables.seeds import Noise
from repro.tables.values import Entry, Row, TableValues

PrintedValue = tuple[ColumnSchema, Key]
"""A column, and a row by the keys that the column depends on."""


def printed_only(plan: Plan, name: str, place: str) -> TableSchema:
    """A table with no experiment behind it, whose columns are those of its reference."""
    declared = plan.study.tables[name].model_copy(update={"from_": ()})
    try:
        records = read_reference(plan.references[name], declared)
    except InputError as problem:
        raise InputError(f"{place}: {declared.reference} {problem}") from None
    types = {}
    for position, key in enumerate(declared.keys):
        values = [resolved(record.key[position], ()) for record in records]
        types[key] = (
            "DOUBLE" if all(isinstance(value, float | None) for value in values) else f"VARCHAR{ANY_CASE}"
        )
    names = [name for record in records for name in record.values]
    columns = {}
    for column in dict.fromkeys([*names, *(c.spread for c in declared.columns.values() if c.spread)]):
        options = declared.columns.get(column, PLAIN)
        keys = declared.keys if options.keys is None else options.keys
        require_known(place, "one of the table's keys", keys, declared.keys)
        positions = tuple(map(declared.keys.index, keys))
        columns[column] = ColumnSchema(
            column, "DOUBLE", options, positions, {}, tolerance=declared.tolerance.get(column)
        )
    require_known(place, f"a column of {declared.reference}", declared.columns, columns)
    return TableSchema(
        name, declared, place, "printed", types | dict.fromkeys(columns, "DOUBLE"), [], columns
    )


def _key_value(typed: str, known: dict[Any, None], any_text: bool) -> Any:
    """With no cells to match, a name keeps the spelling that it first has in the file."""
    if not any_text or resolved(typed, ()) is None:
        return resolved(typed, known)
    value = next((other for other in known if fold(other) == fold(typed)), typed)
    known[value] = None
    return value


def add_reference(table: TableSchema, text: str) -> None:
    """Give a table's columns their printed values, and put the printed rows first."""
    file, error = table.declared.reference, table.error
    try:
        records = read_reference(text, table.declared, table.columns, table.rows)
    except InputError as problem:
        raise error(f"{file} {problem}") from None
    known = [dict.fromkeys(row[position] for row in table.rows) for position in range(len(table.keys))]
    any_text = [table.types[key].endswith(ANY_CASE) for key in table.keys]
    rows: dict[Key, None] = {}
    spreads = {column.declared.spread for column in table.columns.values()}
    for record in records:
        key = tuple(map(_key_value, record.key, known, any_text))
        row = table.describe(key)
        if key in rows:
            raise error(
                f"{file} has the row {row} twice." if key else f"{file} has several rows: give `keys`."
            )
        rows[key] = None
        values = list(record.values.items())
        for name, printed in record.values.items():
            if (spread := table.columns[name].declared.spread) and printed.spread is not None:
                values.append((spread, Printed(printed.spread, printed.spread_decimals)))
        for name, printed in values:
            column = table.columns[name]
            if column.printed.setdefault(column.project(key), printed).value != printed.value:
                raise error(
                    f"{file} has a second, different '{name}' in the row {row}; see the column's `keys`."
                )
    table.rows = list(rows | dict.fromkeys(table.rows))
    _set_aside(table, rows)
    for name, column in table.columns.items():
        if column.printed and not column.numeric:
            raise error(f"{file} has numbers under '{name}', but its value is of the type {column.sql_type}.")
        if (
            column.printed
            and not column.tolerance
            and table.cells
            and name not in spreads
            and not column.chosen
        ):
            raise error(f"the column '{name}' of {file} needs a tolerance, or {{ignore: true}}.")
        if column.tolerance and not column.tolerance.ignore:
            if len(column.printed) < (2 if column.tolerance.rank is not None else 1):
                raise error(f"'{name}' has a tolerance, but {file} has too few values under that name.")
            if (anchor := column.tolerance.ratio_to) is not None:
                column.anchor = _anchor(table, column, anchor)


def _set_aside(table: TableSchema, printed: Collection[Key]) -> None:
    """Only a printed row with no cell can be out of scope, so that no result is hidden in this way."""
    for where in table.declared.out_of_scope:
        require_known(table.place, "one of its keys, as `out_of_scope` needs", where, table.keys)
        named = [key for key in table.rows_where(where) if key in printed]
        rows = [key for key in named if not any(column.cells(key) for column in table.columns.values())]
        if not rows:
            why = (
                "only rows that the study runs. Make their experiment `optional`"
                if named
                else "no printed row"
            )
            raise table.error(f"`out_of_scope` has {describe(where)}, which names {why}.")
        table.out_of_scope += [key for key in rows if key not in table.out_of_scope]


def _anchor(table: TableSchema, column: ColumnSchema, typed: Mapping[str, Any]) -> Key:
    require_known(table.place, "one of its keys, as `ratio_to` needs", typed, table.keys)
    found = [
        key
        for key in table.printed_rows(column)
        if key not in table.out_of_scope
        and all(matches(key[table.keys.index(name)], value) for name, value in typed.items())
    ]
    if len(found) != 1 or not column.printed[column.project(found[0])].value:
        raise table.error(
            f"`ratio_to` must name one printed value other than 0; {describe(typed)} names {len(found)}."
        )
    return found[0]


class PrintedTables:
    """The reference files, and the tables that can be derived from them alone.

    Each value in `rounded` has two draws of its own, in which it is half of its last digit lower and higher.
    """

    def __init__(
        self,
        plan: Plan,
        tables: Mapping[str, TableSchema],
        database: Database,
        rounded: Collection[PrintedValue] = (),
    ) -> None:
        self._plan, self._tables, self.database = plan, tables, database
        self._rounded = {value: number for number, value in enumerate(rounded)}
        self._filled: dict[str, TableValues] = {}

    def get(self, name: str, columns: Collection[str] | None = None) -> TableValues:
        if name not in self._filled:
            table = self._tables[name]
            if table.kind == "derived" and not table.declared.reference:
                values = sql_table(table, partial(derived, self._plan, self.database, table, self.get))
            else:
                rows = [
                    Row(key, {n: self._entry(table, c, key) for n, c in table.columns.items()})
                    for key in table.rows
                ]
                values = TableValues(table, rows, frozenset(n for n, c in table.columns.items() if c.energy))
            self._filled[name] = values
        return self._filled[name]

    def _entry(self, table: TableSchema, column: ColumnSchema, key: Key) -> Entry:
        if not (printed := column.printed.get(column.project(key))):
            problem = Problem(Status.NOT_RUN, f"the paper prints no such value for '{table.name}'")
            return Entry(None, Evidence(own_problems=(problem,)))
        if (number := self._rounded.get((column, column.project(key)))) is None:
            return Entry(printed.value, Evidence())
        draws, half = np.full(2 * len(self._rounded), printed.value), 0.5 * 10.0**-printed.decimals
        draws[2 * number : 2 * number + 2] += (-half, half)
        return Entry(printed.value, Evidence(), noise=Noise(draws.copy))
