"""What is known of a study's tables before any run: their columns, rows, printed values and cells."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from repro.references.printed import Printed
from repro.store.attempts import FINAL_METRICS
from repro.study.evaluations import FINAL
from repro.study.plan import Cell, Plan
from repro.study.tables import Column, Table, Tolerance
from repro.study.values import fold, matches, nearest, percent, show
from repro.tables.database import ANY_CASE, Database, plain
from repro.tables.dependencies import Dependency, Relation, combined, trace_query, view
from repro.tables.statement import Statement
from repro.tables.views import Views, is_metered, names_a_cost

Key = tuple[Any, ...]
NUMERIC = re.compile(r"DOUBLE|FLOAT|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
# What says how well a network trained, and so means nothing once it has diverged.
SCORES = frozenset({*FINAL_METRICS, "value", "loss", "epochs_to_target", "x", "y", "features"})
# Columns of the views that say what a row is about, as a setting does.
INDICES = ("epoch", "image", "label")


@dataclass(frozen=True)
class Needs:
    """All that a value or a check rests on."""

    cells: frozenset[str] = frozenset()
    scored: frozenset[str] = frozenset()
    """The cells whose accuracy, loss or other score it reads."""
    metered: frozenset[tuple[str, str]] = frozenset()
    """The cells whose energy or time it reads, each with an evaluation's name, or FINAL for its training."""
    params: frozenset[str] = frozenset()

    @classmethod
    def union(cls, parts: Iterable["Needs"]) -> "Needs":
        fields = zip(*(vars(part).values() for part in set(parts)), strict=True)
        return cls(*(frozenset().union(*sets) for sets in fields))


@dataclass(eq=False)
class ColumnSchema:
    """A column of a table: what it reads, which cells are behind each row, and what the paper prints."""

    name: str
    sql_type: str
    declared: Column
    dependency: Dependency
    positions: tuple[int, ...]
    """Which of the table's keys it depends on."""
    cells_by_key: dict[Key, frozenset[str]]
    reach: tuple[int, ...]
    """Those of `positions` that its SQL keeps to. It reads the rows that differ in the others."""
    needs_by_key: dict[Key, Needs]
    energy: bool
    """It is an energy or a time, and so depends on the machine."""
    optional_cells: frozenset[str]
    """Those that only an optional experiment brings to it."""
    names_rows: bool
    """It says what its row is about, as a setting or a text does."""
    tolerance: Tolerance | None = None
    anchor: Key | None = None
    """The row that `ratio_to` names."""
    printed: dict[Key, Printed] = field(default_factory=dict)

    @property
    def shared(self) -> bool:
        """Whether the rows that agree in its own `keys` share one value."""
        return self.declared.keys is not None

    @property
    def params(self) -> frozenset[str]:
        return frozenset(self.dependency.columns_of("params"))

    @property
    def kind(self) -> str:
        """The kind of evidence that it is: energy, accuracy, geometry, parameters or other."""
        if self.energy:
            return "energy"
        names = {column for _, column in self.dependency.reads} | self.dependency.texts("metric")
        if any("accuracy" in name for name in names):
            return "accuracy"
        if not names.isdisjoint(FINAL_METRICS):
            return "geometry"
        return "parameters" if "parameters" in names else "other"

    def project(self, key: Key) -> Key:
        return tuple(key[position] for position in self.positions)

    def cells(self, key: Key) -> frozenset[str]:
        """A row's own cells: those of the column's experiments that match its keys."""
        return self.cells_by_key.get(self.project(key), frozenset())

    def needs(self, key: Key) -> Needs:
        """A row's own cells and, if the SQL reads other rows, theirs too."""
        if not self.cells(key):
            return Needs()
        return self.needs_by_key[tuple(key[position] for position in self.reach)]

    def is_optional(self, key: Key) -> bool:
        """Whether only optional experiments are behind a row, so that no verdict rests on it."""
        return bool(self.cells(key)) and self.cells(key) <= self.optional_cells


