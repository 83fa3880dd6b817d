"""Judging a claim on filled tables, be they measured or printed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from repro.analysis.sql.database import Database, plain
from repro.analysis.tables.comparability import Comparability
from repro.analysis.tables.compute import Row, TableValues, derived_table, put_rows
from repro.analysis.tables.lineage import ClaimSchema, Excerpt
from repro.analysis.verdicts.checks import (
    Check,
    Verdict,
    allowance,
    gap,
    obstacle,
    undefined,
    with_remarks,
    within,
)
from repro.study.tables import Claim, Margin

ABOUT = 0.10


def _excerpt_rows(excerpt: Excerpt, sheets: Mapping[str, TableValues]) -> list[Row]:
    keys = set(excerpt.rows)
    return [
        Row(row.key, {column.name: row.entries[column.name] for column in excerpt.columns})
        for row in sheets[excerpt.table.name].rows
        if row.key in keys
    ]


def _answer(
    claim: ClaimSchema, sheets: Mapping[str, TableValues], database: Database
) -> list[dict[str, Any]]:
    for excerpt in claim.excerpts:
        put_rows(database, excerpt.table, _excerpt_rows(excerpt, sheets))
    answer = database.select(claim.statement)
    return [dict(zip(map(str.lower, answer.columns), map(plain, row), strict=True)) for row in answer.rows]


def stated_margin(claim: Claim) -> Margin:
    """What the wording alone allows: half of the last digit, or 10% for "about"."""
    if claim.about:
        return Margin(rel=ABOUT)
    written = -int(Decimal(repr(claim.claimed)).normalize().as_tuple().exponent)
    return Margin(abs=0.5 * 10.0 ** -(max(written, 0) if claim.digits is None else claim.digits))


def judge(
    study: str,
    claim: ClaimSchema,
    sheets: Mapping[str, TableValues],
    comparability: Comparability,
    margin: Margin | None,
    database: Database,
) -> Check:
    """`margin` is None for a claim that gives `holds`."""
    claimed = claim.declared.claimed
    column = "holds" if claimed is None else "value"
    entries = [
        (excerpt.table.columns[name], entry)
        for excerpt in claim.excerpts
        for row in _excerpt_rows(excerpt, sheets)
        for name, entry in row.entries.items()
    ]
    stopped = obstacle(entries, comparability)
    if not all(excerpt.rows for excerpt in claim.excerpts):
        stopped = Verdict.NOT_RUN, "no row matches its `where`"
    whole = not any(undefined(entry.value) for _, entry in entries) and len(comparability.hardware) <= 1
    rows = (
        _answer(claim, sheets, database) if whole and not (stopped and stopped[0] == Verdict.NOT_RUN) else []
    )
    answer = rows[0] if len(rows) == 1 else {}
    measured = None if undefined(answer.get(column)) else answer[column]
    if stopped:
        verdict, reason = stopped
    elif measured is None:
        verdict = Verdict.FAIL
        reason = f"the SQL gives no `{column}`" if answer else f"the SQL gives {len(rows)} rows, not one"
    elif claimed is None or margin is None:
        verdict, reason = (Verdict.PASS, "holds") if measured else (Verdict.FAIL, "does not hold")
    else:
        verdict = Verdict.PASS if within(measured, claimed, allowance(margin, claimed)) else Verdict.FAIL
        reason = gap(measured, claimed, margin)
    if detail := answer.get("detail"):
        reason += f" ({detail})"
    return Check(
        study=study,
        verdict=verdict,
        reason=with_remarks(reason, comparability, claim.columns),
        claim=claim.name,
        column=column,
        reference=True if claimed is None else claimed,
        measured=measured,
        tolerance=margin.model_dump(exclude_none=True) if margin else None,
        text=claim.declared.text,
        section=claim.declared.section,
    )


def rounding_range(
    claim: ClaimSchema, sheets: Mapping[str, TableValues], database: Database
) -> tuple[float, float]:
    """How far down and up a claim's value can move as each printed value moves within its last digit.

    The moves are taken one at a time and added, which is exact to first order.
    """
    (centre,) = (row["value"] for row in _answer(claim, sheets, database))
    down = up = 0.0
    for pair in _nudged(claim, sheets, database):
        values = [row["value"] for nudged in pair for row in _answer(claim, nudged, database)]
        moves = [0.0, *(value - centre for value in values if not undefined(value))]
        down, up = down - min(moves), up + max(moves)
    return down, up


def _nudged(
    claim: ClaimSchema, sheets: Mapping[str, TableValues], database: Database
) -> Iterator[list[dict[str, TableValues]]]:
    """For each printed value that shares a cell with the claim, the tables with it moved down, and up."""
    reads = {excerpt.table.name: {column.name for column in excerpt.columns} for excerpt in claim.excerpts}
    for name, sheet in reversed(list(sheets.items())):
        if name in reads and not sheet.table.declared.reference:
            for source, columns in sheet.table.reads.items():
                reads.setdefault(source, set()).update(columns)
    derived = [s.table for name, s in sheets.items() if name in reads and not s.table.declared.reference]
    cells = claim.cells

    def moved(sheet: TableValues, name: str, key: tuple[Any, ...], step: float) -> dict[str, TableValues]:
        project = sheet.table.columns[name].project
        rows = [
            Row(
                row.key,
                row.entries | {name: replace(row.entries[name], value=row.entries[name].value + step)},
            )
            if project(row.key) == project(key)
            else row
            for row in sheet.rows
        ]
        result = {**sheets, sheet.table.name: TableValues(sheet.table, rows)}
        for table in derived:
            result[table.name] = derived_table(database, table, result)
        return result

    for name, columns_read in reads.items():
        table = sheets[name].table
        for column in map(table.columns.__getitem__, sorted(columns_read)):
            for key in table.printed_rows(column):
                if not cells.isdisjoint(column.cells(key)):
                    half = 0.5 * 10.0 ** -column.printed[column.project(key)].decimals
                    yield [moved(sheets[name], column.name, key, step) for step in (-half, half)]
