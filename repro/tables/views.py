"""The views that SQL reads, such as `results`, `metrics` and `energy`. Files are read when SQL needs them."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from repro.store.parquet import SCHEMAS
from repro.tables.database import ROWS_IN_A_BATCH, Database, identifier
from repro.tables.energy import METERED, STEADY_TOTALS, WITH_IN_TOTAL, batches
from repro.tables.evidence import UNKNOWN_ENERGY, Problem, Status
from repro.tables.measurements import Measurements, reported_name
from repro.tables.names import (
    CELL_VIEWS,
    COLUMNS,
    COSTS,
    DATES,
    OF_EVALUATION,
    SUMMED,
    WITH_TRAINING,
    Names,
    is_cost,
)
from repro.tables.statement import Statement

Blank = Literal["costs", "shared_warmup"] | float
"""What to take away, to see whether a value depends on it: every energy and time, or those that include a
warm-up during which the machine was shared. The latter become 0, since a mean would skip a NULL. A number
is divided by every energy and time instead."""

_SHARED_WARMUP = f"FROM stored.energy WHERE shared AND warmup AND {METERED}"


def _among(column: str, texts: Iterable[str]) -> str:
    quoted = json.dumps(sorted(texts)).replace("'", "''")
    return f"{column} IN (SELECT unnest('{quoted}'::JSON::VARCHAR[]))"


def blanked(source: str, what: Blank, columns: Iterable[str], rows: str = "true") -> str:
    """SQL for a source with these columns blank, in the rows that meet a condition."""
    blank = {"costs": "NULL", "shared_warmup": "'0'"}.get(str(what))
    names = [identifier(name) for name in columns if blank or name not in DATES]
    replaced = [f"if({rows}, {blank or f'{what} / {name}'}, {name}) AS {name}" for name in names]
    return f"SELECT * REPLACE ({', '.join(replaced)}) FROM ({source})" if replaced else source


class Views:
    """A study's finished cells as sources for SQL."""

    def __init__(self, database: Database, measurements: Measurements, names: Names) -> None:
        self._database, self._measurements, self._names = database, measurements, names
        self._stored = measurements.stored
        self._loaded: dict[str, set[str]] = {}
        self._costly_metrics: set[str] = set()

    def sources(self, statement: Statement, cells: Collection[str]) -> dict[str, str]:
        """For each view that a statement names, its rows of those of these cells that have finished."""
        cells = [cell for cell in cells if cell in self._stored.attempts]
        sources = {}
        for view in statement.relations.intersection(CELL_VIEWS):
            if view == "results":
                sources[view] = self._results(statement, cells)
            else:
                self._load(view, cells)
                sources[view] = f"FROM stored.{view} WHERE {_among('cell_id', cells)}"
        return sources

    def with_shared_warmup(self, cells: Collection[str]) -> list[str]:
        self._measurements.read_energy(cells)
        return [cell for cell in cells if self._measurements.energy(cell)["shared_warmup"]]

    def blank(self, sources: Mapping[str, str], what: Blank, cells: Collection[str]) -> dict[str, str]:
        """The sources, without some of their energies and times."""
        result = dict(sources)
        for view in sources.keys() & {*COSTS, "metrics"}:
            columns, rows = COSTS.get(view, ("value",)), "true"
            if what == "shared_warmup" and view in ("energy", "epochs"):
                self._load("energy", cells)
                rows = f"(cell_id, epoch) IN (SELECT (cell_id, epoch) {_SHARED_WARMUP})"
            elif what == "shared_warmup":
                columns = tuple(filter(includes_warmup, columns))
                rows = _among("cell_id", self.with_shared_warmup(cells))
            if view == "metrics":
                rows += f" AND {_among('metric', self._costly_metrics)}"
            result[view] = blanked(sources[view], what, columns, rows)
        return result

    def problems(self, statement: Statement, cells: Collection[str]) -> dict[str, list[Problem]]:
        """For each cell, what it lacks of the evaluations and measurements that a statement names.

        SQL hides such a gap: `sum` skips a NULL, `min` a NaN, and a join a row that is not there.
        """
        found: dict[str, list[Problem]] = {cell: [] for cell in cells}
        for cell, problem in (
            *self._of_results(statement, cells),
            *self._of_evaluations(statement, cells),
            *self._of_metrics(statement, cells),
            *self._of_rows(statement, cells),
        ):
            found[cell].append(problem)
        return found

    def _of_results(self, statement: Statement, cells: Collection[str]) -> Iterator[tuple[str, Problem]]:
        for name in statement.columns_read("results", self._names.results):
            found = {cell: self._measurements.of_results(cell, name) for cell in cells}
            # A name that no cell has may be an alias, or one of the many that `*` reaches.
            if any(value is not None or problem == UNKNOWN_ENERGY for value, problem in found.values()):
                yield from ((cell, problem) for cell, (_, problem) in found.items() if problem)

    def _of_evaluations(self, statement: Statement, cells: Collection[str]) -> Iterator[tuple[str, Problem]]:
        names = ["evaluation", *statement.columns_read("evaluations", COSTS["evaluations"])]
        for cell in cells if statement.relations & {"metrics", "evaluations"} else ():
            for evaluation in self._stored.cells[cell].evaluations:
                problems = (self._measurements.of_evaluation(cell, evaluation, name)[1] for name in names)
                yield from ((cell, problem) for problem in problems if problem)

    def _of_metrics(self, statement: Statement, cells: Collection[str]) -> Iterator[tuple[str, Problem]]:
        """A statement names a metric by a text. If it names none, it may read any."""
        if "metrics" not in statement.relations:
            return
        rows = [row for cell in cells for row in self._measurements.metric_rows(cell)]
        withheld = {name for cell in cells for name in self._measurements.numbers(cell).withheld}
        named = statement.literals & {*withheld, *(row["metric"] for row in rows)}
        owed = {
            (row["evaluation"], reported_name(row)) for row in rows if not named or row["metric"] in named
        }
        for evaluation, name in sorted(
            owed.union(("final", name) for name in withheld if not named or name in named)
        ):
            for cell in cells:
                planned = evaluation == "final" or evaluation in self._stored.cells[cell].evaluations
                if planned and (problem := self._measurements.metric(cell, name, evaluation)[1]):
                    yield cell, problem

    def _of_rows(self, statement: Statement, cells: Collection[str]) -> Iterator[tuple[str, Problem]]:
        """In `epochs`, NULL only means that an epoch was not scored."""
        gaps = {}
        if statement.columns_read("energy", ["joules"]):
            gaps["energy", "joules IS NULL"] = UNKNOWN_ENERGY
        for name in statement.columns_read("epochs", ("loss", "accuracy", "validation_accuracy")):
            gaps["epochs", f"NOT isfinite({name})"] = Problem(
                Status.MISSING, f"an epoch's '{name}' is not a number"
            )
        for (view, gap), problem in gaps.items():
            self._load(view, cells)
            sql = f"SELECT DISTINCT cell_id FROM stored.{view} WHERE {gap} AND {_among('cell_id', cells)}"
            yield from ((cell, problem) for (cell,) in self._database.run(sql))

    def progress(self) -> str:
        """The epochs so far of the cells that have not finished. No table may read them."""
        settings = {name: self._names.type_of(name) for name in self._names.settings}
        rows = [
            self._stored.cells[cell].settings | epoch | {"status": attempt.status}
            for cell, attempt in self._stored.unfinished.items()
            for epoch in attempt.epochs_so_far().to_pylist()
        ]
        types = COLUMNS["epochs"] | settings | COLUMNS["epochs"] | {"status": "VARCHAR"}
        return f"FROM {self._database.put('progress', types, rows)}"

    def _results(self, statement: Statement, cells: Sequence[str]) -> str:
        """Only the columns that the statement can read are filled in."""
        read = dict.fromkeys(["cell_id", *statement.columns_read("results", self._names.results)])
        if not SUMMED.keys().isdisjoint(read):
            self._measurements.read_energy(cells)
        rows = [{name: self._measurements.of_results(cell, name)[0] for name in read} for cell in cells]
        types = {
            name: self._names.type_of(name) if name in read else "DOUBLE" for name in self._names.results
        }
        return f"FROM {self._database.put('results', types, rows)}"

    def _load(self, view: str, cells: Iterable[str]) -> None:
        if view not in self._loaded:
            self._database.put(view, COLUMNS[view], [])
            self._loaded[view] = set()
        wanted = [cell for cell in cells if cell not in self._loaded[view]]
        if view in SCHEMAS:
            for _, table in batches([self._stored.attempts[cell] for cell in wanted], view):
                rows = WITH_IN_TOTAL if view == "energy" else "FROM incoming"
                self._database.run_on(table, f"INSERT INTO stored.{view} BY NAME {rows}")
                if len(table) >= ROWS_IN_A_BATCH:
                    self._database.run("CHECKPOINT")  # which compresses them
        else:
            self._database.append(view, COLUMNS[view], list(self._rows(view, wanted)))
        self._loaded[view].update(wanted)

    def _rows(self, view: str, cells: Sequence[str]) -> Iterator[dict[str, Any]]:
        if view == "metrics":
            rows = [row for cell in cells for row in self._measurements.metric_rows(cell)]
            self._costly_metrics.update(filter(is_cost, {row["metric"] for row in rows}))
            yield from rows
            return
        self._measurements.read_energy([cell for cell in cells if self._stored.cells[cell].evaluations])
        for cell in cells:
            for name in self._measurements.stored_evaluations(cell):
                row = {
                    column: self._measurements.of_evaluation(cell, name, column)[0]
                    for column in OF_EVALUATION
                }
                yield row | {"cell_id": cell}


def includes_warmup(cost: str) -> bool:
    """Of a total, an evaluation's cost or a script's own."""
    return cost not in STEADY_TOTALS and (cost in WITH_TRAINING or cost not in COSTS["evaluations"])
