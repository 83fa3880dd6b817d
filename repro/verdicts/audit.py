"""Judging a claim on the paper's own printed tables, with an allowance for their rounding."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from repro.study.plan import Plan
from repro.study.tables import Margin
from repro.tables.comparability import Comparability, overridden_params
from repro.tables.compute import Row, TableValues, derived_table, undefined
from repro.tables.database import Database
from repro.tables.lineage import ClaimSchema
from repro.verdicts.checks import Check, Verdict, allowance
from repro.verdicts.claims import answer_rows, judge, stated_margin


def audit_claim(
    plan: Plan, claim: ClaimSchema, tables: Mapping[str, TableValues], database: Database
) -> Check:
    """Recompute a claim from the printed `tables`."""
    declared = claim.declared
    params = claim.params.union(*(column.params for column in claim.columns if not column.printed))
    comparability = Comparability(objections=overridden_params(plan, params))
    margin = None if declared.claimed is None else stated_margin(declared)
    check = judge(plan.heading, claim, tables, comparability, margin, database)
    # A count has no rounding, and "about" already allows for it.
    rounded = margin and isinstance(check.measured, float) and not declared.about
    if check.verdict == Verdict.FAIL and rounded:
        assert margin and declared.claimed is not None and check.measured is not None
        down, up = rounding_range(claim, tables, database)
        slack = down if check.measured > declared.claimed else up
        margin = Margin(abs=allowance(margin, declared.claimed) + slack)
        check = judge(plan.heading, claim, tables, comparability, margin, database)
    if declared.observation and check.measured is not None:
        return replace(check, verdict=Verdict.OBSERVATION)
    return check


def rounding_range(
    claim: ClaimSchema, tables: Mapping[str, TableValues], database: Database
) -> tuple[float, float]:
    """How far down and up a claim's value can move as each printed value moves within its last digit.

    The moves are taken one at a time and added, which is exact to first order.
    """
    (centre,) = (row["value"] for row in answer_rows(claim, tables, database))
    down = up = 0.0
    for pair in _nudged(claim, tables, database):
        moved = [row["value"] for nudged in pair for row in answer_rows(claim, nudged, database)]
        moves = [0.0, *(value - centre for value in moved if not undefined(value))]
        down, up = down - min(moves), up + max(moves)
    return down, up


def _nudged(
    claim: ClaimSchema, tables: Mapping[str, TableValues], database: Database
) -> Iterator[list[dict[str, TableValues]]]:
    """For each printed value that shares a cell with the claim, the tables with it moved down, and up."""
    reads = {excerpt.table.name: {column.name for column in excerpt.columns} for excerpt in claim.excerpts}
    for name, values in reversed(list(tables.items())):
        if name in reads and not values.table.declared.reference:
            for source, columns in values.table.reads.items():
                reads.setdefault(source, set()).update(columns)
    derived = [t.table for name, t in tables.items() if name in reads and not t.table.declared.reference]
    cells = claim.needs.cells

    def moved(values: TableValues, name: str, key: tuple[Any, ...], step: float) -> dict[str, TableValues]:
        project = values.table.columns[name].project
        rows = [
            Row(
                row.key,
                row.entries | {name: replace(row.entries[name], value=row.entries[name].value + step)},
            )
            if project(row.key) == project(key)
            else row
            for row in values.rows
        ]
        result = {**tables, values.table.name: TableValues(values.table, rows)}
        for table in derived:
            result[table.name] = derived_table(database, table, result)
        return result

    for name, columns_read in reads.items():
        table = tables[name].table
        for column in map(table.columns.__getitem__, sorted(columns_read)):
            for key in table.printed_rows(column):
                if not (cells and column.cells(key)) or not cells.isdisjoint(column.cells(key)):
                    half = 0.5 * 10.0 ** -column.printed[column.project(key)].decimals
                    yield [moved(tables[name], column.name, key, step) for step in (-half, half)]
