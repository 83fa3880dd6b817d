"""What a claim, or a table's SQL, is shown of earlier tables: their values, and draws of those values."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from repro.study.plan import Plan
from repro.study.tables import Where
from repro.study.values import matches, nearest, show
from repro.tables.database import ANY_CASE, MAX_ROWS, SAMPLE, Database, identifier, no_rows
from repro.tables.evidence import Evidence, Problem, Status, caveat
from repro.tables.names import CELL_VIEWS
from repro.tables.schema import Key, Selection, TableSchema
from repro.tables.seeds import noise_of_seeds
from repro.tables.statement import Statement
from repro.tables.values import Row, TableValues, undefined
from repro.tables.views import Blank

Lookup = Callable[[str, Collection[str]], TableValues]
"""Gives a table by its name, with at least the columns that are named."""

FEWEST_DRAWS = 40
CHOSEN = caveat("its SQL names a setting that `best_of` chose, which is never judged")
SOME_SEEDS = caveat("`where` keeps some of the seeds; name one, or none")


def empty_sources(statement: Statement, tables: Mapping[str, TableSchema]) -> dict[str, str]:
    """The tables that a statement names, with no rows."""
    return {
        name: no_rows(table.types) for name, table in tables.items() if name.lower() in statement.relations
    }


def select_rows(
    plan: Plan,
    statement: Statement,
    tables: Mapping[str, TableSchema],
    where: Where,
    cells: frozenset[str] | None = None,
) -> tuple[Selection, ...]:
    """The columns that a statement names, in the rows that `where` keeps, and from `cells` alone if given."""
    read = [table for name, table in tables.items() if name.lower() in statement.relations]
    for key, wanted in where.items():
        if key not in (keys := {key for table in read for key in table.keys}):
            raise statement.error(
                f"'{key}' in `where` is no key of the tables it reads. {nearest(key, keys)}"
            )
        known = {row[table.keys.index(key)] for table in read if key in table.keys for row in table.rows}
        for typed in () if plan.overrides or plan.smoke else wanted:
            if not any(matches(value, typed) for value in known):
                raise statement.error(f"no row has {key}={show(typed)}. {nearest(typed, map(show, known))}")
    derived = statement.relations.isdisjoint(CELL_VIEWS)
    selections = []
    for table in read:
        if not table.columns:
            raise statement.error(
                f"it reads the table '{table.name}', which has only keys. Give that table a value."
            )
        named = statement.columns_read(table.name, table.types)
        columns = [column for name, column in table.columns.items() if name in named] or list(
            table.columns.values()
        )
        seen = {}
        for row in table.rows_where(where):
            own = [
                c for c in columns if cells is None or (c.cells(row) <= cells and (derived or c.cells(row)))
            ]
            if own:  # beside the views it sees only what the same cells gave, and otherwise whole rows
                seen[row] = columns if derived else own
        selections.append(Selection(table, seen))
    return tuple(selections)


class Inputs:
    """The values of some selections, and SQL that gives them to a statement."""

    def __init__(self, database: Database, selections: Sequence[Selection], tables: Lookup) -> None:
        self._database = database
        self._rows: dict[TableSchema, list[Row]] = {}
        self.energy: dict[str, frozenset[str]] = {}
        """For each table, the columns that follow the rules for energy."""
        problems = []
        for selection in selections:
            table, names = selection.table, {column.name for column, _ in selection.needed}
            values = tables(table.name, names)
            self._rows[table] = [
                Row(row.key, {column.name: row.entries[column.name] for column in selection.columns[row.key]})
                for row in values.rows
                if row.key in selection.columns
            ]
            self.energy[table.name] = values.energy & names
            problems += [CHOSEN for name in names if table.columns[name].chosen]
            blank = [row.key for row in self._rows[table] if any(e.blank for e in row.entries.values())]
            if blank and table.cells:
                where = f"the row {table.describe(blank[0])} of '{table.name}'"
                problems.append(Problem(Status.NOT_RUN, f"{where} has no cell. Leave it out with `where`"))
            if "seed" in table.keys:
                problems += _treat_seeds_together(table, self._rows[table])
        self.problems: list[Problem] = problems
        self.entries = [
            entry for rows in self._rows.values() for row in rows for entry in row.entries.values()
        ]

    @property
    def evidence(self) -> Evidence:
        return Evidence.combined(
            [Evidence(own_problems=tuple(self.problems)), *(e.evidence for e in self.entries)]
        )

    @property
    def seeds(self) -> int | None:
        """The fewest behind any of the values."""
        return min((entry.seeds for entry in self.entries if entry.seeds), default=None)

    @property
    def identical_seeds(self) -> bool:
        """Whether several seeds give one of the values to the last digit."""
        return any(entry.identical_seeds for entry in self.entries)

    def evidence_without_energy(self) -> Evidence:
        """For a value that no energy changes. It still needs every value to be there."""
        parts = [
            Evidence(entry.evidence.cells)
            if name in self.energy[table.name] and not undefined(entry.value)
            else entry.evidence
            for table, rows in self._rows.items()
            for row in rows
            for name, entry in row.entries.items()
        ]
        return Evidence.combined(parts).with_problems(*self.problems)

    def sources(self, blank: Blank | None = None) -> dict[str, str]:
        sources = {}
        for table, rows in self._rows.items():
            energy = self.energy[table.name] if blank else ()
            records = [
                _keys(table, row.key)
                | {n: _blanked(e.value, blank) if n in energy else e.value for n, e in row.entries.items()}
                for row in rows
            ]
            sources[table.name] = f"FROM {self._database.put(f'rows of {table.name}', table.types, records)}"
        return sources

    def sources_by_seed(self, seeds: Sequence[Any]) -> dict[str, str]:
        """A sample for each seed alone. A value that is no mean over seeds is NULL in all of them."""
        sources = {}
        for table, rows in self._rows.items():
            records = [
                keys
                | {SAMPLE: number}
                | {n: e.by_seed.get(seed, e.by_seed.get(None)) for n, e in row.entries.items()}
                for row in rows
                for number, seed in enumerate(seeds)
                if (keys := _keys(table, row.key)).get("seed", seed) == seed
            ]
            stored = self._database.put(f"rows of {table.name}", table.types | {SAMPLE: "BIGINT"}, records)
            sources[table.name] = f"FROM {stored}"
        return sources

    def redraw(self, statement: Statement, only: str = "*") -> list[list[tuple[Any, ...]]]:
        """The statement's rows on each draw of the values. Empty if they have no noise.

        A draw in which a value is missing has no rows. SQL on very many rows gets fewer draws.
        """
        draws = {id(entry): entry.noise.draws() for entry in self.entries if entry.noise}
        if not draws:
            return []
        fitting = max(MAX_ROWS // sum(map(len, self._rows.values())), FEWEST_DRAWS)
        count = min(fitting, *map(len, draws.values()))
        whole = np.ones(count, dtype=bool)
        for drawn in draws.values():
            whole &= (
                [draw is not None for draw in drawn[:count]]
                if drawn.dtype == object
                else np.isfinite(drawn[:count])
            )
        sources = {table.name: self._drawn(table, rows, draws, count) for table, rows in self._rows.items()}
        answers = self._database.select_each(statement, sources, count, only)
        return [rows if kept else [] for rows, kept in zip(answers, whole, strict=True)]

    def _drawn(self, table: TableSchema, rows: Sequence[Row], draws: Mapping[int, Any], count: int) -> str:
        """SQL for a table's rows in each draw. Numbers are passed as arrays, and other values as lists."""
        types, replaced = table.types | {"_row": "BIGINT"}, []
        records = [_keys(table, row.key) | {"_row": number} for number, row in enumerate(rows)]
        arrays = {
            "_row": np.repeat(np.arange(len(rows)), count),
            SAMPLE: np.tile(np.arange(count), len(rows)),
        }
        for name in dict.fromkeys(name for row in rows for name in row.entries):
            entries, quoted = [row.entries.get(name) for row in rows], identifier(name)
            values: list[Any] = [entry.value if entry else None for entry in entries]
            if any(id(entry) in draws for entry in entries):
                values = [
                    draws[id(e)][:count] if id(e) in draws else [v] * count
                    for e, v in zip(entries, values, strict=True)
                ]
                if table.columns[name].numeric:
                    arrays[name], values = np.array(values, dtype=float).ravel(), [None] * len(rows)
                    replaced.append(f"nullif(d.{quoted}, 'NaN')::{types[name]} AS {quoted}")
                else:
                    types[name], values = types[name].removesuffix(ANY_CASE) + "[]", list(map(list, values))
                    replaced.append(f"t.{quoted}[{SAMPLE} + 1] AS {quoted}")
            for record, value in zip(records, values, strict=True):
                record[name] = value
        stored, drawn = (
            self._database.put(f"rows of {table.name}", types, records),
            f"stored.{identifier(f'draws of {table.name}')}",
        )
        self._database.run_on(_arrow(arrays), f"CREATE OR REPLACE TABLE {drawn} AS FROM incoming")
        clause = f"REPLACE ({', '.join(replaced)})" if replaced else ""
        return f"FROM {stored} t JOIN {drawn} d USING (_row) SELECT t.* EXCLUDE (_row) {clause}, {SAMPLE}"


