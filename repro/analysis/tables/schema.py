"""What is known of a study's tables before any run: their columns, rows, printed values and cells."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from repro.analysis.sql.database import Database, identifier, plain
from repro.analysis.sql.statement import Statement
from repro.analysis.sql.views import RECORDED, TOTALS, VIEWS
from repro.analysis.tables.references import Printed, read_reference
from repro.errors import InputError
from repro.study.plan import Cell, Plan
from repro.study.tables import Column, Table, Tolerance
from repro.study.values import fold, matches, nearest, percent, show

Key = tuple[Any, ...]
NUMERIC = re.compile(r"DOUBLE|FLOAT|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")


@dataclass(eq=False)
class ColumnSchema:
    name: str
    sql_type: str
    declared: Column
    positions: tuple[int, ...]
    """Which of the table's keys it depends on."""
    cells_by_key: dict[Key, frozenset[str]]
    energy: bool
    optional: bool
    """It rests on an optional experiment, so no verdict may rest on it."""
    params: frozenset[str]
    tolerance: Tolerance | None = None
    anchor: Key | None = None
    """The row that `ratio_to` names."""
    printed: dict[Key, Printed] = field(default_factory=dict)

    def project(self, key: Key) -> Key:
        return tuple(key[position] for position in self.positions)

    def cells(self, key: Key) -> frozenset[str]:
        """The one rule of lineage: the cells of the column's experiments that match the row's keys."""
        return self.cells_by_key.get(self.project(key), frozenset())


@dataclass(eq=False)
class TableSchema:
    name: str
    declared: Table
    statement: Statement
    types: dict[str, str]
    """Of all that the SQL gives, keys included."""
    cells: frozenset[str]
    rows: list[Key]
    """The printed rows, then the other planned ones."""
    columns: dict[str, ColumnSchema]
    reads: dict[str, list[str]]
    """The earlier tables that its SQL names, and the columns that it can read of each."""

    @property
    def keys(self) -> tuple[str, ...]:
        return self.declared.keys

    def key_of(self, column: ColumnSchema, key: Key) -> dict[str, Any]:
        return {self.keys[position]: key[position] for position in column.positions}

    def printed_rows(self, column: ColumnSchema) -> list[Key]:
        """One row for each printed value of a column."""
        rows = {column.project(key): key for key in reversed(self.rows)}
        return [rows[key] for key in column.printed]


def describe(key: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in key.items() if value is not None)


def columns_read(statement: Statement, tables: Mapping[str, TableSchema]) -> dict[str, list[str]]:
    return {
        name: [c for c in statement.columns_read(name.lower(), table.types) if c in table.columns]
        or list(table.columns)
        for name, table in tables.items()
        if name.lower() in statement.relations
    }


def table_schemas(plan: Plan, database: Database) -> dict[str, TableSchema]:
    """`database` has the views, with no cell in them."""
    tables: dict[str, TableSchema] = {}
    for name, declared in plan.study.tables.items():
        place = f"{plan.places[f'tables.{name}']}: table '{name}'"
        if not re.fullmatch(r"\w+", name) or name.lower() in ("params", *map(str.lower, tables)):
            raise InputError(
                f"{place}: name it with letters, digits and _, and unlike any other or `params`."
            )
        # A table that is named like a view is open to claims alone.
        earlier = {other: table for other, table in tables.items() if other.lower() not in VIEWS}
        statement = database.parse(declared.sql, place, [*VIEWS, *map(str.lower, earlier)])
        tables[name] = table = _outline(plan, name, statement, database, earlier)
        if declared.reference:
            _add_reference(table, plan.references[name])
        if name.lower() not in VIEWS:
            database.put(identifier(name), table.types, [])
    return tables


def _known(statement: Statement, what: str, names: Iterable[str], valid: Iterable[str]) -> None:
    for name in names:
        if name not in (valid := list(valid)):
            raise statement.error(f"{what.format(repr(name))}. {nearest(name, valid)}")


def _cells_of(plan: Plan, experiments: Iterable[str]) -> list[Cell]:
    wanted = set(experiments)
    return [cell for cell in plan.cells if not wanted.isdisjoint(cell.experiments)]


def _grouped(cells: Iterable[Cell], keys: Sequence[str]) -> dict[Key, frozenset[str]]:
    groups: dict[Key, list[str]] = {}
    for cell in cells:
        groups.setdefault(tuple(plain(cell.settings.get(key)) for key in keys), []).append(cell.id)
    return {key: frozenset(ids) for key, ids in groups.items()}


def _in_grid_order(plan: Plan, table: Table, rows: list[Key]) -> list[Key]:
    """The plan lists a cell where it first appears, which may be in another table's experiment."""
    orders = []
    for key, values in zip(table.keys, zip(*rows, strict=True), strict=False):
        known = dict.fromkeys(values)
        grids = (plan.study.experiments[name].grid.get(key, ()) for name in table.from_ or ())
        listed = [_resolved(typed, known) for grid in grids for typed in grid]
        orders.append({value: rank for rank, value in enumerate(dict.fromkeys([*listed, *known]))})
    return sorted(rows, key=lambda row: [order[value] for order, value in zip(orders, row, strict=True)])


