"""Which values each check reads, and so which cells it needs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from repro.english import count, listed
from repro.errors import InputError
from repro.store.cells import StoredCells
from repro.study.plan import Plan
from repro.study.tables import Claim
from repro.study.values import matches, nearest, show
from repro.tables.database import Database, identifier
from repro.tables.reference_rows import add_reference, sql_of_printed_table
from repro.tables.schema import (
    NUMERIC,
    ColumnSchema,
    Key,
    Needs,
    TableSchema,
    columns_read,
    describe,
    table_schema,
)
from repro.tables.statement import Statement
from repro.tables.views import MEASUREMENTS, VIEWS, Views, put_params


@dataclass(frozen=True)
class Comparison:
    """A check of a table: one printed value, its ratio to the anchor's, or a whole column's ranks."""

    kind: Literal["value", "ratio", "rank"]
    table: TableSchema
    column: ColumnSchema
    rows: list[Key]

    @cached_property
    def needs(self) -> Needs:
        return Needs.union(map(self.column.needs, self.rows))


@dataclass(frozen=True)
class Excerpt:
    """All that a claim's SQL is shown of one table."""

    table: TableSchema
    columns: list[ColumnSchema]
    rows: list[Key]

    def is_optional(self, key: Key) -> bool:
        return any(column.is_optional(key) for column in self.columns)


@dataclass(frozen=True)
class ClaimSchema:
    """A claim of a study, with the values that it reads."""

    name: str
    declared: Claim
    statement: Statement
    excerpts: list[Excerpt]
    params: frozenset[str]

    @property
    def columns(self) -> list[ColumnSchema]:
        return [column for excerpt in self.excerpts for column in excerpt.columns]

    @cached_property
    def needs(self) -> Needs:
        values = (column.needs(key) for e in self.excerpts for column in e.columns for key in e.rows)
        return Needs.union([*values, Needs(params=self.params)])

    @property
    def why_not_verified(self) -> str | None:
        """Why `verify` leaves it out, if it does."""
        if (
            self.declared.audit_only
            or self.declared.observation
            or not any(e.table.cells for e in self.excerpts)
        ):
            return "left to `repro audit`"
        rows = [excerpt.is_optional(key) for excerpt in self.excerpts for key in excerpt.rows]
        return "left out, since only optional experiments bear on it" if rows and all(rows) else None

    def without_optional_rows(self) -> "ClaimSchema":
        """As `verify` judges it. An optional row stays only if the claim names it, or has no other."""
        excerpts = []
        for excerpt in self.excerpts:
            usual = [key for key in excerpt.rows if not excerpt.is_optional(key)]
            rows = [
                key
                for key in excerpt.rows
                if not excerpt.is_optional(key) or self._names(excerpt, key, usual)
            ]
            excerpts.append(replace(excerpt, rows=rows if usual else excerpt.rows))
        return replace(self, excerpts=excerpts)

    def _names(self, excerpt: Excerpt, key: Key, usual: list[Key]) -> bool:
        """Whether it mentions a value of a key that this row has, and that no usual row has."""
        return any(
            all(row[position] != value for row in usual)
            and (name in self.declared.where or any(matches(value, text) for text in self.statement.literals))
            for position, (name, value) in enumerate(zip(excerpt.table.keys, key, strict=True))
        )


