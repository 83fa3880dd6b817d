"""Judging a claim on filled tables, be they measured or printed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from repro.errors import InputError
from repro.study.tables import Claim, Margin
from repro.tables.comparability import Comparability
from repro.tables.compute import Entry, Row, Sample, TableValues, put_rows, undefined
from repro.tables.database import SAMPLE, Database, identifier, plain
from repro.tables.lineage import ClaimSchema, Excerpt
from repro.tables.samples import CONFIDENCE, few_seeds
from repro.tables.schema import NUMERIC
from repro.verdicts.checks import (
    AGAINST_DIVERGED,
    Check,
    Verdict,
    allowance,
    gap,
    obstacle,
    reaches,
    with_remarks,
    within,
)
from repro.verdicts.seeds import DRAWS, central_interval, draw, is_noisy

ABOUT = 0.10
MOST_DRAWN_VALUES = 5_000_000  # a claim on thousands of values gets fewer draws, so that they fit in memory


def _excerpt_rows(excerpt: Excerpt, tables: Mapping[str, TableValues]) -> list[Row]:
    keys = set(excerpt.rows)
    return [
        Row(row.key, {column.name: row.entries[column.name] for column in excerpt.columns})
        for row in tables[excerpt.table.name].rows
        if row.key in keys
    ]


def answer_rows(
    claim: ClaimSchema, tables: Mapping[str, TableValues], database: Database
) -> list[dict[str, Any]]:
    """What a claim's SQL gives on these tables."""
    for excerpt in claim.excerpts:
        put_rows(database, excerpt.table, _excerpt_rows(excerpt, tables))
    answer = database.select(claim.statement)
    return [dict(zip(map(str.lower, answer.columns), map(plain, row), strict=True)) for row in answer.rows]


def stated_margin(claim: Claim) -> Margin:
    """What the wording alone allows: half of the last digit, or 10% for "about"."""
    if claim.about:
        return Margin(rel=ABOUT)
    written = -int(Decimal(repr(claim.claimed)).normalize().as_tuple().exponent)
    return Margin(abs=0.5 * 10.0 ** -(max(written, 0) if claim.digits is None else claim.digits))


