"""A declared value in each cell: checking its expression, and computing it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from repro.errors import InputError
from repro.store.attempts import FINAL_METRICS
from repro.study.evaluations import FINAL
from repro.study.plan import Cell
from repro.tables.assessment import meterings
from repro.tables.database import SAMPLE, Database, is_numeric, no_rows, plain
from repro.tables.evidence import SHARED, Metering, Problem, Status
from repro.tables.measurements import Measurements
from repro.tables.names import COLUMNS, COSTS, OF_EVALUATION, SUMMED, VIEWS, Names, is_cost, names_a_cost
from repro.tables.schema import Expression
from repro.tables.statement import Statement
from repro.tables.values import undefined
from repro.tables.views import Blank, Views, blanked, includes_warmup

# A trained cell may also have these in each split, and `accuracy/CLASS` for each class.
OTHER_METRICS = ("accuracy", "balanced_accuracy", "majority_accuracy", "images")


@dataclass(frozen=True)
class CellValue:
    value: Any
    problems: Sequence[Problem]
    meterings: Collection[Metering] = ()


class Expressions:
    def __init__(self, database: Database, measurements: Measurements, names: Names) -> None:
        self.database, self.measurements, self.names = database, measurements, names
        self.views = Views(database, measurements, names)
        self._params = measurements.stored.plan.study.params
        self._columns = set(names.results)

    def parse(self, text: str, place: str, cells: Iterable[Cell], evaluated: bool = False) -> Expression:
        """`evaluated` says that it reads a named evaluation. Any name may be a metric of a command's cell."""
        statement = self.database.parse(f"SELECT ({text}\n) FROM cell, params", place, ["cell", *VIEWS])
        scripts = any(cell.command for cell in cells)
        known = dict.fromkeys(self.names.results, "")
        known |= OF_EVALUATION if evaluated else {}
        metrics = {*FINAL_METRICS, *OTHER_METRICS, *(f"validation_{name}" for name in OTHER_METRICS)}
        of_views = {name for view in statement.relations & COLUMNS.keys() for name in COLUMNS[view]}
        others = (
            statement.bare_names
            - of_views
            - statement.own_names
            - set(map(str.lower, [*known, *self._params]))
        )
        metrics = (metrics & statement.names) | {name for name in others if scripts or "/" in name}
        metrics -= self.names.of_commands
        types = {
            name: kind or self.names.type_of(name)
            for name, kind in known.items()
            if name.lower() in statement.names
        }
        if scripts:  # a script may report a number under the name of one that a training records
            types |= {
                name: "DOUBLE"
                for name, kind in types.items()
                if is_numeric(kind) and name not in self.names.of_commands
            }
        types |= dict.fromkeys(sorted(metrics), "DOUBLE")
        sql_type = self._tried(statement, text, types, known)
        typed = {word.lower(): word for word in re.findall(r"\w+", text)}
        costs = {*COSTS["results"], *(COSTS["evaluations"] if evaluated else ())}
        costs |= {name for name in metrics if is_cost(typed.get(name, name))}
        return Expression(statement, sql_type, types, frozenset(metrics), frozenset(costs & types.keys()))

    def _tried(self, statement: Statement, text: str, types: Mapping[str, str], known: Iterable[str]) -> str:
        """Its type. A WHERE clause takes all that a value may hold, and no aggregate or window."""
        sources = self.views.sources(statement, ()) | {"cell": no_rows({"cell_id": "VARCHAR", **types})}
        with suppress(InputError):
            filtered = self.database.parse(
                f"{statement.text} WHERE ({text}\n) IS NULL", statement.place, ["cell", *VIEWS]
            )
            return self.database.select(filtered, sources).types[0]
        # With every name as a column, DuckDB can suggest the one that was meant.
        others = {name: "DOUBLE" for name in known if name.lower() not in map(str.lower, types)}
        self.database.select(statement, sources | {"cell": no_rows(others | dict(types))})
        raise statement.error(
            "a value is one cell's, so it takes no aggregate or window outside a subquery. "
            "The mean over seeds is taken for you; see also `over_seeds`, `best_of` and `mean_over`."
        )

    def compute(
        self,
        expression: Expression,
        cells: Sequence[str],
        evaluation: str = FINAL,
        energy: bool | None = None,
    ) -> dict[str, CellValue]:
        """Its value in each of these finished cells. `energy` overrules what it is found to depend on."""
        statement, measurements = expression.statement, self.measurements
        if energy or not SUMMED.keys().isdisjoint(expression.names):
            measurements.read_energy(cells)
        problems, rows = self.views.problems(statement, cells), []
        for number, cell in enumerate(cells):
            if evaluation != FINAL and isinstance(
                lacking := measurements.evaluation(cell, evaluation), Problem
            ):
                problems[cell].append(lacking)
            found = {
                name: measurements.named(cell, name, evaluation, name in self._columns)
                for name in expression.names
            }
            problems[cell] += [problem for _, problem in found.values() if problem]
            rows.append(
                {name: value for name, (value, _) in found.items()} | {"cell_id": cell, SAMPLE: number}
            )
        stored = self.database.put("cell", expression.names | {"cell_id": "VARCHAR", SAMPLE: "BIGINT"}, rows)
        views = self.views.sources(statement, cells)

        def failed(number: int, error: InputError) -> None:
            problems[cells[number]].append(
                Problem(Status.NOT_COMPARABLE, str(error).removeprefix(f"{statement.place}: ").rstrip("."))
            )

        def values(blank: Blank | None = None) -> list[Any]:
            seen = self.views.blank(views, blank, cells) if blank else views
            whole = {name for name in expression.costs if includes_warmup(name) or name in expression.metrics}
            costs = whole if blank == "shared_warmup" else expression.costs if blank else ()
            sources = {
                view: f"FROM ({sql}) JOIN (SELECT cell_id, {SAMPLE} FROM {stored}) USING (cell_id)"
                for view, sql in seen.items()
            }
            answers = self.database.select_each(
                statement,
                sources | {"cell": blanked(f"FROM {stored}", blank or "costs", costs)},
                len(cells),
                on_error=None if blank else failed,
            )
            return [plain(answer[0][0]) if len(answer) == 1 else None for answer in answers]

        given = dict(zip(cells, values(), strict=True))
        for cell in (cell for cell in cells if undefined(given[cell]) and not problems[cell]):
            problems[cell].append(Problem(Status.MISSING, f"a cell gives {given[cell] or 'NULL'}"))
        if energy is None:
            energy = bool(expression.costs) or names_a_cost(statement)
            energy = energy or (bool(views) and values("costs") != list(given.values()))
        if not energy:
            return {cell: CellValue(given[cell], problems[cell]) for cell in cells}
        parts = {evaluation} if not expression.costs.isdisjoint(COSTS["evaluations"]) else set()
        if not parts or not expression.costs <= {"joules", "seconds"}:
            parts.add(FINAL)
        if FINAL in parts and (shared := self.views.with_shared_warmup(cells)):
            without = dict(zip(cells, values("shared_warmup"), strict=True))
            declared = values("costs") == list(given.values())  # so nothing shows which windows it uses
            for cell in (cell for cell in shared if declared or without[cell] != given[cell]):
                problems[cell].append(SHARED)
        every = "evaluations" in statement.relations
        metered = {
            cell: parts.union(measurements.stored.cells[cell].evaluations if every else ()) for cell in cells
        }
        return {c: CellValue(given[c], problems[c], meterings(measurements, c, metered[c])) for c in cells}