def _blanked(value: Any, blank: Blank | None) -> float | None:
    return blank / value if isinstance(blank, float) and isinstance(value, int | float) and value else None


def _keys(table: TableSchema, key: Key) -> dict[str, Any]:
    return dict(zip(table.keys, key, strict=True))


def _arrow(arrays: Mapping[str, Any]) -> pa.Table:
    """Made from buffers, since pyarrow would import pandas to convert an array."""
    columns = [
        pa.Array.from_buffers(pa.from_numpy_dtype(a.dtype), len(a), [None, pa.py_buffer(a)])
        for a in arrays.values()
    ]
    return pa.Table.from_arrays(columns, list(arrays))


def _treat_seeds_together(table: TableSchema, rows: list[Row]) -> Iterator[Problem]:
    """Give rows that are each one seed the noise of their configuration, unless only one seed is read."""
    position = table.keys.index("seed")
    measured = any(entry.seeds for row in rows for entry in row.entries.values())
    if not measured or len({row.key[position] for row in rows}) < 2:
        return

    def others(key: Key) -> Key:
        return key[:position] + key[position + 1 :]

    groups: dict[tuple[Key, str], list[Row]] = {}
    for row in rows:
        for name in row.entries:
            groups.setdefault((others(row.key), name), []).append(row)
    kept, configurations = {row.key for row in rows}, {key for key, _ in groups}
    if any(others(key) in configurations and key not in kept for key in table.rows):
        yield SOME_SEEDS
    for (_, name), group in groups.items():
        entries = [row.entries[name] for row in group]
        if table.columns[name].numeric and not any(e.noise or undefined(e.value) for e in entries):
            cells = frozenset().union(*(entry.cells for entry in entries))
            for row, entry, noise in zip(
                group, entries, noise_of_seeds([e.value for e in entries], cells), strict=True
            ):
                row.entries[name] = replace(entry, noise=noise, seeds=len(group) if noise else 1)
