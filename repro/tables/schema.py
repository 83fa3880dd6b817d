"""What is known of a study's tables before any run: their columns, rows, printed values and cells."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from repro.errors import InputError
from repro.references.printed import Printed
from repro.store.attempts import FINAL_METRICS
from repro.study.tables import Column, Table, Tolerance, Where
from repro.study.values import fold, matches, nearest, percent, show
from repro.tables.database import is_numeric, plain
from repro.tables.statement import Statement

Key = tuple[Any, ...]
Seeds = dict[Any, list[str]]
"""The cells of each seed, in the planned order. A seed has several under `mean_over`."""


@dataclass(frozen=True)
class Expression:
    """A declared value: SQL over one cell."""

    statement: Statement
    sql_type: str
    names: dict[str, str]
    """The settings, columns, metrics and params that it names, with their types."""
    metrics: frozenset[str]
    costs: frozenset[str]
    """Those of its names that are an energy or a time."""


@dataclass(eq=False)
class ColumnSchema:
    """A column of a table: what it reads, which cells are behind each row, and what the paper prints."""

    name: str
    sql_type: str
    declared: Column
    positions: tuple[int, ...]
    """Which of the table's keys it depends on."""
    cells_by_key: dict[Key, frozenset[str]]
    """Each row's own cells: those of the column's experiments that match its keys."""
    required_by_key: dict[Key, frozenset[str]] = field(default_factory=dict)
    """The fewest cells that must finish before a row has a value."""
    optional_cells: frozenset[str] = frozenset()
    """Those that only an optional experiment brings to it."""
    names: frozenset[str] = frozenset()
    """All that it names, with what the tables that it reads name."""
    params: frozenset[str] = frozenset()
    energy: bool = False
    """By its names, it is an energy or a time. Results may show otherwise."""
    expression: Expression | None = None
    configurations: dict[Key, dict[Key, Seeds]] = field(default_factory=dict)
    """If it is declared: for each row, the cells of each value of the settings in `best_of`."""
    chosen: bool = False
    """It is a setting that `best_of` chose, which is shown and never judged."""
    selections: "tuple[Selection, ...]" = ()
    """If it comes from SQL, what that is shown of earlier tables."""
    tolerance: Tolerance | None = None
    anchor: Key | None = None
    """The row that `ratio_to` names."""
    printed: dict[Key, Printed] = field(default_factory=dict)

    @property
    def numeric(self) -> bool:
        return is_numeric(self.sql_type)

    @property
    def kind(self) -> str:
        """The kind of evidence that it is, if it is no energy: accuracy, geometry, parameters or other."""
        for names in ({self.name}, self.names):
            if any("accuracy" in name for name in names):
                return "accuracy"
            if not FINAL_METRICS.keys().isdisjoint(names):
                return "geometry"
            if any(name.startswith("parameters") for name in names):
                return "parameters"
        return "other"

    def project(self, key: Key) -> Key:
        return tuple(key[position] for position in self.positions)

    def cells(self, key: Key) -> frozenset[str]:
        return self.cells_by_key.get(self.project(key), frozenset())

    def required(self, key: Key) -> frozenset[str]:
        return self.required_by_key.get(self.project(key), frozenset())

    def is_optional(self, key: Key) -> bool:
        """Whether only optional experiments are behind a row, so that no verdict rests on it."""
        return bool(self.cells(key)) and self.cells(key) <= self.optional_cells


@dataclass(eq=False)
class TableSchema:
    """A table of a study, before any value is put in it."""

    name: str
    declared: Table
    place: str
    """What an error in it is prefixed with."""
    kind: Literal["declared", "derived", "over_views", "printed"]
    """A derived table is SQL over tables alone. A printed one has no experiment behind it."""
    types: dict[str, str]
    """Of its keys and columns, in the order in which its SQL gives them."""
    rows: list[Key]
    """The printed rows, then the other planned ones."""
    columns: dict[str, ColumnSchema]
    statement: Statement | None = None
    planned_keys: dict[Key, list[Key]] = field(default_factory=dict)
    """For each key as its SQL gives it, the planned rows that come to that."""
    choice: ColumnSchema | None = None
    """What `best_of` chooses by."""
    out_of_scope: list[Key] = field(default_factory=list)

    @property
    def keys(self) -> tuple[str, ...]:
        return self.declared.keys

    @cached_property
    def cells(self) -> frozenset[str]:
        return frozenset().union(*(cells for c in self.columns.values() for cells in c.cells_by_key.values()))

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def key_of(self, column: ColumnSchema, key: Key) -> dict[str, Any]:
        return {self.keys[position]: key[position] for position in column.positions}

    def describe(self, key: Key) -> str:
        return describe(dict(zip(self.keys, key, strict=True)))

    def printed_rows(self, column: ColumnSchema) -> list[Key]:
        """One row for each printed value of a column."""
        rows = {column.project(key): key for key in reversed(self.rows)}
        return [rows[key] for key in column.printed]

    def rows_where(self, where: Where) -> list[Key]:
        """Keys that the table does not have keep every row."""
        rows = self.rows
        for position, name in enumerate(self.keys):
            if wanted := where.get(name):
                kept = {
                    v for v in {row[position] for row in rows} if any(matches(v, typed) for typed in wanted)
                }
                rows = [row for row in rows if row[position] in kept]
        return rows


@dataclass(frozen=True)
class Selection:
    """All that some SQL is shown of one table."""

    table: TableSchema
    columns: dict[Key, list[ColumnSchema]]
    """For each row that it sees, the columns that it needs."""

    @property
    def needed(self) -> list[tuple[ColumnSchema, Key]]:
        return [(column, key) for key, columns in self.columns.items() for column in columns]


def describe(key: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in key.items() if value is not None)


def require_known(place: str, what: str, names: Iterable[str], valid: Iterable[str]) -> None:
    """`what` completes "'NAME' is not ..." for the first name that is not valid."""
    valid = list(valid)
    for name in names:
        if name not in valid:
            raise InputError(f"{place}: '{name}' is not {what}. {nearest(name, valid)}")


def resolved(typed: Any, known: Iterable[Any]) -> Any:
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
