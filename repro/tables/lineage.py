"""A study's tables and claims before any run: the checks that they make, and the cells that each needs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from repro.english import count, listed
from repro.errors import InputError
from repro.store.cells import StoredCells
from repro.study.plan import Plan
from repro.study.tables import Claim
from repro.tables.configurations import Configurations
from repro.tables.database import Database, is_numeric, plain
from repro.tables.expressions import Expressions
from repro.tables.inputs import Inputs, empty_sources, select_rows
from repro.tables.measurements import Measurements
from repro.tables.names import CELL_VIEWS, VIEWS, Names
from repro.tables.planning import Planner
from repro.tables.printed import PrintedTables, add_reference, printed_only
from repro.tables.schema import ColumnSchema, Key, Selection, TableSchema, describe, require_known
from repro.tables.statement import Statement


@dataclass(frozen=True)
class Comparison:
    """A check of a table: one printed value, its ratio to the anchor's, or a whole column's ranks."""

    kind: Literal["value", "ratio", "rank"]
    table: TableSchema
    column: ColumnSchema
    rows: list[Key]

    @property
    def needed(self) -> list[tuple[ColumnSchema, Key]]:
        return [(self.column, key) for key in self.rows]


@dataclass(frozen=True)
class ClaimSchema:
    """A claim of a study, with the values that it reads."""

    name: str
    declared: Claim
    statement: Statement
    selections: tuple[Selection, ...]
    params: frozenset[str]

    @cached_property
    def needed(self) -> list[tuple[ColumnSchema, Key]]:
        return [pair for selection in self.selections for pair in selection.needed]

    @property
    def why_not_verified(self) -> str | None:
        """Why `verify` leaves it out, if it does."""
        if (
            self.declared.audit_only
            or self.declared.observation
            or not any(s.table.cells for s in self.selections)
        ):
            return "left to `repro audit`"
        if any(map(_reads_out_of_scope, self.selections)):
            return "left out, for reading a row that is out of scope"
        if self.needed and all(column.is_optional(key) for column, key in self.needed):
            return "left out, for reading only optional experiments"
        return None


def _reads_out_of_scope(selection: Selection) -> bool:
    earlier = (other for column in {column for column, _ in selection.needed} for other in column.selections)
    own = not selection.columns.keys().isdisjoint(selection.table.out_of_scope)
    return own or any(map(_reads_out_of_scope, earlier))


def required(check: Comparison | ClaimSchema) -> frozenset[str]:
    """The fewest cells that must finish before a check can be judged."""
    return frozenset().union(*{column.required(key) for column, key in check.needed})


@dataclass(frozen=True)
class Lineage:
    plan: Plan
    names: Names
    configurations: Configurations
    tables: dict[str, TableSchema]
    claims: dict[str, ClaimSchema]

    def comparisons(self) -> Iterator[Comparison]:
        """The checks of the printed values."""
        for table in self.tables.values():
            for column in (c for c in table.columns.values() if c.tolerance and not c.chosen):
                assert column.tolerance
                rows = [
                    k
                    for k in table.printed_rows(column)
                    if not column.is_optional(k) and k not in table.out_of_scope
                ]
                for key in rows if column.tolerance.judges_values else ():
                    if column.anchor is None:
                        yield Comparison("value", table, column, [key])
                    elif key != column.anchor:
                        yield Comparison("ratio", table, column, [key, column.anchor])
                if column.tolerance.rank is not None and rows:
                    yield Comparison("rank", table, column, rows)

    def verified_claims(self) -> list[ClaimSchema]:
        return [claim for claim in self.claims.values() if not claim.why_not_verified]

    def required_cells(self) -> list[frozenset[str]]:
        """For each check that `verify` could decide, the ids of the cells that it needs."""
        checks: list[Comparison | ClaimSchema] = [*self.comparisons(), *self.verified_claims()]
        return [
            required(c) for c in checks if c.needed and all(column.cells(key) for column, key in c.needed)
        ]

    def metered_cells(self) -> frozenset[str]:
        """The cells whose energy or time a table reads, as far as the names in it tell."""
        columns = [c for table in self.tables.values() for c in (*table.columns.values(), table.choice) if c]
        return frozenset().union(*(cells for c in columns if c.energy for cells in c.cells_by_key.values()))

    def unchecked(self) -> list[str]:
        """Sentences that account for each printed value and claim that `verify` does not judge."""
        sentences = [sentence for table in self.tables.values() for sentence in _unchecked(table)]
        left_out: dict[str, list[str]] = {}
        for name, claim in self.claims.items():
            if why := claim.why_not_verified:
                left_out.setdefault(why, []).append(name)
        for why, names in left_out.items():
            subject = "The claim {} is" if len(names) == 1 else "The claims {} are"
            sentences.append(f"{subject.format(listed(names))} {why}.")
        return sentences

    def unmatched_rows(self) -> list[str]:
        """A sentence for each printed row that matches no cell. A study with no experiments has none."""
        return [
            f"{table.place}: the row {table.describe(key)} of {table.declared.reference} matches no cell. "
            "If the study is not meant to run it, name it in `out_of_scope`."
            for table in self.tables.values()
            for key in dict.fromkeys(
                k for c in table.columns.values() for k in table.printed_rows(c) if not c.cells(k)
            )
            if table.cells and key not in table.out_of_scope
        ]


def _unchecked(table: TableSchema) -> Iterator[str]:
    name, printed = table.name, [column for column in table.columns.values() if column.printed]
    if table.declared.reference and not (table.cells or table.declared.tolerance):
        yield f"No experiment is behind {name}, so only `repro audit` reads it."
        return
    ignored = [c for c in printed if not c.chosen and (not c.tolerance or c.tolerance.ignore)]
    if headings := [*(column.name for column in ignored), *table.declared.ignore]:
        yield f"In {name}, the study ignores the printed {listed(map(repr, headings))}."
    if chosen := [column.name for column in printed if column.chosen]:
        yield f"In {name}, `best_of` chooses {listed(map(repr, chosen))}, and a choice is not judged."
    if table.out_of_scope:
        yield f"In {name}, these rows are out of scope: {'; '.join(map(table.describe, table.out_of_scope))}."
    judged = [column for column in printed if column not in ignored]
    if optional := sum(c.is_optional(key) for c in judged for key in table.printed_rows(c)):
        yield f"In {name}, only optional experiments bear on {count(optional, 'printed value')}."
    for column in judged:
        if column.anchor is not None:
            row = describe(table.key_of(column, column.anchor))
            yield f"In {name}, {column.name!r} at {row} is what its ratios are taken to."


def trace(plan: Plan) -> Lineage:
    """Run every statement on no data and read every reference. A fault in either is an InputError."""
    database, names, configurations = Database(plan.study.params), Names(plan), Configurations(plan)
    unrun = Measurements(StoredCells(plan.model_copy(update={"cells": ()})), database, {})
    planner = Planner(plan, Expressions(database, unrun, names), configurations)
    tables: dict[str, TableSchema] = {}
    for name, declared in plan.study.tables.items():
        place = f"{plan.places[f'tables.{name}']}: table '{name}'"
        if name.lower() in VIEWS:
            raise InputError(
                f"{place}: a view has that name, so rename the table, and the SQL that reads it."
            )
        if not re.fullmatch(r"\w+", name) or name.lower() in map(str.lower, tables):
            raise InputError(f"{place}: name it with letters, digits and _, and unlike any other.")
        measured = declared.declares_values and (plan.cells or not declared.reference)
        table = (
            planner.table(name, place, tables)
            if measured or declared.sql
            else printed_only(plan, name, place)
        )
        spreads = [column.spread for column in declared.columns.values() if column.spread]
        require_known(place, "one of its columns", [*declared.tolerance, *spreads], table.columns)
        require_known(place, "one of its keys, as `across` needs", declared.across, declared.keys)
        if declared.reference:
            add_reference(table, plan.references[name])
        elif declared.out_of_scope:
            raise table.error("`out_of_scope` names printed rows, so it needs a `reference`.")
        elif not plan.cells:
            table.rows = _rows_from_print(table, PrintedTables(plan, tables, database))
        if table.statement:
            _cast_keys(table, database)
        tables[name] = table
    claims = {name: _claim(plan, name, tables, database) for name in plan.study.claims}
    return Lineage(plan, names, configurations, tables, claims)


def _rows_from_print(table: TableSchema, printed: PrintedTables) -> list[Key]:
    """A study with no experiments plans no rows, so a derived table has those that its SQL gives."""
    if not (table.statement and table.kind == "derived" and table.columns):
        return []
    inputs = Inputs(printed.database, next(iter(table.columns.values())).selections, printed.get)
    positions = [list(table.types).index(key) for key in table.keys]
    rows = printed.database.select(table.statement, inputs.sources()).rows
    return list(dict.fromkeys(tuple(plain(row[position]) for position in positions) for row in rows))


def _cast_keys(table: TableSchema, database: Database) -> None:
    """SQL gives a key in its column's type, as '3' where a grid has 3 beside a word."""
    types = {key: table.types[key] for key in table.keys} | {"_row": "BIGINT"}
    rows = [dict(zip(types, (*key, number), strict=True)) for number, key in enumerate(table.rows)]
    for *key, number in database.run(f"FROM {database.put('keys', types, rows)}"):
        table.planned_keys.setdefault(plain(key), []).append(table.rows[number])


def _claim(plan: Plan, name: str, tables: Mapping[str, TableSchema], database: Database) -> ClaimSchema:
    declared, names = plan.study.claims[name], ["params", *map(str.lower, tables)]
    place = f"{plan.places[f'claims.{name}']}: claim '{name}'"
    statement = database.parse(declared.sql, place, [*names, *CELL_VIEWS])
    for view in sorted(statement.relations - statement.own_relations - set(names)):
        raise statement.error(f"a claim reads tables, not the view '{view}'. Put that SQL in a table.")
    answer = database.select(statement, empty_sources(statement, tables))
    types = dict(zip(map(str.lower, answer.columns), answer.types, strict=True))
    if declared.claimed is None and types.get("holds") != "BOOLEAN":
        raise statement.error("the SQL must give `holds`, true or false; or `value`, with `claimed` set.")
    if declared.claimed is not None and ("holds" in types or not is_numeric(types.get("value", ""))):
        raise statement.error("with `claimed`, the SQL must give a number named `value`, and no `holds`.")
    params = frozenset(statement.columns_read("params", plan.study.params))
    return ClaimSchema(
        name, declared, statement, select_rows(plan, statement, tables, declared.where), params
    )
