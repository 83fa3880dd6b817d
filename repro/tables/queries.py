"""The values of a table that has SQL: a derived one over tables alone, or one over the views."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from repro.english import count
from repro.errors import InputError
from repro.study.evaluations import FINAL
from repro.study.plan import Plan
from repro.tables.assessment import assess, meterings, overridden_params
from repro.tables.database import SAMPLE, Database, Sources, plain
from repro.tables.evidence import SHARED, Evidence, Problem, Status, caveat
from repro.tables.expressions import Expressions
from repro.tables.inputs import Inputs, Lookup
from repro.tables.names import SCORES
from repro.tables.schema import ColumnSchema, Key, TableSchema
from repro.tables.seeds import Noise, mean, noise_of_draws
from repro.tables.values import BLANK, Entry, Row, TableValues, mean_of_seeds, undefined
from repro.tables.views import Blank

NO_MEAN = caveat(
    "its SQL does not give each row as the mean of what each seed gives alone. Declare the column with "
    "`value` and, if need be, `over_seeds`, `best_of` or `mean_over`"
)
SEVERAL_ROWS = caveat("its SQL gives several rows for one key")
# A winner, a rank or a flag can survive NULL by chance. Dividing these by every energy and time reverses
# their order, and takes them to each side of any limit.
SCALES = (1e-9, 1e15)

Given = dict[Key, list[Any]]
"""What some SQL gives in one column, by the keys that the column depends on."""
Entries = dict[Key, list[Entry]]


def sql_table(
    table: TableSchema, fill: Callable[[list[ColumnSchema]], Mapping[str, tuple[Entries, bool]]]
) -> TableValues:
    """`fill` gives the entries of columns that have the same `from`, and whether each is an energy."""
    assert table.statement
    groups: dict[Any, list[ColumnSchema]] = {}
    for column in table.columns.values():
        groups.setdefault(column.declared.from_, []).append(column)
    filled = {name: found for columns in groups.values() for name, found in fill(columns).items()}
    keys = table.rows
    if table.statement.ordered and not table.declared.reference:
        given = [
            key for name, c in table.columns.items() if c.declared.keys is None for key in filled[name][0]
        ]
        keys = list(dict.fromkeys([*given, *keys]))
    rows = []
    for key in keys:
        entries = {
            name: filled[name][0].get(column.project(key), [BLANK]) for name, column in table.columns.items()
        }
        for index in range(max(map(len, entries.values()), default=1)):
            rows.append(Row(key, {name: own[min(index, len(own) - 1)] for name, own in entries.items()}))
    return TableValues(table, rows, frozenset(name for name, (_, energy) in filled.items() if energy))


def _given(table: TableSchema, column: ColumnSchema, rows: Iterable[Sequence[Any]]) -> Given:
    """A row that was not planned is dropped. With its own `keys`, a column's rows need only agree."""
    names, given = list(table.types), Given()
    positions, position = [names.index(key) for key in table.keys], names.index(column.name)
    for row in rows:
        for key in table.planned_keys.get(tuple(plain(row[p]) for p in positions), ()):
            given.setdefault(column.project(key), []).append(plain(row[position]))
    if column.declared.keys is not None:
        return {key: list({v: 0 for v in values if v is not None}) or [None] for key, values in given.items()}
    return given


def _planned(table: TableSchema, column: ColumnSchema, given: Given) -> list[Key]:
    """The keys for which a column should have a value, in the order of the SQL."""
    keys = dict.fromkeys(column.project(key) for key in table.rows if column.cells(key) or not table.cells)
    return [key for key in dict.fromkeys([*given, *keys]) if key in keys]


def _changes(
    database: Database, table: TableSchema, sources: Sources, before: Mapping[ColumnSchema, Given]
) -> set[str] | None:
    """The columns that come out otherwise from these sources, or None if the SQL fails on them."""
    assert table.statement
    try:
        rows = database.select(table.statement, sources).rows
    except InputError:
        return None
    return {c.name for c, given in before.items() if _in_order(_given(table, c, rows)) != _in_order(given)}


def _changed_by_costs(
    database: Database,
    table: TableSchema,
    sources: Callable[[Blank], Sources],
    before: Mapping[ColumnSchema, Given],
) -> set[str]:
    """The columns that depend on an energy or a time."""
    if (changed := _changes(database, table, sources("costs"), before)) is None:
        return set(table.columns)
    for scale in SCALES if any(column.energy and column.name not in changed for column in before) else ():
        changed |= _changes(database, table, sources(scale), before) or set()
    return changed


def _in_order(given: Given) -> dict[Key, list[str]]:
    return {key: sorted(map(repr, values)) for key, values in given.items()}


def _is_energy(column: ColumnSchema, given: Given, changed: set[str]) -> bool:
    """Blanks give NULL, a count of 0 or false. A column of only those shows nothing, so its names decide."""
    if column.declared.energy is not None or all(
        undefined(v) or not v for values in given.values() for v in values
    ):
        return column.energy
    return column.name in changed


