"""A table as each seed alone gives it, from which every value gets its number of seeds and its interval.

Sample k holds the k-th seed of each configuration, and the table's own SQL is run on it. So an interval
needs no SQL of its own, and is Student's t interval wherever the value is a mean over seeds.

A value that only chooses, such as a winner's name, has no standard error, and three seeds agree on it by
chance one time in eight. It gets further samples, in which each configuration has a seed drawn by itself.

A value that no seed gives alone, such as a standard deviation, is computed with each seed left out instead.
"""

import math
import random
import re
import statistics
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from repro.study.plan import Cell
from repro.tables.comparability import Evidence
from repro.tables.compute import Entry, Row, Sample, TableValues, undefined, visible
from repro.tables.database import SAMPLE, Database, identifier
from repro.tables.schema import NUMERIC, ColumnSchema, Key, TableSchema, reads_scores
from repro.tables.views import MEASUREMENTS

CONFIDENCE = 0.95
MIXED_SAMPLES = 200
FEW_SEEDS = re.compile(r"only \d+ of its \d+ seeds gives? a value")
Record = dict[str, Any]


def half_width(values: Sequence[float]) -> float:
    """Half the width of the 95% t interval of the mean of two values or more."""
    from scipy.special import stdtrit  # a study with one seed is spared the import

    mean, seeds = statistics.fmean(values), len(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / (seeds - 1)
    return float(stdtrit(seeds - 1, (1 + CONFIDENCE) / 2)) * math.sqrt(variance / seeds)


def few_seeds(given: int, seeds: int) -> str:
    """The objection to a value that rests on only some of its seeds."""
    return f"only {given} of its {seeds} seeds {'gives' if given == 1 else 'give'} a value"


@dataclass
class _Sampling:
    """Which of its seeds each configuration has in each sample: first in step, then mixed."""

    in_step: int
    mixed: int = 0
    all_but: bool = False
    """A sample has every seed but that one."""
    _random: random.Random = field(default_factory=lambda: random.Random(0))
    _chosen: dict[tuple[Hashable, int], list[int]] = field(default_factory=dict)

    def positions(self, source: Hashable, seeds: int) -> list[int]:
        if (source, seeds) not in self._chosen:
            in_step = [number % seeds for number in range(self.in_step)]
            self._chosen[source, seeds] = in_step + self._random.choices(range(seeds), k=self.mixed)
        return self._chosen[source, seeds]

    def has(self, position: int, chosen: int, seeds: int) -> bool:
        return seeds == 1 or (position == chosen) != self.all_but


def _is_measured(column: ColumnSchema) -> bool:
    return column.energy or reads_scores(column.dependency)


def _choosers(values: TableValues, cells: Mapping[str, Cell], samples: Sequence[Record] = ()) -> set[str]:
    """The columns that scores or energy turn into a text, a truth, a count or the value of a setting.

    A number may equal a setting by chance, as a gain of 0 does `epochs: 0`. The samples then show others.
    """
    settings: dict[str, set[float]] = {}
    for cell in values.table.cells:
        for name, setting in cells[cell].settings.items():
            if isinstance(setting, int | float) and name != "seed":
                settings.setdefault(name, set()).add(setting)
    names = set()
    for name, column in values.table.columns.items():
        given = {row.entries[name].value for row in values.rows}
        given = given.union(record[name] for record in samples) - {None}
        is_setting = given and any(len(choices) > 1 and given <= choices for choices in settings.values())
        if _is_measured(column) and (is_setting or column.sql_type not in ("DOUBLE", "FLOAT")):
            names.add(name)
    return names


def add_seeds(
    values: TableValues,
    earlier: Mapping[str, TableValues],
    database: Database,
    evidence: Evidence,
    cells: Mapping[str, Cell],
) -> None:
    """Give each value its seeds, interval and sample. The views must be open to the table."""
    table = values.table
    groups = evidence.by_seed(table.cells)
    place = {cell: position for group in groups for position, cell in enumerate(group)}
    choosers, seeds = _choosers(values, cells), max(map(len, groups), default=1)
    filled = {row.key for row in values.rows if any(e.value is not None for e in row.entries.values())}
    leaves_rows_out = table.chooses_rows and "seed" not in table.keys and not filled.issuperset(table.rows)
    sampling = _Sampling(seeds, MIXED_SAMPLES if choosers or leaves_rows_out else 0)
    answers = _answers(table, earlier, groups, sampling, database) if filled and seeds > 1 else []
    if leaves_rows_out:
        values.by_chance.update(_kept_by_chance(values, answers[seeds:]))
    found = _by_identity(values, answers)
    if choosers:
        choosers &= _choosers(values, cells, [record for answer in answers for record in answer])

    @cache
    def without_each() -> dict[Hashable, dict[int, list[Record]]]:
        sampling = _Sampling(seeds, all_but=True)
        return _by_identity(values, _answers(table, earlier, groups, sampling, database))

    places: dict[frozenset[str], list[int]] = {}
    for identity, alike in values.identities().items():
        key, labels = alike[0].key, identity[1]
        for name, column in table.columns.items():
            subject = (name, column.project(key)) if column.shared else identity
            records = found.get(subject, {})
            if len(alike) > 1 and not column.shared:
                if "seed" in table.keys or all(len(given) == 1 for given in records.values()):
                    _add_to_single_seeds(column, labels, alike)
                continue
            if (needed := column.needs(key).cells) not in places:
                repeated = [group for group in evidence.by_seed(needed) if len(group) > 1]
                places[needed] = [place[cell] for cell in min(repeated, key=len, default=[])]
            by_seed = [_value(records.get(number, ()), name) for number in places[needed]]
            others = range(seeds, len(answers)) if name in choosers else ()
            mixed = [_value(records.get(number, ()), name) for number in others]
            for row in alike:
                entry = _with_seeds(row.entries[name], column, row.key, labels, by_seed, mixed)
                if _lacks_noise(entry, column):
                    fewer = without_each().get(subject, {})
                    without = [_value(fewer.get(number, ()), name) for number in places[needed]]
                    entry = _with_jackknife(entry, (column.cells(key), labels), without)
                row.entries[name] = entry
    _object_to_dropped_seeds(values)
    _inherit_doubts(values, earlier)


def _object_to_dropped_seeds(values: TableValues) -> None:
    """Where each seed has a row of its own, SQL that keeps only some of those rows has chosen its seeds."""
    if "seed" not in values.table.keys:
        return
    position = values.table.keys.index("seed")
    planned, kept = (
        Counter(key[:position] + key[position + 1 :] for key in keys)
        for keys in (values.table.rows, values.counts)
    )
    for row in values.rows:
        others = row.key[:position] + row.key[position + 1 :]
        for name, column in values.table.columns.items():
            if kept[others] < planned[others] and _is_measured(column):
                row.entries[name] = row.entries[name].objected_to(few_seeds(kept[others], planned[others]))


def _inherit_doubts(values: TableValues, earlier: Mapping[str, TableValues]) -> None:
    """The samples of an earlier table vary neither its rows nor a value whose noise is unknown."""
    doubtful: set[str] = set()
    for name, columns in values.table.reads.items():
        other = earlier[name]
        for column in map(other.table.columns.__getitem__, columns):
            unknown = [row.key for row in other.rows if row.entries[column.name].noise_unknown]
            doubtful.update(*map(column.cells, [*unknown, *other.by_chance]))
    if doubtful and values.table.chooses_rows:
        values.by_chance.update(
            key
            for key in values.table.rows
            for column in values.table.columns.values()
            if not values.counts[key] and not doubtful.isdisjoint(column.needs(key).cells)
        )
    for row in values.rows if doubtful else ():
        for name, column in values.table.columns.items():
            if _is_measured(column) and not doubtful.isdisjoint(column.needs(row.key).cells):
                row.entries[name] = replace(row.entries[name], noise_unknown=True)


def _kept_by_chance(values: TableValues, answers: list[list[Record]]) -> Iterator[Key]:
    """The keys that have a row in the table but often none in a sample, or the other way round."""
    table = values.table
    samples = Counter(
        key for answer in answers for key in {tuple(row[name] for name in table.keys) for row in answer}
    )
    if not samples:
        return
    for key in table.rows:
        agreeing = samples[key] if values.counts[key] else len(answers) - samples[key]
        if agreeing < CONFIDENCE * len(answers):
            yield key


def _lacks_noise(entry: Entry, column: ColumnSchema) -> bool:
    """Whether a measurement rests on several seeds, none of which gives it alone."""
    unsampled = (entry.seeds or 1) > 1 and not entry.sample and not entry.comparability.objections
    return unsampled and _is_measured(column) and not undefined(entry.value)


def _with_jackknife(entry: Entry, source: Hashable, without: list[Any]) -> Entry:
    """`without` has the value with each seed left out. Tukey's pseudo-values then stand for the seeds."""
    if all(value == entry.value for value in without):
        return entry
    if not all(isinstance(value, int | float) and not undefined(value) for value in without):
        return replace(entry, noise_unknown=True)
    seeds = len(without)
    pseudo = tuple(seeds * entry.value - (seeds - 1) * value for value in without)
    return replace(entry, sample=Sample(source, pseudo))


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
        entry = replace(entry, seeds=len(given))
        # A row such as an epoch's may rightly be one that not every seed has.
        return entry if labels else entry.objected_to(few_seeds(len(given), len(by_seed)))
    source, choices = (column.cells(key), labels), (*given, *(value for value in mixed if value is not None))
    if not NUMERIC.fullmatch(column.sql_type):
        return replace(entry, sample=Sample(source, choices, chooses=True))
    if min(given) == max(given) and not math.isclose(given[0], entry.value):
        return entry  # such as a count of the seeds
    is_sum = math.isclose(math.fsum(given), entry.value) and not math.isclose(entry.value, 0, abs_tol=1e-9)
    sample = Sample(source, tuple(given), scale=len(given) if is_sum else 1)
    half = half_width(given) * sample.scale if min(given) < max(given) else 0.0
    interval = entry.value - half, entry.value + half
    if mixed and not is_sum and entry.value in choices and len(set(choices)) > 1:
        # Moved a little, a rank of 2 would never be 1.
        return replace(
            entry, interval=interval if half else None, sample=Sample(source, choices, chooses=True)
        )
    return replace(entry, interval=interval, sample=sample)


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
            {SAMPLE: number, "cell_id": cell}
            for group in groups
            for number, chosen in enumerate(sampling.positions(group[0], len(group)))
            for position, cell in enumerate(group)
            if sampling.has(position, chosen, len(group))
        ]
        database.put("stored.samples", {SAMPLE: "BIGINT", "cell_id": "VARCHAR"}, members)
    for name, values in earlier.items():
        stored = f"stored.{identifier('samples of ' + name)}"
        database.put(stored, values.table.types | {SAMPLE: "BIGINT"}, [*_sampled(values, table, sampling)])
        sources[name] = f"FROM {stored}"
    samples = sampling.in_step + sampling.mixed
    return database.select_each(table.statement, sources, samples) if sources else []


def _in_sample(value: Any, sample: Sample, chosen: int, all_but: bool) -> Any:
    if not all_but or sample.chooses:
        return sample.values[chosen]
    residual = sample.values[chosen] - statistics.fmean(sample.values)
    return value - sample.scale * residual / (len(sample.values) - 1)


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
                    seeds = len(sample.values)
                    chosen = sampling.positions(sample.source, seeds)[number]
                    if sample.position is None:
                        record[name] = _in_sample(entry.value, sample, chosen, sampling.all_but)
                    elif not sampling.has(sample.position, chosen, seeds):
                        break  # the row is another seed's
            else:
                yield record
