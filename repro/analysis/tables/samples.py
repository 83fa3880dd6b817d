"""A table as each seed alone gives it, from which every value gets its number of seeds and its interval.

Sample k holds the k-th seed of each configuration, and the table's own SQL is run on it. So an interval
needs no SQL of its own, and is Student's t interval wherever the value is a mean over seeds.

A value that only chooses, such as a winner's name, has no standard error, and three seeds agree on it by
chance one time in eight. It gets further samples, in which each configuration has a seed drawn by itself.
"""

import math
import random
import statistics
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from repro.analysis.sql.database import SAMPLE, Database, identifier
from repro.analysis.sql.views import MEASUREMENTS
from repro.analysis.tables.comparability import Evidence
from repro.analysis.tables.compute import Entry, Row, Sample, TableValues, undefined, visible
from repro.analysis.tables.schema import NUMERIC, SCORES, ColumnSchema, Key, TableSchema

CONFIDENCE = 0.95
MIXED_SAMPLES = 200
Record = dict[str, Any]


def half_width(values: Sequence[float]) -> float:
    """Half the width of the 95% t interval of the mean of two values or more."""
    from scipy.special import stdtrit  # a study with one seed is spared the import

    mean, seeds = statistics.fmean(values), len(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / (seeds - 1)
    return float(stdtrit(seeds - 1, (1 + CONFIDENCE) / 2)) * math.sqrt(variance / seeds)


@dataclass
class _Sampling:
    """Which of its seeds each configuration has in each sample: first in step, then mixed."""

    in_step: int
    mixed: int
    _random: random.Random = field(default_factory=lambda: random.Random(0))
    _chosen: dict[tuple[Hashable, int], list[int]] = field(default_factory=dict)

    def positions(self, source: Hashable, seeds: int) -> list[int]:
        if (source, seeds) not in self._chosen:
            in_step = [number % seeds for number in range(self.in_step)]
            self._chosen[source, seeds] = in_step + self._random.choices(range(seeds), k=self.mixed)
        return self._chosen[source, seeds]


def _chooses(column: ColumnSchema) -> bool:
    """Whether it is a text, a truth or a count that is worked out from scores or from energy."""
    noisy = column.energy or any(name in SCORES for _, name in column.dependency.reads)
    return noisy and column.sql_type not in ("DOUBLE", "FLOAT")


def add_seeds(
    values: TableValues, earlier: Mapping[str, TableValues], database: Database, evidence: Evidence
) -> None:
    """Give each value its seeds, interval and sample. The views must be open to the table."""
    table = values.table
    groups = evidence.by_seed(table.cells)
    place = {cell: position for group in groups for position, cell in enumerate(group)}
    chooses = any(map(_chooses, table.columns.values()))
    sampling = _Sampling(max(map(len, groups), default=1), MIXED_SAMPLES if chooses else 0)
    filled = any(entry.value is not None for row in values.rows for entry in row.entries.values())
    answers = _answers(table, earlier, groups, sampling, database) if filled and sampling.in_step > 1 else []
    found = _by_identity(values, answers)
    places: dict[frozenset[str], list[int]] = {}
    for identity, alike in values.identities().items():
        key, labels = alike[0].key, identity[1]
        for name, column in table.columns.items():
            records = found.get((name, column.project(key)) if column.shared else identity, {})
            if len(alike) > 1 and not column.shared:
                if "seed" in table.keys or all(len(given) == 1 for given in records.values()):
                    _add_to_single_seeds(column, labels, alike)
                continue
            if (cells := column.needs(key).cells) not in places:
                repeated = [group for group in evidence.by_seed(cells) if len(group) > 1]
                places[cells] = [place[cell] for cell in min(repeated, key=len, default=[])]
            by_seed = [_value(records.get(number, ()), name) for number in places[cells]]
            others = range(sampling.in_step, len(answers)) if _chooses(column) else ()
            mixed = [_value(records.get(number, ()), name) for number in others]
            for row in alike:
                row.entries[name] = _with_seeds(row.entries[name], column, row.key, labels, by_seed, mixed)


def _by_identity(values: TableValues, answers: list[list[Record]]) -> dict[Hashable, dict[int, list[Record]]]:
    """Each sample's records, by what they are about, and for a shared column by its name and its own keys."""
    table = values.table
    shared = [column for column in table.columns.values() if column.shared]
    found: dict[Hashable, dict[int, list[Record]]] = {}
    for number, answer in enumerate(answers):
        for record in answer:
            key = tuple(record[name] for name in table.keys)
            for identity in (values.identity(key, record), *((c.name, c.project(key)) for c in shared)):
                found.setdefault(identity, {}).setdefault(number, []).append(record)
    return found


def _value(records: Sequence[Record], name: str) -> Any:
    return next((record[name] for record in records if record[name] is not None), None)


def _with_seeds(
    entry: Entry, column: ColumnSchema, key: Key, labels: Key, by_seed: list[Any], mixed: list[Any]
) -> Entry:
    if entry.value is None or not column.dependency.reads:
        return entry
    entry = replace(entry, seeds=len(by_seed) or 1)
    given = [value for value in by_seed if not undefined(value)]
    if not given or undefined(entry.value):
        return entry  # such as a standard deviation, which no seed gives alone
    if len(given) < len(by_seed):
        verb = "gives" if len(given) == 1 else "give"
        objection = f"only {len(given)} of its {len(by_seed)} seeds {verb} a value"
        entry = replace(entry, seeds=len(given))
        # A row such as an epoch's may rightly be one that not every seed has.
        return entry if labels else entry.objected_to(objection)
    source, choices = (column.cells(key), labels), (*given, *(value for value in mixed if value is not None))
    agree_only_in_step = set(given) == {entry.value} and len(set(choices)) > 1
    if agree_only_in_step or not NUMERIC.fullmatch(column.sql_type):
        return replace(entry, sample=Sample(source, choices, chooses=True))
    if min(given) == max(given) and not math.isclose(given[0], entry.value):
        return entry  # such as a count of the seeds
    is_sum = math.isclose(math.fsum(given), entry.value) and not math.isclose(entry.value, 0, abs_tol=1e-9)
    sample = Sample(source, tuple(given), scale=len(given) if is_sum else 1)
    half = half_width(given) * sample.scale if min(given) < max(given) else 0.0
    return replace(entry, interval=(entry.value - half, entry.value + half), sample=sample)


def _add_to_single_seeds(column: ColumnSchema, labels: Key, rows: list[Row]) -> None:
    """Rows that are each one seed have no interval, but a claim that compares them meets their noise."""
    given = tuple(row.entries[column.name].value for row in rows)
    source = frozenset().union(*(column.cells(row.key) for row in rows)), labels
    noisy = NUMERIC.fullmatch(column.sql_type) and column.name != "seed" and not any(map(undefined, given))
    for position, row in enumerate(rows):
        if (entry := row.entries[column.name]).value is not None:
            sample = Sample(source, given if noisy else (entry.value,) * len(rows), position=position)
            row.entries[column.name] = replace(entry, seeds=1, sample=sample)


def _answers(
    table: TableSchema,
    earlier: Mapping[str, TableValues],
    groups: list[list[str]],
    sampling: _Sampling,
    database: Database,
) -> list[list[Record]]:
    """What the table's SQL gives in each sample."""
    sources = {}
    for view in table.statement.relations.intersection(MEASUREMENTS):
        sources[view] = f"FROM main.{view} JOIN stored.samples USING (cell_id)"
    if sources:
        members = [
            {SAMPLE: number, "cell_id": group[position]}
            for group in groups
            for number, position in enumerate(sampling.positions(group[0], len(group)))
        ]
        database.put("stored.samples", {SAMPLE: "BIGINT", "cell_id": "VARCHAR"}, members)
    for name, values in earlier.items():
        stored = f"stored.{identifier('samples of ' + name)}"
        database.put(stored, values.table.types | {SAMPLE: "BIGINT"}, [*_sampled(values, table, sampling)])
        sources[name] = f"FROM {stored}"
    samples = sampling.in_step + sampling.mixed
    return database.select_each(table.statement, sources, samples) if sources else []


def _sampled(values: TableValues, reader: TableSchema, sampling: _Sampling) -> Iterator[Record]:
    """The rows of an earlier table in each sample."""
    for row in values.rows:
        entries = visible(values.table, row, reader.cells)
        if values.table.columns and not entries:
            continue
        keys = dict(zip(values.table.keys, row.key, strict=True))
        for number in range(sampling.in_step + sampling.mixed):
            record = keys | {SAMPLE: number} | {name: entry.value for name, entry in entries.items()}
            for name, entry in entries.items():
                if sample := entry.sample:
                    position = sampling.positions(sample.source, len(sample.values))[number]
                    if sample.position not in (None, position):
                        break  # the row is another seed's
                    record[name] = sample.values[position]
            else:
                yield record
