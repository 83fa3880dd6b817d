"""A study's tables filled in with measured values."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from repro.store.cells import StoredCells
from repro.study.evaluations import FINAL
from repro.study.plan import Cell
from repro.tables.database import Database, plain
from repro.tables.declared import DeclaredTable, over_seeds
from repro.tables.expressions import Expressions
from repro.tables.lineage import Lineage
from repro.tables.measurements import Measurements
from repro.tables.queries import OverViews, derived, sql_table
from repro.tables.schema import TableSchema
from repro.tables.values import BLANK, Entry, Row, TableValues


class MeasuredTables:
    """Computes each table when it is first asked for, with the earlier ones that it reads.

    `stand_ins` names, for some metrics, an evaluation whose number replaces each cell's own.
    """

    def __init__(
        self, lineage: Lineage, stored: StoredCells, stand_ins: Mapping[str, str] | None = None
    ) -> None:
        self.lineage, self.database = lineage, Database(lineage.plan.study.params)
        self.measurements = Measurements(stored, self.database, stand_ins or {})
        self._expressions = Expressions(self.database, self.measurements, lineage.names)
        self.views = self._expressions.views
        self._tables: dict[tuple[str, tuple[str, ...]], TableValues] = {}
        self._declared = {
            name: DeclaredTable(table, self._expressions) for name, table in lineage.tables.items()
        }

    def get(self, name: str, columns: Collection[str] | None = None) -> TableValues:
        """A table with at least these columns, or with all."""
        table = self.lineage.tables[name]
        names = tuple(c for c in table.columns if columns is None or c in columns or table.statement)
        if (name, names) not in self._tables:
            self._tables[name, names] = self._filled(table, names)
        return self._tables[name, names]

    def _filled(self, table: TableSchema, names: Sequence[str]) -> TableValues:
        if table.kind == "derived":
            return sql_table(table, partial(derived, self.lineage.plan, self.database, table, self.get))
        if table.kind == "over_views":
            return sql_table(table, lambda own: OverViews(self._expressions, table, self.get, own).fill())
        if table.kind == "declared":
            return self._declared[table.name].values([table.columns[name] for name in names])
        return TableValues(table, [Row(key, dict.fromkeys(names, BLANK)) for key in table.rows])

    def means(
        self, value: str, configurations: Sequence[Sequence[Cell]], evaluation: str = FINAL
    ) -> list[Entry]:
        """A value for each configuration, as a declared column with this `value` and `evaluation` has it."""
        cells = [cell for group in configurations for cell in group]
        expression = self._expressions.parse(value, "value", cells, evaluation != FINAL)
        finished = list({cell.id: 0 for cell in cells if cell.id in self.measurements.stored.attempts})
        given = self._expressions.compute(expression, finished, evaluation) if finished else {}
        entries = []
        for group in configurations:
            seeds: dict[object, list[str]] = {}
            for cell in group:
                seeds.setdefault(plain(cell.settings.get("seed")), []).append(cell.id)
            entries.append(over_seeds(self._expressions, expression, seeds, given))
        return entries