@dataclass(eq=False)
class TableSchema:
    """A table of a study, before any value is put in it."""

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
    row_dependency: Dependency
    """What decides which rows it has."""

    @property
    def keys(self) -> tuple[str, ...]:
        return self.declared.keys

    @property
    def dependency(self) -> Dependency:
        return combined(column.dependency for column in self.columns.values())

    @property
    def chooses_rows(self) -> bool:
        """Whether scores or energy decide which rows it has, as in a table of winners."""
        return reads_scores(self.row_dependency) or _reads_the_meter(self.row_dependency)

    def as_relation(self) -> Relation:
        """As the SQL of a later table sees it."""
        columns = [(self.name.lower(), key, Dependency()) for key in self.keys]
        for name, column in self.columns.items():
            dependency = column.dependency
            if column.declared.energy:
                dependency += Dependency(frozenset({("energy", "joules")}))
            # With its own `keys`, it pools the rows that differ in the others.
            dependency = dependency.kept_to(column.declared.keys, by_cell=False)
            columns.append((self.name.lower(), name, dependency))
        rows = Dependency(within=frozenset(self.keys))
        return Relation(rows + self.row_dependency if self.chooses_rows else rows, columns)

    def key_of(self, column: ColumnSchema, key: Key) -> dict[str, Any]:
        return {self.keys[position]: key[position] for position in column.positions}

    def printed_rows(self, column: ColumnSchema) -> list[Key]:
        """One row for each printed value of a column."""
        rows = {column.project(key): key for key in reversed(self.rows)}
        return [rows[key] for key in column.printed]


def describe(key: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in key.items() if value is not None)


def reads_scores(dependency: Dependency) -> bool:
    return any(column in SCORES for _, column in dependency.reads)


def columns_read(statement: Statement, tables: Mapping[str, TableSchema]) -> dict[str, list[str]]:
    for name, table in tables.items():
        # Only a value can be missing, stale or noisy, so such a table would pass on any part of its cells.
        if name.lower() in statement.relations and table.chooses_rows and not table.columns:
            raise statement.error(
                f"it reads the table '{name}', whose rows are chosen by measurements but hold only keys. "
                "Make that table's SQL also give the value that it chooses by."
            )
    return {
        name: [c for c in statement.columns_read(name.lower(), table.types) if c in table.columns]
        or list(table.columns)
        for name, table in tables.items()
        if name.lower() in statement.relations
    }


def require_names(statement: Statement, what: str, names: Iterable[str], valid: Iterable[str]) -> None:
    """`what` is a sentence with a place for the first name that is not valid."""
    for name in names:
        if name not in (valid := list(valid)):
            raise statement.error(f"{what.format(repr(name))}. {nearest(name, valid)}")


def _cells_of(plan: Plan, experiments: Iterable[str]) -> list[Cell]:
    wanted = set(experiments)
    return [cell for cell in plan.cells if not wanted.isdisjoint(cell.experiments)]


def _values(cell: Cell, key: str) -> list[Any]:
    """What a key can be in a cell's rows. It is a setting, or else `evaluation`."""
    if key == "evaluation" and key not in cell.settings:
        return [FINAL, *cell.evaluations]
    return [plain(cell.settings.get(key))]


def _grouped(cells: Iterable[Cell], keys: Sequence[str]) -> dict[Key, frozenset[str]]:
    groups: dict[Key, list[str]] = {}
    for cell in cells:
        for key in product(*(_values(cell, name) for name in keys)):
            groups.setdefault(key, []).append(cell.id)
    return {key: frozenset(ids) for key, ids in groups.items()}


def _in_grid_order(plan: Plan, table: Table, rows: list[Key]) -> list[Key]:
    """The plan lists a cell where it first appears, which may be in another table's experiment."""
    orders = []
    for key, values in zip(table.keys, zip(*rows, strict=True), strict=False):
        known = dict.fromkeys(values)
        grids = (plan.study.experiments[name].grid.get(key, ()) for name in table.from_ or ())
        listed = [resolved(typed, known) for grid in grids for typed in grid]
        orders.append({value: rank for rank, value in enumerate(dict.fromkeys([*listed, *known]))})
    return sorted(rows, key=lambda row: [order[value] for order, value in zip(orders, row, strict=True)])


