"""The views `results`, `epochs`, `energy`, `embeddings` and `params`. Files are read when SQL needs them."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from repro.analysis.sql.database import Database
from repro.analysis.sql.statement import Statement
from repro.store.attempts import ATTEMPT, Attempt
from repro.store.parquet import SCHEMAS, DamagedError
from repro.study.methods import METHODS
from repro.study.plan import Cell, Plan

MEASUREMENTS = ("results", *SCHEMAS)
VIEWS = (*MEASUREMENTS, "params")
CELLS_IN_A_BATCH = 200

UNKNOWN_JOULES = "joules IS NULL"  # which SQL's sum() would skip
SHARED_WARMUP = "shared AND warmup AND phase IN ('train', 'eval')"
DISTURBANCES = {
    UNKNOWN_JOULES: [f"UPDATE stored.energy SET joules = 1e6 WHERE {UNKNOWN_JOULES}"],
    SHARED_WARMUP: [
        f"UPDATE stored.energy SET joules = joules + 1e6, seconds = seconds + 1e6 WHERE {SHARED_WARMUP}",
        # An epoch's seconds are those of its training phase.
        "UPDATE stored.epochs SET seconds = seconds + 1e6 WHERE (cell_id, epoch) IN "
        f"(SELECT cell_id, epoch FROM stored.energy WHERE {SHARED_WARMUP} AND phase = 'train')",
    ],
}

METRICS = (
    "accuracy",
    "best_accuracy",
    "alignment",
    "uniformity",
    "vci",
    "divergence_mean",
    "divergence_max",
    "intra_class_distance",
)
_SQL_TYPES = {"int64": "BIGINT", "double": "DOUBLE", "bool": "BOOLEAN", "string": "VARCHAR"}
RECORDED = {f.name: _SQL_TYPES.get(str(f.type), "VARCHAR[]") for f in ATTEMPT if f.name != "settings"}


def _joules(condition: str) -> str:
    """NULL if a part is unknown, or if the cell was resumed on other hardware."""
    known = f"bool_and(joules IS NOT NULL) FILTER ({condition})"
    one_machine = "min(hardware) IS NOT DISTINCT FROM max(hardware)"
    return f"CASE WHEN {known} AND {one_machine} THEN sum(joules) FILTER ({condition}) END"


_STEADY = "in_total AND phase = 'train' AND NOT warmup"
TOTALS = {
    "total_joules": _joules("in_total"),
    "train_joules": _joules("in_total AND phase = 'train'"),
    "eval_joules": _joules("in_total AND phase = 'eval'"),
    "gpu_joules": _joules("component = 'gpu'"),
    "epoch_joules": f"{_joules(_STEADY)} / count(DISTINCT epoch) FILTER ({_STEADY})",
    "total_seconds": "sum(seconds) FILTER (component = 'cpu')",
    "co2e_grams": f"{_joules('in_total')} / 3.6e6 * (SELECT grams_per_kwh FROM stored.carbon)",
    "energy_measured": "bool_and(measured) FILTER (in_total)",
    "energy_shared": "bool_or(shared)",
}
_TOTALS_SQL = "SELECT cell_id, {} FROM stored.energy GROUP BY cell_id".format(
    ", ".join(f"{sql} AS {name}" for name, sql in TOTALS.items())
)


def _sql_type(values: Iterable[Any]) -> str:
    values = [value for value in values if value is not None]
    kinds = {list if isinstance(value, tuple) else type(value) for value in values}
    if kinds == {list}:
        return _sql_type(item for value in values for item in value) + "[]"
    if kinds in ({bool}, {int}):
        return "BOOLEAN" if kinds == {bool} else "BIGINT"
    return "DOUBLE" if kinds <= {int, float} else "VARCHAR"


def _setting_types(cells: Iterable[Cell]) -> dict[str, str]:
    """Every built-in method's settings are columns, so that SQL still binds under `--set method=...`."""
    samples: dict[str, list[Any]] = {}
    for model in METHODS.values():
        for name, info in model.model_fields.items():
            samples.setdefault(name, []).append(info.default)
    for cell in cells:
        for name, value in cell.settings.items():
            samples.setdefault(name, []).append(value)
    return {name: _sql_type(values) for name, values in samples.items()}