def _waiting(
    table: TableSchema, columns: Sequence[ColumnSchema], evidence: Evidence
) -> dict[str, tuple[Entries, bool]]:
    entry = Entry(None, evidence)
    return {c.name: ({key: [entry] for key in _planned(table, c, {})}, c.energy) for c in columns}


def _not_one(
    table: TableSchema, column: ColumnSchema, key: Key, values: Sequence[Any], evidence: Evidence
) -> list[Entry]:
    """The entries of a planned row that does not come out as one value."""
    if len(values) == 1:
        return [
            Entry(
                None,
                evidence.with_problems(Problem(Status.MISSING, f"'{column.name}' is {values[0] or 'NULL'}")),
            )
        ]
    if values and not table.declared.reference and column.declared.keys is None:
        evidence = evidence.with_problems(SEVERAL_ROWS)
        return [Entry(None if evidence.withholds else value, evidence) for value in values]
    row = next(table.describe(row) for row in table.rows if column.project(row) == key)
    times = f"comes out {count(len(values), 'time')}" if values else "is missing"
    reason = f"the row {row} of '{table.name}' {times}" if row else f"the one row of '{table.name}' {times}"
    return [Entry(None, evidence.with_problems(Problem(Status.NOT_COMPARABLE, reason)))]


def derived(
    plan: Plan, database: Database, table: TableSchema, tables: Lookup, columns: Sequence[ColumnSchema]
) -> dict[str, tuple[Entries, bool]]:
    """Its noise is that of the values that it reads."""
    assert table.statement
    inputs = Inputs(database, columns[0].selections, tables)
    params = overridden_params(plan, columns[0].params)
    whole = inputs.evidence.with_problems(*params)
    if any(undefined(entry.value) for entry in inputs.entries):
        return _waiting(table, columns, whole)
    rows = database.select(table.statement, inputs.sources()).rows
    given = {column: _given(table, column, rows) for column in columns}
    changed = (
        _changed_by_costs(database, table, inputs.sources, given) if any(inputs.energy.values()) else set()
    )
    answers, result = inputs.redraw(table.statement), {}
    for column, own in given.items():
        energy = _is_energy(column, own, changed)
        evidence = whole if energy else inputs.evidence_without_energy().with_problems(*params)
        redrawn, entries = [_given(table, column, answer) for answer in answers], Entries()
        for key in _planned(table, column, own):
            if len(values := own.get(key, [])) != 1 or undefined(values[0]):
                entries[key] = _not_one(table, column, key, values, evidence)
            elif evidence.withholds:
                entries[key] = [Entry(None, evidence)]
            else:
                draws = [drawn[key][0] if len(drawn.get(key, ())) == 1 else None for drawn in redrawn]
                entries[key] = [_drawn(table, column, key, values[0], evidence, draws, inputs.seeds)]
        result[column.name] = entries, energy
    return result


def _drawn(
    table: TableSchema,
    column: ColumnSchema,
    key: Key,
    value: Any,
    evidence: Evidence,
    draws: list[Any],
    seeds: int | None,
) -> Entry:
    cells = column.cells_by_key.get(key, frozenset())
    if all(draw == value for draw in draws):
        return Entry(value, evidence, cells, seeds, None, {} if evidence.problems else {None: value})
    array = np.array(draws, dtype=float) if column.numeric else np.fromiter(draws, object)
    # One seed's own value has no interval, though what reads several of them meets their noise.
    noise = Noise(array.copy) if "seed" in table.keys else noise_of_draws(array, seeds or 1)
    return Entry(value, evidence, cells, seeds, noise)


