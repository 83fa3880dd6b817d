"""Which values each check reads, and so which cells it needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from repro.analysis.sql.database import Database, identifier
from repro.analysis.sql.statement import Statement
from repro.analysis.sql.views import MEASUREMENTS, Views, put_params
from repro.analysis.tables.schema import (
    NUMERIC,
    ColumnSchema,
    Key,
    TableSchema,
    columns_read,
    describe,
    table_schemas,
)
from repro.study.plan import Plan
from repro.study.tables import Claim
from repro.study.values import matches, nearest, show


@dataclass(frozen=True)
class Comparison:
    """A check of a table: one printed value, its ratio to the anchor's, or a whole column's ranks."""

    kind: Literal["value", "ratio", "rank"]
    table: TableSchema
    column: ColumnSchema
    rows: list[Key]

    @property
    def cells(self) -> frozenset[str]:
        return frozenset().union(*map(self.column.cells, self.rows))


@dataclass(frozen=True)
class Excerpt:
    """All that a claim's SQL is shown of one table."""

    table: TableSchema
    columns: list[ColumnSchema]
    rows: list[Key]


@dataclass(frozen=True)
class ClaimSchema:
    name: str
    declared: Claim
    statement: Statement
    excerpts: list[Excerpt]
    params: frozenset[str]

    @property
    def columns(self) -> list[ColumnSchema]:
        return [column for excerpt in self.excerpts for column in excerpt.columns]

    @property
    def row_cells(self) -> list[frozenset[str]]:
        return [column.cells(key) for e in self.excerpts for column in e.columns for key in e.rows]

    @property
    def cells(self) -> frozenset[str]:
        return frozenset().union(*self.row_cells)

    @property
    def verifiable(self) -> bool:
        optional = any(column.optional for column in self.columns)
        return bool(self.excerpts) and not self.declared.audit_only and not optional


@dataclass(frozen=True)
class Lineage:
    plan: Plan
    tables: dict[str, TableSchema]
    claims: dict[str, ClaimSchema]

    def comparisons(self) -> Iterator[Comparison]:
        for table in self.tables.values():
            for column in table.columns.values():
                if column.optional or not column.tolerance or not (rows := table.printed_rows(column)):
                    continue
                for key in rows if column.tolerance.judges_values else ():
                    if column.anchor is None:
                        yield Comparison("value", table, column, [key])
                    elif key != column.anchor:
                        yield Comparison("ratio", table, column, [key, column.anchor])
                if column.tolerance.rank is not None:
                    yield Comparison("rank", table, column, rows)

    def unmatched_rows(self) -> list[str]:
        """A sentence for each printed row that matches no cell. A study with no experiments has none."""
        sentences = []
        for table in self.tables.values() if self.plan.cells else ():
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
    database = Database()
    Views(database, plan, {})
    tables = table_schemas(plan, database)
    database = claims_database(plan)
    for name, table in tables.items():
        database.put(identifier(name), table.types, [])
    return Lineage(plan, tables, {name: _claim(plan, name, tables, database) for name in plan.study.claims})


def required_cells(plan: Plan) -> list[frozenset[str]]:
    """For each check that `verify` could decide, the ids of the cells that it needs."""
    lineage = trace(plan)
    needs = [list(map(check.column.cells, check.rows)) for check in lineage.comparisons()]
    needs += [claim.row_cells for claim in lineage.claims.values() if claim.verifiable]
    return [frozenset().union(*rows) for rows in needs if rows and all(rows)]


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
