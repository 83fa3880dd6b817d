"""A study's tables filled in with measured values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from repro.errors import InputError
from repro.store.cells import StoredCells
from repro.study.values import show
from repro.tables.comparability import Comparability, Evidence
from repro.tables.compute import Entry, Row, TableValues, filled_table, undefined
from repro.tables.database import Database
from repro.tables.gaps import Gap, find_gaps
from repro.tables.lineage import Lineage
from repro.tables.samples import FEW_SEEDS, add_seeds
from repro.tables.schema import NUMERIC, ColumnSchema, Key, TableSchema
from repro.tables.views import Views


class MeasuredTables:
    """Computes each table when it is first asked for, with the earlier ones that it reads."""

    def __init__(self, lineage: Lineage, stored: StoredCells) -> None:
        self._lineage, self._stored = lineage, stored
        self.database = Database()
        self.views = Views(self.database, stored)
        self.evidence = Evidence(stored, self.database, self.views)
        self._finished: dict[str, TableValues] = {}
        self._computed: dict[tuple[str, Gap | None, float], TableValues] = {}

    def __getitem__(self, name: str) -> TableValues:
        if name not in self._finished:
            table = self._lineage.tables[name]
            earlier = {other: self[other] for other in table.reads}
            self.evidence.read_meters(
                pair
                for column in table.columns.values()
                for key in table.rows
                for pair in column.needs(key).metered
            )
            as_stored = self._compute(table)
            values = TableValues(table, [Row(row.key, dict(row.entries)) for row in as_stored.rows])
            for gap in list(find_gaps(self.database, self._stored, table.cells, table.dependency)):
                for stand_in in gap.stand_ins:
                    _mark_what_moved(values, as_stored, self._trial(table, gap, stand_in), gap)
            self.views.open_to(table.statement, table.cells)
            self._inherit_flaws(values, earlier)
            add_seeds(values, earlier, self.database, self.evidence, self._stored.cells)
            self._finished[name] = values
        return self._finished[name]

    def _inherit_flaws(self, values: TableValues, earlier: Mapping[str, TableValues]) -> None:
        """Mark the values that rest on a flaw which an earlier table's own SQL made, such as 0 / 0."""
        table = values.table
        flaws = dict.fromkeys(
            flaw
            for name, columns in table.reads.items()
            for row in earlier[name].rows
            for column in columns
            if (flaw := _flaw(column, row.entries[column]))
        )
        for flaw in flaws:
            for stand_in in flaw.stand_ins:
                filled = {
                    name: _with_stand_in(self._compute(other.table), other, flaw, stand_in)
                    for name, other in earlier.items()
                }
                self.views.open_to(table.statement, table.cells)
                try:
                    trial = filled_table(self.database, table, filled, self._comparability)
                except InputError:
                    trial = TableValues(table, [])
                _mark_what_moved(values, self._compute(table), trial, flaw)

    def _comparability(self, column: ColumnSchema, key: Key) -> Comparability:
        if not column.cells(key):
            return Comparability(missing=f"the study has no cell for the row {show(key)}")
        return self.evidence.comparability(column.needs(key))

    def _compute(self, table: TableSchema, gap: Gap | None = None, stand_in: float = 0) -> TableValues:
        """The table as the SQL gives it, with the gap filled if there is one."""
        if (table.name, gap, stand_in) not in self._computed:
            earlier = {name: self._compute(self._lineage.tables[name], gap, stand_in) for name in table.reads}
            self.views.open_to(table.statement, table.cells)
            with self.database.trial():
                if gap:
                    gap.fill(self.database, stand_in)
                    if "energy" in gap.views and self.views.reads_totals(table.statement):
                        self.views.add_up_energy()
                values = filled_table(self.database, table, earlier, self._comparability)
            self._computed[table.name, gap, stand_in] = values
        return self._computed[table.name, gap, stand_in]

    def _trial(self, table: TableSchema, gap: Gap, stand_in: float) -> TableValues:
        try:
            return self._compute(table, gap, stand_in)
        except InputError:  # the SQL failed on a stand-in, so no value is known to be free of the gap
            return TableValues(table, [])


def _flaw(column: str, entry: Entry) -> Gap | None:
    if entry.fault:
        return Gap("fault", entry.fault, (), ())
    if entry.value is not None and undefined(entry.value):
        return Gap("fault", f"'{column}' is not a number in a row behind it", (), ())
    objection = next(filter(FEW_SEEDS.fullmatch, entry.comparability.objections), None)
    return Gap("few_seeds", objection, (), ()) if objection else None


def _with_stand_in(as_stored: TableValues, marked: TableValues, flaw: Gap, stand_in: float) -> TableValues:
    """A table with a stand-in for each number that has this flaw, and NULL for any other such value."""
    rows = []
    for row, flawed in zip(as_stored.rows, marked.rows, strict=False):
        entries = dict(row.entries)
        for name, column in marked.table.columns.items():
            if _flaw(name, flawed.entries[name]) == flaw:
                value = int(stand_in) if NUMERIC.fullmatch(column.sql_type) else None
                entries[name] = replace(entries[name], value=value)
        rows.append(Row(row.key, entries))
    return TableValues(marked.table, rows)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-12) or (math.isnan(first) and math.isnan(second))
    return bool(first == second)


def _mark_what_moved(values: TableValues, before: TableValues, after: TableValues, gap: Gap) -> None:
    """`values` starts with the rows of `before`. Mark each value that is different in `after`."""
    others = {identity: rows[::-1] for identity, rows in before.identities(after.rows).items()}
    for row, marked in zip(before.rows, values.rows, strict=False):
        alike = others.get(before.identity_of(row))
        other = alike.pop().entries if alike else {}
        for name, entry in row.entries.items():
            moved = name not in other or not _same(entry.value, other[name].value)
            if moved and (values.table.columns[name].energy or not gap.of_energy):
                marked.entries[name] = _marked(marked.entries[name], gap)
    if gap.of_energy or gap.effect == "few_seeds":
        return
    # A row that only the stand-ins bring would otherwise vanish, and a claim be judged without it.
    added = {row.key for row in values.rows[len(before.rows) :]}
    for row in (row for rows in others.values() for row in rows):
        if row.key not in added and after.counts[row.key] > before.counts[row.key]:
            added.add(row.key)
            entries = {name: _marked(Entry(None, e.comparability), gap) for name, e in row.entries.items()}
            values.rows.append(Row(row.key, entries))


def _marked(entry: Entry, gap: Gap) -> Entry:
    if gap.effect in ("objection", "few_seeds"):
        return entry.objected_to(gap.reason, spoils=gap.of_energy)
    if gap.effect == "unknown":
        return replace(entry, value=None).objected_to(gap.reason, spoils=True)
    if gap.effect == "fault":
        shows_itself = entry.value is not None and undefined(entry.value)
        return entry if shows_itself else replace(entry, value=None, fault=entry.fault or gap.reason)
    stale = gap.reason if gap.effect == "stale" else None
    return Entry(None, Comparability(missing=gap.reason, stale=stale))
