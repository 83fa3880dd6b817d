"""A table's columns, rows and cells, worked out from the plan. A fault in the table is an InputError."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from typing import Any

from repro.english import listed
from repro.errors import InputError
from repro.study.evaluations import FINAL
from repro.study.plan import Cell, Plan
from repro.study.tables import Column, Table
from repro.tables.configurations import Configurations
from repro.tables.database import ANY_CASE, is_numeric, plain
from repro.tables.expressions import Expressions
from repro.tables.inputs import empty_sources, select_rows
from repro.tables.names import CELL_VIEWS, VIEWS, gives, names_a_cost
from repro.tables.schema import ColumnSchema, Key, Seeds, Selection, TableSchema, require_known, resolved
from repro.tables.statement import Statement

PLAIN = Column.model_validate({})


class Planner:
    """`expressions` has the views with no cell in them, on which every statement is tried."""

    def __init__(self, plan: Plan, expressions: Expressions, configurations: Configurations) -> None:
        self._plan, self._expressions, self._configurations = plan, expressions, configurations
        self._database, self._names = expressions.database, expressions.names
        self._groups: dict[tuple[Any, ...], dict[Key, list[Cell]]] = {}

    def table(self, name: str, place: str, earlier: Mapping[str, TableSchema]) -> TableSchema:
        """A table that is declared or has SQL, with no printed values yet."""
        declared = self._plan.study.tables[name]
        if self._plan.cells:
            require_known(
                place,
                "a setting, so it cannot be a key",
                declared.keys,
                [*self._names.settings, "evaluation"],
            )
        elif not declared.sql:
            raise InputError(f"{place}: a `value` needs an experiment, and the study has none.")
        for column in declared.columns.values():
            require_known(place, "one of the table's keys", column.keys or (), declared.keys)
        table = self._of_sql(name, place, earlier) if declared.sql else self._declared(name, place)
        if self._plan.cells:
            table.rows = self._rows(table)
        return table

    def _cells(
        self, experiments: Iterable[str], keys: Sequence[str], with_final: bool = False
    ) -> dict[Key, list[Cell]]:
        """The cells of some experiments, grouped by some keys. Most columns of a table ask for the same."""

        def values(cell: Cell, key: str) -> list[Any]:
            if key == "evaluation" and key not in cell.settings:
                return [FINAL, *cell.evaluations] if with_final else [*cell.evaluations]
            return [plain(cell.settings.get(key))]

        if (asked := (frozenset(experiments), tuple(keys), with_final)) not in self._groups:
            groups = self._groups[asked] = {}
            for cell in (cell for cell in self._plan.cells if not asked[0].isdisjoint(cell.experiments)):
                for key in product(*(values(cell, name) for name in keys)):
                    groups.setdefault(key, []).append(cell)
        return self._groups[asked]

    def _column(
        self, name: str, sql_type: str, table: Table, options: Column, experiments: Collection[str]
    ) -> tuple[ColumnSchema, dict[Key, list[Cell]]]:
        keys = table.keys if options.keys is None else options.keys
        groups = self._cells(experiments, keys, with_final=bool(table.sql))
        usual = {name for name in experiments if not self._plan.study.experiments[name].optional}
        optional = (
            cell.id for cell in self._cells(experiments, ()).get((), ()) if usual.isdisjoint(cell.experiments)
        )
        column = ColumnSchema(
            name,
            sql_type,
            options,
            tuple(map(table.keys.index, keys)),
            {key: frozenset(cell.id for cell in cells) for key, cells in groups.items()},
            optional_cells=frozenset(optional),
            tolerance=table.tolerance.get(name),
        )
        return column, groups

    def _rows(self, table: TableSchema) -> list[Key]:
        """In the order of the table's own grids, since the plan lists a cell where it first appears."""
        whole = (
            c.declared.from_ or () for c in table.columns.values() if len(c.positions) == len(table.keys)
        )
        experiments = list(dict.fromkeys([*(table.declared.from_ or ()), *chain(*whole)]))
        rows = list(self._cells(experiments, table.keys, with_final=bool(table.statement)))
        if selections := [s for c in table.columns.values() if table.kind == "derived" for s in c.selections]:
            rows = self._rows_read(table, selections)
        orders = [
            self._grid_order(experiments, *pair)
            for pair in zip(table.keys, zip(*rows, strict=True), strict=False)
        ]
        return sorted(rows, key=lambda row: [order[value] for order, value in zip(orders, row, strict=True)])

    def _rows_read(self, table: TableSchema, selections: Sequence[Selection]) -> list[Key]:
        """A derived table has the rows of the cells that it reads, with the values of keys that it sees."""
        groups = self._cells(self._plan.study.experiments, table.keys, with_final=True)
        rows = [key for key, cells in groups.items() if any(cell.id in table.cells for cell in cells)]
        for position, name in enumerate(table.keys):
            if seen := {
                key[s.table.keys.index(name)] for s in selections if name in s.table.keys for key in s.columns
            }:
                rows = [row for row in rows if row[position] in seen]
        return rows

    def _grid_order(self, experiments: Iterable[str], key: str, values: Iterable[Any]) -> dict[Any, int]:
        known = dict.fromkeys(values)
        grids = (self._plan.study.experiments[name].grid.get(key, ()) for name in experiments)
        typed = [value if value in known else resolved(value, known) for value in map(plain, chain(*grids))]
        return {value: rank for rank, value in enumerate(dict.fromkeys([*typed, *known]))}

    def _declared(self, name: str, place: str) -> TableSchema:
        declared = self._plan.study.tables[name]
        # With `columns`, a name that only `tolerance` has is likelier a slip, which is refused later.
        options = declared.columns or dict.fromkeys(declared.tolerance, PLAIN)
        best_of, names = declared.best_of, [name.lower() for name in (*declared.keys, *options)]
        if not options:
            raise InputError(
                f"{place}: it needs `columns`, or `sql`, or a `reference` if it is only printed."
            )
        if len(set(names)) < len(names):
            raise InputError(f"{place}: two of its keys and columns have the same name.")
        free = [name for name in self._names.settings if name not in ("seed", *declared.keys)]
        varied = (*(best_of.settings if best_of else ()), *declared.mean_over)
        require_known(place, "a setting that can differ within a row, other than the seed", varied, free)
        choice = None
        if best_of:
            by = PLAIN.model_copy(update={"value": best_of.by, "evaluation": best_of.evaluation})
            choice = self._declared_column("by", f"{place}, `best_of`", declared, by, None)
            if not choice.numeric:
                raise InputError(f"{place}: `best_of` needs a number as `by`.")
        columns = {
            column: self._declared_column(column, f"{place}, column '{column}'", declared, own, choice)
            for column, own in options.items()
        }
        types = {
            key: self._names.type_of(key) if key in self._names.settings else "VARCHAR"
            for key in declared.keys
        }
        types |= {column.name: column.sql_type for column in columns.values()}
        return TableSchema(name, declared, place, "declared", types, [], columns, choice=choice)

    def _declared_column(
        self, name: str, place: str, table: Table, options: Column, choice: ColumnSchema | None
    ) -> ColumnSchema:
        experiments = options.from_ or table.from_ or ()
        column, groups = self._column(name, "", table, options, experiments)
        keys = [table.keys[position] for position in column.positions]
        by_key = "evaluation" in keys and "evaluation" not in self._names.settings
        evaluated = by_key or options.evaluation not in (None, FINAL)
        cells = [cell for group in groups.values() for cell in group]
        expression = self._expressions.parse(options.value or f'"{name}"', place, cells, evaluated)
        if options.over_seeds == "std" and not is_numeric(expression.sql_type):
            raise InputError(f"{place}: a standard deviation needs a number.")
        if choice and options.keys is not None:
            raise InputError(f"{place}: it cannot have its own `keys`, since `best_of` chooses in each row.")
        if options.evaluation and cells:
            require_known(
                place,
                "an evaluation of its cells",
                [options.evaluation],
                {FINAL}.union(*(c.evaluations for c in cells)),
            )
        order = self._grid_order(experiments, "seed", (plain(cell.settings.get("seed")) for cell in cells))
        for key, group in groups.items():
            evaluation = options.evaluation or (key[keys.index("evaluation")] if by_key else FINAL)
            own = [cell for cell in group if _scores(cell, evaluation, expression.metrics)]
            if table.best_of and not choice and 0 < len(own) < len(group):
                raise InputError(
                    f"{place}: every cell that it chooses among needs the evaluation '{evaluation}'."
                )
            if own:
                own.sort(key=lambda cell: order[plain(cell.settings.get("seed"))])
                column.configurations[key] = self._by_choice(own, table, place)
        if cells and not column.configurations:
            raise InputError(f"{place}: none of its cells has an evaluation that gives this value.")
        column.cells_by_key = {key: _ids(choices.values()) for key, choices in column.configurations.items()}
        column.required_by_key = {
            key: _ids(choices.values(), table.min_seeds) | (choice.required(key) if choice else frozenset())
            for key, choices in column.configurations.items()
        }
        settings = expression.names.keys()
        differing = (
            {name for group in groups.values() for name in self._configurations.differing(group)}
            if choice
            else set()
        )
        return replace(
            column,
            sql_type="DOUBLE" if is_numeric(expression.sql_type) else expression.sql_type,
            names=frozenset(expression.names) | expression.statement.literals,
            params=frozenset(p for p in self._plan.study.params if p.lower() in expression.statement.names),
            energy=_energy(options, bool(expression.costs) or names_a_cost(expression.statement)),
            expression=expression,
            chosen=bool(table.best_of)
            and settings <= self._names.settings.keys()
            and expression.statement.relations.isdisjoint(CELL_VIEWS)
            and not settings.isdisjoint({*differing, *(table.best_of.settings if table.best_of else ())}),
        )

    def _by_choice(self, cells: Sequence[Cell], table: Table, place: str) -> dict[Key, Seeds]:
        """A row's cells by the settings that `best_of` chooses among, and then by seed."""
        chosen = table.best_of.settings if table.best_of else ()
        groups: dict[tuple[Key, Key], list[Cell]] = {}
        for cell in cells:
            choice, averaged = (
                tuple(plain(cell.settings.get(n)) for n in names) for names in (chosen, table.mean_over)
            )
            groups.setdefault((choice, averaged), []).append(cell)
        choices: dict[Key, Seeds] = {}
        for (choice, _), group in groups.items():
            if names := self._configurations.differing(group):
                raise InputError(
                    f"{place}: a row has cells that differ in {listed(map(repr, names))}. "
                    "Add what you varied to `keys`, `best_of` or `mean_over`, or narrow `from`."
                )
            own = {plain(cell.settings.get("seed")): cell.id for cell in group}
            if len(own) < len(group):
                twin = next(cell.id for cell in group if cell.id not in own.values())
                raise InputError(
                    f"{place}: a row has two cells with the seed of {twin}. Tell them apart in `keys`."
                )
            if choices.setdefault(choice, {seed: [] for seed in own}).keys() != own.keys():
                raise InputError(f"{place}: `mean_over` needs the same seeds in every configuration.")
            for seed, cell_id in own.items():
                choices[choice][seed].append(cell_id)
        if len(groups) < len(choices) * len({averaged for _, averaged in groups}):
            raise InputError(f"{place}: every choice of `best_of` needs the same values of `mean_over`.")
        if not set.intersection(*map(set, choices.values())):
            raise InputError(f"{place}: `best_of` needs a seed that all the configurations of a row have.")
        return choices

    def _of_sql(self, name: str, place: str, earlier: Mapping[str, TableSchema]) -> TableSchema:
        declared, database = self._plan.study.tables[name], self._database
        statement = database.parse(declared.sql, place, [*VIEWS, *map(str.lower, earlier)])
        if statement.relations.intersection(CELL_VIEWS) <= statement.own_relations:
            with suppress(InputError):  # its WITH clauses may only be named like views
                database.select(statement, empty_sources(statement, earlier))
                statement = replace(statement, relations=statement.relations.difference(CELL_VIEWS))
        derived = statement.relations.isdisjoint(CELL_VIEWS)
        if declared.where and not derived:
            raise statement.error("`where` is for SQL over tables alone. Choose a view's cells with `from`.")
        sources = self._expressions.views.sources(statement, ()) | empty_sources(statement, earlier)
        answer = database.select(statement, sources)
        spelling = {name.lower(): name for name in (*declared.keys, *declared.columns, *declared.tolerance)}
        types = {
            spelling.get(c.lower(), c.lower()): kind
            for c, kind in zip(answer.columns, answer.types, strict=True)
        }
        if len(types) < len(answer.columns):
            raise statement.error("the SQL gives two columns the same name.")
        require_known(place, "given by the SQL, which must give each key", declared.keys, types)
        require_known(
            place, "a column that the SQL gives", declared.columns, types.keys() - set(declared.keys)
        )
        # With no cells, names are as a paper spells them, and a claim may write `DINO` or `dino`.
        if not self._plan.cells:
            types = {column: kind + ANY_CASE if kind == "VARCHAR" else kind for column, kind in types.items()}
        columns = {
            column: self._sql_column(column, kind, declared, statement, earlier)
            for column, kind in types.items()
            if column not in declared.keys
        }
        return TableSchema(
            name, declared, place, "derived" if derived else "over_views", types, [], columns, statement
        )

    def _sql_column(
        self, name: str, sql_type: str, table: Table, statement: Statement, earlier: Mapping[str, TableSchema]
    ) -> ColumnSchema:
        options = table.columns.get(name, PLAIN)
        experiments, study = options.from_ or table.from_ or (), self._plan.study
        usual = {name for name, experiment in study.experiments.items() if not experiment.optional}
        # Unless it says otherwise, a derived table sees all of the tables that it reads.
        if statement.relations.isdisjoint(CELL_VIEWS) and set(experiments) == usual:
            experiments = tuple(study.experiments)
        column, _ = self._column(name, sql_type, table, options, experiments)
        cells = frozenset().union(*column.cells_by_key.values())
        selections = select_rows(self._plan, statement, earlier, table.where, cells)
        read = [pair for selection in selections for pair in selection.needed]
        required = frozenset().union(*(other.required(key) for other, key in read))
        if not statement.relations.isdisjoint(CELL_VIEWS):
            required |= cells
        elif read:  # a derived table has no row for cells that it does not read
            seen = frozenset().union(*(other.cells(key) for other, key in read))
            column.cells_by_key = {key: own & seen for key, own in column.cells_by_key.items() if own & seen}
        others = {other for other, _ in read}
        return replace(
            column,
            required_by_key=dict.fromkeys(column.cells_by_key, required),
            names=statement.names.union(statement.literals, *(other.names for other in others)),
            params=frozenset(statement.columns_read("params", self._plan.study.params)),
            energy=_energy(options, names_a_cost(statement) or any(other.energy for other in others)),
            selections=selections,
        )


def _energy(options: Column, by_names: bool) -> bool:
    return by_names if options.energy is None else options.energy


def _scores(cell: Cell, evaluation: str, metrics: Iterable[str]) -> bool:
    """Whether the study plans an evaluation for a cell, of a kind that gives these metrics."""
    if evaluation == FINAL:
        return True
    return evaluation in cell.evaluations and all(
        gives(cell.evaluations[evaluation].kind, m) for m in metrics
    )


def _ids(choices: Iterable[Seeds], first: int | None = None) -> frozenset[str]:
    return frozenset(cell for seeds in choices for cells in list(seeds.values())[:first] for cell in cells)