@dataclass(frozen=True)
class Lineage:
    """A study's tables and claims, and the checks that they make."""

    plan: Plan
    tables: dict[str, TableSchema]
    claims: dict[str, ClaimSchema]

    def comparisons(self) -> Iterator[Comparison]:
        """The checks of the printed values."""
        for table in self.tables.values():
            for column in table.columns.values():
                rows = [key for key in table.printed_rows(column) if not column.is_optional(key)]
                if not column.tolerance or not rows:
                    continue
                for key in rows if column.tolerance.judges_values else ():
                    if column.anchor is None:
                        yield Comparison("value", table, column, [key])
                    elif key != column.anchor:
                        yield Comparison("ratio", table, column, [key, column.anchor])
                if column.tolerance.rank is not None:
                    yield Comparison("rank", table, column, rows)

    def verified_claims(self) -> list[ClaimSchema]:
        return [claim.without_optional_rows() for claim in self.claims.values() if not claim.why_not_verified]

    def unchecked(self) -> list[str]:
        """Sentences that account for each printed value and claim that `verify` does not judge."""
        sentences = []
        for name, table in self.tables.items():
            if table.declared.reference and not (table.cells or table.declared.tolerance):
                sentences.append(f"No experiment is behind {name}, so only `repro audit` reads it.")
                continue
            ignored = [
                c for c in table.columns.values() if c.printed and (not c.tolerance or c.tolerance.ignore)
            ]
            if headings := [*(column.name for column in ignored), *table.declared.ignore]:
                sentences.append(f"In {name}, the study ignores the printed {listed(map(repr, headings))}.")
            judged = [column for column in table.columns.values() if column not in ignored]
            if optional := sum(c.is_optional(key) for c in judged for key in table.printed_rows(c)):
                values = count(optional, "printed value")
                sentences.append(f"In {name}, only optional experiments bear on {values}.")
            for column in judged:
                if column.anchor is not None:
                    row = describe(table.key_of(column, column.anchor))
                    sentences.append(f"In {name}, {column.name!r} at {row} is what its ratios are taken to.")
        left_out: dict[str, list[str]] = {}
        for name, claim in self.claims.items():
            if why := claim.why_not_verified:
                left_out.setdefault(why, []).append(name)
        for why, names in left_out.items():
            subject = "The claim {} is" if len(names) == 1 else "The claims {} are"
            why = why if len(names) == 1 else why.replace("on it", "on them")
            sentences.append(f"{subject.format(listed(names))} {why}.")
        return sentences

    def unmatched_rows(self) -> list[str]:
        """A sentence for each printed row that matches no cell. A study with no experiments has none."""
        sentences = []
        for table in (table for table in self.tables.values() if table.cells):
            rows = [k for c in table.columns.values() for k in table.printed_rows(c) if not c.cells(k)]
            for key in dict.fromkeys(rows):
                row = describe(dict(zip(table.keys, key, strict=True)))
                sentences.append(
                    f"{table.statement.place}: the row {row} of {table.declared.reference} matches no cell."
                )
        return sentences


def claims_database(plan: Plan) -> Database:
    """It has no measurements in it: a claim reads tables."""
    database = Database()
    put_params(database, plan)
    return database


def trace(plan: Plan) -> Lineage:
    """Run every statement on no data and read every reference. A fault in either is an InputError."""
    tables = _tables(plan)
    database = claims_database(plan)
    for name, table in tables.items():
        database.put(identifier(name), table.types, [])
    return Lineage(plan, tables, {name: _claim(plan, name, tables, database) for name in plan.study.claims})


def _tables(plan: Plan) -> dict[str, TableSchema]:
    database = Database()
    views = Views(database, StoredCells(plan))
    tables: dict[str, TableSchema] = {}
    for name, declared in plan.study.tables.items():
        place = f"{plan.places[f'tables.{name}']}: table '{name}'"
        if not re.fullmatch(r"\w+", name) or name.lower() in ("params", *map(str.lower, tables)):
            raise InputError(
                f"{place}: name it with letters, digits and _, and unlike any other or `params`."
            )
        # A table that is named like a view is open to claims alone.
        earlier = {other: table for other, table in tables.items() if other.lower() not in VIEWS}
        statement = database.parse(
            declared.sql or _printed_sql(plan, name, place), place, [*VIEWS, *map(str.lower, earlier)]
        )
        tables[name] = table = table_schema(plan, name, statement, database, views, earlier)
        if declared.reference:
            add_reference(table, plan.references[name])
        if name.lower() not in VIEWS:
            database.put(
                identifier(name), table.types, [] if plan.cells else _printed_records(table, database)
            )
    return tables


