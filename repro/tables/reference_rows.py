"""Joining a reference file's printed values to a table's rows and columns."""

from collections.abc import Mapping
from typing import Any

from repro.errors import InputError
from repro.references.printed import Printed
from repro.references.reading import read_reference
from repro.study.tables import Table
from repro.study.values import fold, matches
from repro.tables.database import ANY_CASE, identifier
from repro.tables.schema import (
    NUMERIC,
    ColumnSchema,
    Key,
    TableSchema,
    describe,
    require_names,
    resolved,
)


def sql_of_printed_table(declared: Table, text: str) -> str:
    """For a table with no SQL of its own, a SELECT that has its reference's columns and gives no rows."""
    records = read_reference(text, declared)
    types = {}
    for position, key in enumerate(declared.keys):
        values = [resolved(record.key[position], ()) for record in records]
        types[key] = "DOUBLE" if all(isinstance(value, float | None) for value in values) else "VARCHAR"
    types |= {name: "DOUBLE" for record in records for name in record.values}
    types |= {column.spread: "DOUBLE" for column in declared.columns.values() if column.spread}
    return (
        f"SELECT {', '.join(f'NULL::{kind} AS {identifier(name)}' for name, kind in types.items())} LIMIT 0"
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
    file, error = table.declared.reference, table.statement.error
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
        row = describe(dict(zip(table.keys, key, strict=True)))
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
    for name, column in table.columns.items():
        if column.printed and not NUMERIC.fullmatch(column.sql_type):
            raise error(f"{file} has numbers under '{name}', but the SQL gives {column.sql_type}.")
        if column.printed and not column.tolerance and table.cells and name not in spreads:
            raise error(f"the column '{name}' of {file} needs a tolerance, or {{ignore: true}}.")
        if column.tolerance and not column.tolerance.ignore:
            if len(column.printed) < (2 if column.tolerance.rank is not None else 1):
                raise error(f"'{name}' has a tolerance, but {file} has too few values under that name.")
            if (anchor := column.tolerance.ratio_to) is not None:
                column.anchor = _anchor(table, column, anchor)


def _anchor(table: TableSchema, column: ColumnSchema, typed: Mapping[str, Any]) -> Key:
    require_names(table.statement, "{} in `ratio_to` is not one of its keys", typed, table.keys)
    found = [
        key
        for key in table.printed_rows(column)
        if all(matches(key[table.keys.index(name)], value) for name, value in typed.items())
    ]
    if len(found) != 1 or not column.printed[column.project(found[0])].value:
        raise table.statement.error(
            f"`ratio_to` must name one printed value other than 0; {describe(typed)} names {len(found)}."
        )
    return found[0]