class OverViews:
    """Columns that are computed from the views. They need all their cells, and must be means over seeds."""

    def __init__(
        self, expressions: Expressions, table: TableSchema, tables: Lookup, columns: Sequence[ColumnSchema]
    ) -> None:
        assert table.statement
        self._table, self._statement, self._columns = table, table.statement, columns
        self._database, self._views, self._measurements = (
            expressions.database,
            expressions.views,
            expressions.measurements,
        )
        self._stored = self._measurements.stored
        own = frozenset().union(*columns[0].cells_by_key.values())
        self._cells = [cell for cell in self._stored.cells if cell in own]
        self._inputs = Inputs(self._database, columns[0].selections, tables)

    def fill(self) -> dict[str, tuple[Entries, bool]]:
        table, database, evidence = self._table, self._database, self._evidence()
        if evidence.withholds:
            return _waiting(table, self._columns, evidence)
        views = self._views.sources(self._statement, self._cells)
        rows = database.select(self._statement, views | self._inputs.sources()).rows
        given = {column: _given(table, column, rows) for column in self._columns}
        changed = _changed_by_costs(
            database,
            table,
            lambda blank: self._views.blank(views, blank, self._cells) | self._inputs.sources(blank),
            given,
        )
        energy = {column: _is_energy(column, own, changed) for column, own in given.items()}
        metered, shared = evidence, set[str]()
        if any(energy.values()):
            metered = Evidence.combined([evidence, *self._of_energy()])
        if any(energy.values()) and self._views.with_shared_warmup(self._cells):
            blanked = self._views.blank(views, "shared_warmup", self._cells)
            found = _changes(database, table, blanked | self._inputs.sources(), given)
            shared = set(table.columns) if found is None else found | (table.columns.keys() - changed)
        drawn_only = all(any(len(values) > 1 for values in own.values()) for own in given.values())
        by_seed = {} if drawn_only else self._by_seed(views)
        result = {}
        for column, own in given.items():
            basis = (
                (metered.with_problems(SHARED) if column.name in shared else metered)
                if energy[column]
                else evidence
            )
            result[column.name] = self._entries(column, own, by_seed, basis), energy[column]
        return result

    def _evidence(self) -> Evidence:
        """Of all the cells and the earlier values. Whether a value is a mean is decided anew here."""
        scored = not SCORES.isdisjoint(self._columns[0].names) or self._statement.reads_unnamed
        evidence = assess(self._measurements, self._cells, scored)
        if evidence.awaited:
            return evidence
        problems = [p for found in self._views.problems(self._statement, self._cells).values() for p in found]
        inherited = self._inputs.evidence_without_energy()
        problems += [p for p in inherited.problems if p != NO_MEAN]
        evidence = replace(evidence, diverged_score=evidence.diverged_score or inherited.diverged_score)
        # A gap may lie in a row that a value does not use, so it fails nothing.
        problems = [
            replace(p, status=Status.NOT_COMPARABLE) if p.status == Status.MISSING else p for p in problems
        ]
        return evidence.with_problems(
            *dict.fromkeys(problems), *overridden_params(self._stored.plan, self._columns[0].params)
        )

    def _of_energy(self) -> Iterator[Evidence]:
        self._measurements.read_energy(self._cells)
        for cell in self._cells:
            parts = [
                FINAL,
                *(self._stored.cells[cell].evaluations if "evaluations" in self._statement.relations else ()),
            ]
            yield Evidence(meterings=meterings(self._measurements, cell, parts))
        inherited = self._inputs.evidence
        yield Evidence(
            meterings=inherited.meterings,
            own_problems=tuple(p for p in inherited.own_problems if p != NO_MEAN),
        )

    def _seed(self, cell: str) -> Any:
        return plain(self._stored.cells[cell].settings.get("seed"))

    def _by_seed(self, views: Sources) -> dict[Any, list[tuple[Any, ...]]]:
        """The SQL's rows on each seed alone. A cell with no seed is in every sample."""
        seeds = list(dict.fromkeys(map(self._seed, self._cells)))
        members = [
            {"cell_id": cell, SAMPLE: number}
            for cell in self._cells
            for number in (range(len(seeds)) if self._seed(cell) is None else [seeds.index(self._seed(cell))])
        ]
        samples = self._database.put("samples", {"cell_id": "VARCHAR", SAMPLE: "BIGINT"}, members)
        sources = {view: f"FROM ({sql}) JOIN {samples} USING (cell_id)" for view, sql in views.items()}
        answers = self._database.select_each(
            self._statement, sources | self._inputs.sources_by_seed(seeds), len(seeds)
        )
        return dict(zip(seeds, answers, strict=True))

    def _entries(
        self,
        column: ColumnSchema,
        given: Given,
        by_seed: Mapping[Any, list[tuple[Any, ...]]],
        evidence: Evidence,
    ) -> Entries:
        alone = {seed: _given(self._table, column, rows) for seed, rows in by_seed.items()}
        samples = {
            key: self._sample(column, key, given.get(key, []), alone)
            for key in _planned(self._table, column, given)
        }
        judged, entries = all(samples.values()), Entries()
        shown = evidence if judged else evidence.with_problems(NO_MEAN)
        for key, sample in samples.items():
            values, cells = given.get(key, []), column.cells_by_key.get(key, frozenset())
            if len(values) != 1 or undefined(values[0]):
                entries[key] = _not_one(
                    self._table, column, key, values, shown if len(values) == 1 else evidence
                )
            elif evidence.withholds:
                entries[key] = [Entry(None, evidence)]
            elif judged:
                entries[key] = [replace(mean_of_seeds(sample, shown, cells), value=values[0])]
            else:
                entries[key] = [Entry(values[0], shown, cells)]
        return entries

    def _sample(
        self, column: ColumnSchema, key: Key, values: Sequence[Any], alone: Mapping[Any, Given]
    ) -> dict[Any, float]:
        """What each of a row's seeds gives alone, if each gives one number and their mean is its value."""
        own = set(map(self._seed, column.cells_by_key.get(key, ())))
        found = {seed: given.get(key, []) for seed, given in alone.items() if seed in (own - {None} or own)}
        numbers = [values, *found.values()]
        if not (column.numeric and found) or any(len(one) != 1 or undefined(one[0]) for one in numbers):
            return {}
        sample = {seed: one[0] for seed, one in found.items()}
        return (
            sample
            if math.isclose(mean(list(sample.values())), values[0], rel_tol=1e-9, abs_tol=1e-12)
            else {}
        )