def _printed_sql(plan: Plan, name: str, place: str) -> str:
    declared = plan.study.tables[name]
    if not declared.reference:
        raise InputError(f"{place}: it needs `sql`, or a `reference` if it is only printed.")
    try:
        return sql_of_printed_table(declared, plan.references[name])
    except InputError as problem:
        raise InputError(f"{place}: {declared.reference} {problem}") from None


def _printed_records(table: TableSchema, database: Database) -> list[dict[str, Any]]:
    """In a study with no experiments, these are what gives a later table its rows."""
    if not table.declared.reference:
        return [dict(zip(table.types, row, strict=True)) for row in database.select(table.statement).rows]
    return [
        dict(zip(table.keys, key, strict=True))
        | {
            name: c.printed[c.project(key)].value
            for name, c in table.columns.items()
            if c.project(key) in c.printed
        }
        for key in table.rows
    ]


def required_cells(plan: Plan) -> list[frozenset[str]]:
    """For each check that `verify` could decide, the ids of the cells that it needs."""
    lineage = trace(plan)
    checks = [[(check.column, key) for key in check.rows] for check in lineage.comparisons()]
    for claim in lineage.verified_claims():
        checks.append([(column, key) for e in claim.excerpts for column in e.columns for key in e.rows])
    needs = [[column.needs(key).cells for column, key in values] for values in checks]
    return [frozenset().union(*cells) for cells in needs if cells and all(cells)]


def _claim(plan: Plan, name: str, tables: Mapping[str, TableSchema], database: Database) -> ClaimSchema:
    declared, names = plan.study.claims[name], ["params", *map(str.lower, tables)]
    place = f"{plan.places[f'claims.{name}']}: claim '{name}'"
    statement = database.parse(declared.sql, place, [*names, *MEASUREMENTS])
    for view in sorted(statement.relations - statement.own_relations - set(names)):
        raise statement.error(f"a claim reads tables, not the view '{view}'. Put that SQL in a table.")
    answer = database.select(statement)
    types = dict(zip(map(str.lower, answer.columns), answer.types, strict=True))
    if declared.claimed is None and types.get("holds") != "BOOLEAN":
        raise statement.error("the SQL must give `holds`, true or false; or `value`, with `claimed` set.")
    if declared.claimed is not None and ("holds" in types or not NUMERIC.fullmatch(types.get("value", ""))):
        raise statement.error("with `claimed`, the SQL must give a number named `value`, and no `holds`.")

    excerpts = [
        Excerpt(tables[table], [tables[table].columns[c] for c in columns], _rows(tables[table], declared))
        for table, columns in columns_read(statement, tables).items()
    ]
    keys = {key for excerpt in excerpts for key in excerpt.table.keys}
    for key, wanted in declared.where.items():
        if key not in keys:
            raise statement.error(
                f"'{key}' in `where` is no key of the tables it reads. {nearest(key, keys)}"
            )
        known = {
            row[e.table.keys.index(key)] for e in excerpts if key in e.table.keys for row in e.table.rows
        }
        for typed in () if plan.overrides else wanted:
            if not any(matches(value, typed) for value in known):
                raise statement.error(f"no row has {key}={show(typed)}. {nearest(typed, map(show, known))}")
    params = frozenset(statement.columns_read("params", map(str.lower, plan.study.params)))
    return ClaimSchema(name, declared, statement, excerpts, params)


def _rows(table: TableSchema, claim: Claim) -> list[Key]:
    rows = table.rows
    for position, name in enumerate(table.keys):
        if wanted := claim.where.get(name):
            kept = {v for v in {row[position] for row in rows} if any(matches(v, typed) for typed in wanted)}
            rows = [row for row in rows if row[position] in kept]
    return rows