def _outline(
    plan: Plan, name: str, statement: Statement, database: Database, earlier: Mapping[str, TableSchema]
) -> TableSchema:
    declared, answer = plan.study.tables[name], database.select(statement)
    types = dict(zip(map(str.lower, answer.columns), answer.types, strict=True))
    if len(types) < len(answer.columns):
        raise statement.error("the SQL gives two columns the same name.")
    values = [column for column in types if column not in declared.keys]
    spreads = [column.spread for column in declared.columns.values() if column.spread]
    _known(statement, "the SQL does not give the key {}", declared.keys, types)
    _known(
        statement, "the SQL gives no column {}", [*declared.columns, *declared.tolerance, *spreads], values
    )
    _known(statement, "{} in `across` is not one of its keys", declared.across, declared.keys)

    reads = columns_read(statement, earlier)
    sources = [earlier[table].columns[column] for table, columns in reads.items() for column in columns]
    metered = "energy" in statement.relations or bool(statement.columns_read("results", TOTALS))
    metered = metered or any(source.energy for source in sources)
    unmetered = {*RECORDED, *plan.cells[0].settings, *(s.name for s in sources if not s.energy)}
    own_params = statement.columns_read("params", map(str.lower, plan.study.params))

    columns = {}
    for column in values:
        options = declared.columns.get(column) or Column.model_validate({})
        experiments = options.from_ or declared.from_ or ()
        keys = declared.keys if options.keys is None else options.keys
        _known(statement, "{} is in a column's `from` but not the table's", experiments, declared.from_ or ())
        _known(statement, "{} is in a column's `keys` but not the table's", keys, declared.keys)
        energy = (metered and column not in unmetered) if options.energy is None else options.energy
        columns[column] = ColumnSchema(
            name=column,
            sql_type=types[column],
            declared=options,
            positions=tuple(map(declared.keys.index, keys)),
            cells_by_key=_grouped(_cells_of(plan, experiments), keys),
            energy=energy,
            optional=any(plan.study.experiments[experiment].optional for experiment in experiments),
            params=frozenset(own_params).union(*(s.params for s in sources if energy or not s.energy)),
            tolerance=declared.tolerance.get(column),
        )
    cells = _cells_of(plan, declared.from_ or ())
    rows = _in_grid_order(plan, declared, list(_grouped(cells, declared.keys)))
    return TableSchema(name, declared, statement, types, frozenset(c.id for c in cells), rows, columns, reads)


def _resolved(typed: Any, known: Iterable[Any]) -> Any:
    """The planned value that a typed one names. One that names none stands for itself."""
    if typed is None or fold(typed) in ("", "null"):
        return None
    for value in known:
        if matches(value, typed):
            return value
    try:
        return float(percent(typed))
    except (TypeError, ValueError):
        return plain(fold(typed))


def _add_reference(table: TableSchema, text: str) -> None:
    file, error = table.declared.reference, table.statement.error
    try:
        records = read_reference(text, table.keys, table.columns)
    except InputError as problem:
        raise error(f"{file} {problem}") from None
    known = [dict.fromkeys(values) for values in zip(*table.rows, strict=True)]
    rows: dict[Key, None] = {}
    for record in records:
        key = tuple(map(_resolved, record.key, known))
        row = describe(dict(zip(table.keys, key, strict=True)))
        if key in rows:
            raise error(
                f"{file} has the row {row} twice." if key else f"{file} has several rows: give `keys`."
            )
        rows[key] = None
        for name, printed in record.values.items():
            column = table.columns[name]
            if column.printed.setdefault(column.project(key), printed).value != printed.value:
                raise error(
                    f"{file} has a second, different '{name}' in the row {row}; see the column's `keys`."
                )
    table.rows = list(rows | dict.fromkeys(table.rows))
    for name, column in table.columns.items():
        if column.printed and not NUMERIC.fullmatch(column.sql_type):
            raise error(f"{file} has numbers under '{name}', but the SQL gives {column.sql_type}.")
        if column.printed and not column.tolerance:
            raise error(f"the column '{name}' of {file} needs a tolerance, or {{ignore: true}}.")
        if column.tolerance and not column.tolerance.ignore:
            if len(column.printed) < (2 if column.tolerance.rank is not None else 1):
                raise error(f"'{name}' has a tolerance, but {file} has too few values under that name.")
            if (anchor := column.tolerance.ratio_to) is not None:
                column.anchor = _anchor(table, column, anchor)


def _anchor(table: TableSchema, column: ColumnSchema, typed: Mapping[str, Any]) -> Key:
    _known(table.statement, "{} in `ratio_to` is not one of its keys", typed, table.keys)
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
