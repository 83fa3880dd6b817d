"""A table as each seed alone gives it, from which every value gets its number of seeds and its interval.

Sample k holds the k-th seed of each configuration, and the table's own SQL is run on it. So an interval
needs no SQL of its own, and is Student's t interval wherever the value is a mean over seeds.
"""

import math
import statistics
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from repro.analysis.sql.database import SAMPLE, Database, identifier
from repro.analysis.sql.views import MEASUREMENTS
from repro.analysis.tables.comparability import Evidence
from repro.analysis.tables.compute import Entry, Row, Sample, TableValues, undefined, visible
from repro.analysis.tables.schema import NUMERIC, ColumnSchema, TableSchema

CONFIDENCE = 0.95
Record = dict[str, Any]


def standard_error(values: Sequence[float]) -> float:
    """Of the mean of two values or more."""
    mean = statistics.fmean(values)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values))


def half_width(values: Sequence[float]) -> float:
    """Half the width of the 95% t interval of the mean of two values or more."""
    from scipy.special import stdtrit  # a study with one seed is spared the import

    return float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * standard_error(values)


def add_seeds(
    values: TableValues, earlier: Mapping[str, TableValues], database: Database, evidence: Evidence
) -> None:
    """Give each value its seeds, interval and sample. The views must be open to the table."""
    table = values.table
    groups = evidence.by_seed(table.cells)
    place = {cell: position for group in groups for position, cell in enumerate(group)}
    rows = [row for row in values.rows if any(entry.value is not None for entry in row.entries.values())]
    answers = _answers(table, earlier, groups, database) if rows and any(place.values()) else []
    identities = values.identities()
    found: dict[Hashable, dict[int, list[Record]]] = {}
    for number, answer in enumerate(answers):
        for record in answer:
            key = tuple(record[name] for name in table.keys)
            shared = [
                (column.name, column.project(key)) for column in table.columns.values() if column.shared
            ]
            for identity in (values.identity(key, record), *shared):
                found.setdefault(identity, {}).setdefault(number, []).append(record)
    places: dict[frozenset[str], list[int]] = {}
    for identity, alike in identities.items():
        for name, column in table.columns.items():
            key = alike[0].key
            if (cells := column.needs(key).cells) not in places:
                repeated = [group for group in evidence.by_seed(cells) if len(group) > 1]
                places[cells] = [place[cell] for cell in min(repeated, key=len, default=[])]
            records = found.get((name, column.project(key)) if column.shared else identity, {})
            if len(alike) > 1 and not column.shared:
                one_each = all(len(given) == 1 for given in records.values())
                if one_each or "seed" in table.keys:
                    _add_to_single_seeds(column, identity, alike)
                continue
            by_seed = [_first(records.get(number, ()), name) for number in places[cells]]
            for row in alike:
                row.entries[name] = _with_seeds(row.entries[name], column, row, identity, by_seed)


def _first(records: Sequence[Record], name: str) -> Any:
    return next((record[name] for record in records if record[name] is not None), None)


def _with_seeds(entry: Entry, column: ColumnSchema, row: Row, identity: Any, by_seed: list[Any]) -> Entry:
    if entry.value is None or not column.dependency.reads:
        return entry
    entry = replace(entry, seeds=len(by_seed) or 1)
    given = [value for value in by_seed if not undefined(value)]
    if not given or undefined(entry.value):
        return entry  # such as a standard deviation, which no seed gives alone
    _, labels = identity
    if len(given) < len(by_seed) and not labels:
        objection = (
            f"only {len(given)} of its {len(by_seed)} seeds {'gives' if len(given) == 1 else 'give'} a value"
        )
        return replace(entry, seeds=len(given)).objected_to(objection)
    if len(given) < len(by_seed):
        return replace(entry, seeds=len(given))
    source = column.cells(row.key), labels
    if not NUMERIC.fullmatch(column.sql_type):
        return replace(entry, sample=Sample(source, tuple(given)))
    if min(given) == max(given) and not math.isclose(given[0], entry.value):
        return entry  # such as a count of the seeds
    is_sum = math.isclose(math.fsum(given), entry.value) and not math.isclose(entry.value, 0, abs_tol=1e-9)
    sample = Sample(source, tuple(given), scale=len(given) if is_sum else 1)
    half = half_width(given) * sample.scale if min(given) < max(given) else 0.0
    return replace(entry, interval=(entry.value - half, entry.value + half), sample=sample)


def _add_to_single_seeds(column: ColumnSchema, identity: Any, rows: list[Row]) -> None:
    """Rows that are each one seed have no interval, but a claim that compares them meets their noise."""
    given = tuple(row.entries[column.name].value for row in rows)
    source = frozenset().union(*(column.cells(row.key) for row in rows)), identity[1]
    for position, row in enumerate(rows):
        if (entry := row.entries[column.name]).value is not None:
            noisy = not column.names_rows and column.name != "seed" and not any(map(undefined, given))
            sample = Sample(source, given if noisy else (entry.value,) * len(rows), position=position)
            row.entries[column.name] = replace(entry, seeds=1, sample=sample)


def _answers(
    table: TableSchema, earlier: Mapping[str, TableValues], groups: list[list[str]], database: Database
) -> list[list[Record]]:
    samples = max(map(len, groups))
    members = [
        {SAMPLE: number, "cell_id": group[number % len(group)]}
        for group in groups
        for number in range(samples)
    ]
    sources = {}
    for view in table.statement.relations.intersection(MEASUREMENTS):
        sources[view] = f"FROM main.{view} JOIN stored.samples USING (cell_id)"
    if sources:
        database.put("stored.samples", {SAMPLE: "BIGINT", "cell_id": "VARCHAR"}, members)
    for name, values in earlier.items():
        stored = f"stored.{identifier('samples of ' + name)}"
        database.put(stored, values.table.types | {SAMPLE: "BIGINT"}, [*_sampled(values, table, samples)])
        sources[name] = f"FROM {stored}"
    return database.select_each(table.statement, sources, samples) if sources else []


def _sampled(values: TableValues, reader: TableSchema, samples: int) -> Iterator[Record]:
    """The rows of an earlier table in each sample."""
    for row in values.rows:
        entries = visible(values.table, row, reader.cells)
        keys = dict(zip(values.table.keys, row.key, strict=True))
        single = next(
            (e.sample for e in entries.values() if e.sample and e.sample.position is not None), None
        )
        for number in range(samples) if entries or not values.table.columns else ():
            if single is None:
                yield (
                    keys
                    | {SAMPLE: number}
                    | {name: entry.in_sample(number) for name, entry in entries.items()}
                )
            elif single.position == number % len(single.values):
                yield keys | {SAMPLE: number} | {name: entry.value for name, entry in entries.items()}