def table_schema(
    plan: Plan,
    name: str,
    statement: Statement,
    database: Database,
    views: Views,
    earlier: Mapping[str, TableSchema],
) -> TableSchema:
    """With no printed values yet. `database` has the views and the earlier tables, with no cell in them."""
    declared, answer = plan.study.tables[name], database.select(statement)
    if not declared.sql:
        declared = declared.model_copy(update={"from_": ()})
    types = dict(zip(map(str.lower, answer.columns), answer.types, strict=True))
    if len(types) < len(answer.columns):
        raise statement.error("the SQL gives two columns the same name.")
    values = [column for column in types if column not in declared.keys]
    spreads = [column.spread for column in declared.columns.values() if column.spread]
    require_names(statement, "the SQL does not give the key {}", declared.keys, types)
    require_names(
        statement, "the SQL gives no column {}", [*declared.columns, *declared.tolerance, *spreads], values
    )
    require_names(statement, "{} in `across` is not one of its keys", declared.across, declared.keys)

    relations = {other: view(other, columns, declared.keys) for other, columns in views.columns.items()}
    relations["params"] = view("params", map(str.lower, plan.study.params), None)
    relations |= {other.lower(): table.as_relation() for other, table in earlier.items()}
    traced = trace_query(statement.tree["statements"][0]["node"], relations)

    cells = _cells_of(plan, declared.from_ or ())
    if not cells:  # names are then as a paper spells them, and a claim may write `DINO` or `dino`
        types = {column: kind + ANY_CASE if kind == "VARCHAR" else kind for column, kind in types.items()}
    naming = {*INDICES, *(setting for cell in cells for setting in cell.settings)}
    groups = _Groups(plan)
    columns = {}
    for column in values:
        options = declared.columns.get(column) or Column.model_validate({})
        experiments = options.from_ or declared.from_ or ()
        keys = declared.keys if options.keys is None else options.keys
        require_names(
            statement, "{} is in a column's `from` but not the table's", experiments, declared.from_ or ()
        )
        require_names(statement, "{} is in a column's `keys` but not the table's", keys, declared.keys)
        dependency = traced.column(column)
        # A later table has no `cell_id` to join on, whatever this one's SQL had.
        dependency = replace(
            dependency, within=None if dependency.within is None else dependency.within - {"cell_id"}
        )
        reach = tuple(key for key in keys if dependency.within is None or key in dependency.within)
        energy = _reads_the_meter(dependency) if options.energy is None else options.energy
        usual = [name for name in experiments if not plan.study.experiments[name].optional]
        columns[column] = ColumnSchema(
            name=column,
            sql_type=types[column],
            declared=options,
            dependency=dependency,
            positions=tuple(map(declared.keys.index, keys)),
            cells_by_key=groups.of(experiments, keys),
            reach=tuple(map(declared.keys.index, reach)),
            needs_by_key={
                key: _needs(ids, groups.cells, dependency, energy, dict(zip(reach, key, strict=True)))
                for key, ids in groups.of(experiments, reach).items()
            },
            energy=energy,
            optional_cells=groups.ids(experiments) - groups.ids(usual),
            names_rows=column not in ("seed", "cell_id")
            and (column in naming or types[column].startswith("VARCHAR")),
            tolerance=declared.tolerance.get(column),
        )
    rows = _in_grid_order(plan, declared, list(groups.of(declared.from_ or (), declared.keys)))
    if not plan.cells and not declared.reference:  # it is worked out from printed tables alone
        given = (dict(zip(types, map(plain, row), strict=True)) for row in answer.rows)
        rows = list(dict.fromkeys(tuple(record[key] for key in declared.keys) for record in given))
    ids = frozenset(cell.id for cell in cells)
    reads = columns_read(statement, earlier)
    return TableSchema(name, declared, statement, types, ids, rows, columns, reads, traced.rows)


class _Groups:
    """The cells of some experiments, grouped by some keys. Most columns of a table ask for the same."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.cells = plan, {cell.id: cell for cell in plan.cells}
        self._known: dict[tuple[tuple[str, ...], ...], dict[Key, frozenset[str]]] = {}

    def of(self, experiments: Sequence[str], keys: Sequence[str]) -> dict[Key, frozenset[str]]:
        if (asked := (tuple(experiments), tuple(keys))) not in self._known:
            self._known[asked] = _grouped(_cells_of(self._plan, experiments), keys)
        return self._known[asked]

    def ids(self, experiments: Sequence[str]) -> frozenset[str]:
        return self.of(experiments, ()).get((), frozenset())


def _reads_the_meter(dependency: Dependency) -> bool:
    timed_by_script = ("metrics", "value") in dependency.reads and any(
        map(names_a_cost, dependency.texts("metric"))
    )
    return timed_by_script or any(is_metered(*read) for read in dependency.reads)


def _needs(
    ids: frozenset[str],
    cells: Mapping[str, Cell],
    dependency: Dependency,
    energy: bool,
    row: Mapping[str, Any],
) -> Needs:
    metered: set[tuple[str, str]] = set()
    if energy:
        costs = {read for read in dependency.reads if is_metered(*read)}
        own = {("evaluations", "joules"), ("evaluations", "seconds")}
        if not costs or not costs <= own:
            metered.update((cell, FINAL) for cell in ids)
        if any(name == "evaluations" for name, _ in costs):
            named = {row["evaluation"]} if "evaluation" in row else dependency.texts("evaluation")
            metered.update(
                (cell, name) for cell in ids for name in cells[cell].evaluations if not named or name in named
            )
    scored = ids if reads_scores(dependency) else frozenset()
    return Needs(ids, scored, frozenset(metered), frozenset(dependency.columns_of("params")))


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