def _redrawn(
    claim: ClaimSchema, tables: Mapping[str, TableValues], column: str, database: Database
) -> list[Any]:
    """The claim's answer on each draw of its values, or None where it gives none."""
    size = sum(len(_excerpt_rows(excerpt, tables)) * len(excerpt.columns) for excerpt in claim.excerpts)
    count = max(min(DRAWS, MOST_DRAWN_VALUES // size), 40)
    numbers: list[Entry] = []
    sources = {}
    for excerpt in claim.excerpts:
        table, rows = excerpt.table, _excerpt_rows(excerpt, tables)
        types, records = dict(table.types), [dict(zip(table.keys, row.key, strict=True)) for row in rows]
        selected, joins = [], []
        for index, schema in enumerate(excerpt.columns):
            name, entries = identifier(schema.name), [row.entries[schema.name] for row in rows]
            if not any(map(is_noisy, entries)):
                held = [entry.value for entry in entries]
            elif NUMERIC.fullmatch(schema.sql_type):
                types[schema.name], held = "BIGINT", list(range(len(numbers), len(numbers) + len(entries)))
                numbers += entries
                joins.append(
                    f"JOIN stored.draws d{index} ON d{index}.position = t.{name} * {count} + s.{SAMPLE}"
                )
                selected.append(f"d{index}.value AS {name}")
            else:  # a word or a truth cannot be moved a little, so what other seeds give is tried in turn
                types[schema.name] += "[]"
                held = [entry.sample.values if entry.sample else [entry.value] for entry in entries]
                selected.append(f"t.{name}[s.{SAMPLE} % len(t.{name}) + 1] AS {name}")
            for record, value in zip(records, held, strict=True):
                record[schema.name] = value
        stored = f"stored.{identifier('rows of ' + table.name)}"
        database.put(stored, types, records)
        replaced = f"REPLACE ({', '.join(selected)})" if selected else ""
        sources[table.name] = (
            f"SELECT t.* {replaced}, s.{SAMPLE} FROM {stored} t "
            f"CROSS JOIN range({count}) s({SAMPLE}) {' '.join(joins)}"
        )
    draws = draw(numbers, count).ravel()
    # Made from buffers, since pyarrow would import pandas to convert an array.
    columns = {
        "position": (pa.int64(), np.arange(len(draws), dtype=np.int64)),
        "value": (pa.float64(), draws),
    }
    arrays = [
        pa.Array.from_buffers(kind, len(draws), [None, pa.py_buffer(a)]) for kind, a in columns.values()
    ]
    database.run_on(
        pa.Table.from_arrays(arrays, list(columns)), "CREATE OR REPLACE TABLE stored.draws AS FROM incoming"
    )
    answers = database.select_each(claim.statement, sources, count, only=column)
    return [
        rows[0][column] if len(rows) == 1 and not undefined(rows[0][column]) else None for rows in answers
    ]


def _decide(
    measured: Any,
    claimed: float | None,
    margin: Margin | None,
    redrawn: Sequence[Any],
    interval: tuple[float, float] | None,
) -> tuple[Verdict, str]:
    """`redrawn` is empty where the seeds show no noise."""
    if claimed is None or margin is None:
        holds, reason = bool(measured), "holds" if measured else "does not hold"
        firm = sum(answer is holds for answer in redrawn) >= CONFIDENCE * len(redrawn)
    else:
        allowed = allowance(margin, claimed)
        holds, reason = within(measured, claimed, allowed), gap(measured, claimed, margin)
        agreeing = sum(answer is not None and within(answer, claimed, allowed) for answer in redrawn)
        firm = agreeing >= CONFIDENCE * len(redrawn) if holds else not reaches(interval, claimed, allowed)
    if not firm:
        return Verdict.INCONCLUSIVE, f"{reason}, but only within the seeds' noise"
    return Verdict.PASS if holds else Verdict.FAIL, reason


def _seeds_answering(
    claim: ClaimSchema, tables: Mapping[str, TableValues], column: str, database: Database
) -> tuple[int, int]:
    """Where each seed has a row of its own: how many seeds alone give the claim an answer, of how many."""
    excerpts = [(excerpt, _excerpt_rows(excerpt, tables)) for excerpt in claim.excerpts]
    samples = [_own_seed(row) for _, rows in excerpts for row in rows]
    seeds = min((len(sample.values) for sample in samples if sample), default=0)
    answering = 0
    for position in range(seeds):
        if any(sample and sample.position == position for sample in samples):
            for excerpt, rows in excerpts:
                kept = [row for row in rows if not (own := _own_seed(row)) or own.position == position]
                put_rows(database, excerpt.table, kept)
            with suppress(InputError):  # SQL may fail on one seed alone
                answer = database.select(claim.statement)
                index = [name.lower() for name in answer.columns].index(column)
                answering += any(row[index] is not None for row in answer.rows)
    return answering, seeds


def _own_seed(row: Row) -> Sample | None:
    samples = (entry.sample for entry in row.entries.values())
    return next((sample for sample in samples if sample and sample.position is not None), None)


def _doubt(claim: ClaimSchema, tables: Mapping[str, TableValues], entries: Sequence[Entry]) -> str | None:
    """Noise that drawing the claim's values again does not show."""
    if any(not tables[e.table.name].by_chance.isdisjoint(e.rows) for e in claim.excerpts):
        return "but other seeds may give its table other rows"
    if any(entry.noise_unknown for entry in entries):
        return "but the seeds' noise is unknown, since a table behind it gives no such value on fewer seeds"
    return None


def _fewest_seeds(entries: Sequence[Entry]) -> int | None:
    """Where each seed has a row of its own, those rows count together."""
    seeds = []
    for entry in entries:
        if entry.sample and entry.sample.position is not None:
            seeds.append(len(entry.sample.values))
        elif entry.seeds:
            seeds.append(entry.seeds)
    return min(seeds, default=None)


def judge(
    study: str,
    claim: ClaimSchema,
    tables: Mapping[str, TableValues],
    comparability: Comparability,
    margin: Margin | None,
    database: Database,
) -> Check:
    """Judge a claim. `margin` is None for one that gives `holds`."""
    claimed = claim.declared.claimed
    column = "holds" if claimed is None else "value"
    values = [
        (excerpt.table.columns[name], entry)
        for excerpt in claim.excerpts
        for row in _excerpt_rows(excerpt, tables)
        for name, entry in row.entries.items()
    ]
    entries = [entry for _, entry in values]
    stopped = obstacle(values, comparability)
    if not all(excerpt.rows for excerpt in claim.excerpts):
        stopped = Verdict.NOT_RUN, "no row matches its `where`"
    whole = not any(undefined(entry.value) for entry in entries) and len(comparability.hardware) <= 1
    has_run = not stopped or stopped[0] not in (Verdict.NOT_RUN, Verdict.STALE)
    rows = answer_rows(claim, tables, database) if whole and has_run else []
    answer = rows[0] if len(rows) == 1 else {}
    measured = None if undefined(answer.get(column)) else answer[column]
    interval, seeds = None, None if measured is None else _fewest_seeds(entries)
    # A claim whose `where` names one seed is openly about that run, and stands for no mean.
    samples = [entry.sample for entry in entries if entry.sample]
    one_seed = len({sample.position for sample in samples}) == 1 and samples[0].position is not None
    if measured is not None and one_seed:
        seeds = 1
    elif measured is not None and not stopped:
        answering, planned = _seeds_answering(claim, tables, column, database)
        if 0 < answering < planned:
            stopped, seeds = (Verdict.NOT_COMPARABLE, few_seeds(answering, planned)), answering
    if stopped:
        verdict, reason = stopped
    elif measured is None:
        verdict = Verdict.FAIL
        reason = f"the SQL gives no `{column}`" if answer else f"the SQL gives {len(rows)} rows, not one"
    else:
        noisy = not one_seed and any(map(is_noisy, entries))
        redrawn = _redrawn(claim, tables, column, database) if noisy else []
        if claimed is not None:
            interval = central_interval([value for value in redrawn if value is not None])
        verdict, reason = _decide(measured, claimed, margin, redrawn, interval)
        if verdict != Verdict.INCONCLUSIVE and (doubt := _doubt(claim, tables, entries)):
            verdict, reason = Verdict.INCONCLUSIVE, f"{reason}, {doubt}"
    if verdict == Verdict.PASS and comparability.against_diverged:
        verdict, reason = Verdict.NOT_COMPARABLE, AGAINST_DIVERGED
    if detail := answer.get("detail"):
        reason += f" ({detail})"
    return Check(
        study=study,
        verdict=verdict,
        reason=with_remarks(reason, comparability, claim.columns, seeds),
        claim=claim.name,
        column=column,
        reference=True if claimed is None else claimed,
        measured=measured,
        tolerance=margin.model_dump(exclude_none=True) if margin else None,
        text=claim.declared.text,
        section=claim.declared.section,
        seeds=seeds,
        interval=interval,
        cells=claim.needs.cells,
        kind="claims",
    )