def _result(cell: Cell, attempt: Attempt) -> dict[str, Any]:
    recorded = {name: getattr(attempt, name) for name in RECORDED}
    # avg() would skip a NULL, and show the mean of the seeds that did not diverge as that of all.
    undefined = {name: math.nan for name in METRICS if recorded[name] is None}
    return cell.settings | {"experiments": cell.experiments} | recorded | undefined


def put_params(database: Database, plan: Plan) -> None:
    params: Mapping[str, float | None] = plan.study.params or {"none": None}  # a table needs a column
    database.put("params", dict.fromkeys(params, "DOUBLE"), [params])


class Views:
    def __init__(self, database: Database, plan: Plan, attempts: Mapping[str, Attempt]) -> None:
        self._database, self._attempts = database, attempts
        self._loaded: dict[str, set[str]] = {name: set() for name in SCHEMAS}
        first = {"cell_id": "VARCHAR", "experiments": "VARCHAR[]"}
        types = first | _setting_types(plan.cells) | RECORDED
        rows = [_result(cell, attempts[cell.id]) for cell in plan.cells if cell.id in attempts]
        database.put("stored.results", types, rows)
        database.put("stored.scope", {"cell_id": "VARCHAR"}, [])
        carbon = {"grams_per_kwh": plan.study.grams_co2e_per_kwh}
        database.put("stored.carbon", {"grams_per_kwh": "DOUBLE"}, [carbon])
        put_params(database, plan)
        in_scope = "WHERE cell_id IN (FROM stored.scope)"
        for name, schema in SCHEMAS.items():
            extra = ", true AS in_total" if name == "energy" else ""
            empty = pa.Table.from_batches([], schema)
            database.run_on(empty, f"CREATE TABLE stored.{name} AS SELECT *{extra} FROM incoming")
            database.run(f"CREATE VIEW {name} AS FROM stored.{name} {in_scope}")
        database.run(f"CREATE TABLE stored.totals AS {_TOTALS_SQL}")
        database.run(
            f"CREATE VIEW results AS FROM stored.results LEFT JOIN stored.totals USING (cell_id) {in_scope}"
        )

    def open_to(self, statement: Statement, cells: Collection[str]) -> None:
        """Make the views hold these cells, with all that the statement can read of them."""
        if not statement.relations.isdisjoint(MEASUREMENTS):
            self._database.put("stored.scope", {"cell_id": "VARCHAR"}, [{"cell_id": cell} for cell in cells])
        for name in statement.relations & SCHEMAS.keys():
            self.load(name, cells)
        if statement.columns_read("results", TOTALS) and not self._attempts.keys().isdisjoint(cells):
            self.load("energy", cells)
            self._database.run(f"CREATE OR REPLACE TABLE stored.totals AS {_TOTALS_SQL}")

    def load(self, name: str, cells: Iterable[str]) -> None:
        wanted = sorted({cell for cell in cells if cell in self._attempts} - self._loaded[name])
        for start in range(0, len(wanted), CELLS_IN_A_BATCH):
            tables = [self._read(cell, name) for cell in wanted[start : start + CELLS_IN_A_BATCH]]
            self._database.run_on(
                pa.concat_tables(tables), f"INSERT INTO stored.{name} BY NAME FROM incoming"
            )
        if wanted and name == "energy":
            self._database.run(
                "UPDATE stored.energy SET in_total = component = 'board' "
                "OR cell_id NOT IN (SELECT cell_id FROM stored.energy WHERE component = 'board') "
                "WHERE in_total IS NULL"
            )
        self._loaded[name].update(wanted)

    def _read(self, cell: str, name: str) -> pa.Table:
        table = self._attempts[cell].table(name)
        if not table.schema.equals(SCHEMAS[name]):
            raise DamagedError(self._attempts[cell].folder / f"{name}.parquet", "it has other columns")
        return table

    def has_energy(self, condition: str) -> bool:
        return bool(self._database.run(f"FROM stored.energy WHERE {condition} LIMIT 1"))

    @contextmanager
    def energy_disturbed(self, condition: str) -> Iterator[None]:
        """For a while, these rows hold other figures. A value that moves then depends on them."""
        self._database.run("BEGIN")
        for update in DISTURBANCES[condition]:
            self._database.run(update)
        try:
            yield
        finally:
            self._database.run("ROLLBACK")
