"""The views that SQL reads, such as `results`, `metrics` and `energy`. Files are read when SQL needs them."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from repro.store.attempts import ATTEMPT, FINAL_METRICS
from repro.store.cells import StoredCells
from repro.store.evaluations import StoredEvaluation
from repro.store.parquet import SCHEMAS, DamagedError
from repro.study.evaluations import FINAL
from repro.study.methods import METHODS
from repro.study.plan import Cell, Plan
from repro.tables.database import ROWS_IN_A_BATCH, Database, plain
from repro.tables.statement import Statement

MEASUREMENTS = ("results", "metrics", "evaluations", *SCHEMAS)
VIEWS = (*MEASUREMENTS, "params")

# Every trained cell should have these. Only some have a validation split.
METRICS = tuple(name for name in FINAL_METRICS if name != "validation_accuracy")
_SQL_TYPES = {"int64": "BIGINT", "double": "DOUBLE", "bool": "BOOLEAN", "string": "VARCHAR"}
_SQL_TYPES["list<item: double>"] = "DOUBLE[]"
RECORDED = {f.name: _SQL_TYPES.get(str(f.type), "VARCHAR[]") for f in ATTEMPT if f.name != "settings"}
METRIC_COLUMNS = dict.fromkeys(("cell_id", "evaluation", "split", "metric"), "VARCHAR") | {"value": "DOUBLE"}
EVALUATION_COLUMNS = {
    "cell_id": "VARCHAR",
    "evaluation": "VARCHAR",
    "kind": "VARCHAR",
    "labels": "BIGINT",
    "total_labels": "BIGINT",
    "joules": "DOUBLE",
    "seconds": "DOUBLE",
    "peak_training_bytes": "BIGINT",
    "hardware": "VARCHAR",
}
WITH_TRAINING = ("joules_with_training", "seconds_with_training")
_METERED = re.compile(r"(^|_)(joules|seconds|watts|time)(_|$)")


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
_EVALUATIONS_SQL = """
    SELECT e.*,
        if(e.hardware IS NOT DISTINCT FROM r.hardware, joules + total_joules, NULL) AS joules_with_training,
        if(e.hardware IS NOT DISTINCT FROM r.hardware, seconds + total_seconds, NULL) AS seconds_with_training
    FROM stored.evaluations e
    JOIN (SELECT cell_id, hardware FROM stored.results) r USING (cell_id)
    LEFT JOIN stored.totals USING (cell_id)
"""


def is_metered(view: str, column: str) -> bool:
    """Whether a view's column is an energy or a time, and so depends on the machine."""
    if view == "results":
        return column in (*TOTALS, "joules_to_target", "started_at", "updated_at")
    return view in MEASUREMENTS and names_a_cost(column)


def names_a_cost(name: str) -> bool:
    """Whether a column or a script's metric is named as an energy, a power or a time."""
    return bool(_METERED.search(name.lower()))


def _sql_type(values: Iterable[Any]) -> str:
    values = [value for value in values if value is not None]
    kinds = {list if isinstance(value, tuple) else type(value) for value in values}
    if kinds == {list}:
        return _sql_type(item for value in values for item in value) + "[]"
    if kinds in ({bool}, {int}):
        return "BOOLEAN" if kinds == {bool} else "BIGINT"
    return "DOUBLE" if kinds <= {int, float} else "VARCHAR"


def _setting_types(cells: Collection[Cell]) -> dict[str, str]:
    """Every built-in method's settings are columns, so that SQL still binds under `--set method=...`."""
    defaults: dict[str, list[Any]] = {}
    for model in METHODS.values():
        for name, info in model.model_fields.items():
            defaults.setdefault(name, []).append(info.default)
    given: dict[str, list[Any]] = {}
    for cell in cells:
        for name, value in cell.settings.items():
            given.setdefault(name, []).append(value)
    # A command's key may be named like a setting, and yet be of another type.
    free = {name for cell in cells if cell.command for name in cell.settings}
    return {
        name: _sql_type(given[name] if name in free else [*defaults.get(name, ()), *given.get(name, ())])
        for name in defaults | given
    }


def put_params(database: Database, plan: Plan) -> None:
    params: Mapping[str, float | None] = plan.study.params or {"none": None}  # a table needs a column
    database.put("params", dict.fromkeys(params, "DOUBLE"), [params])


def put_progress(database: Database, stored: StoredCells) -> None:
    """The epochs so far of the cells that have not finished. No table may read them."""
    settings = _setting_types(stored.plan.cells)
    epochs = {field.name: _SQL_TYPES.get(str(field.type), "BIGINT") for field in SCHEMAS["epochs"]}
    rows = [
        stored.cells[cell].settings | epoch | {"status": attempt.status}
        for cell, attempt in stored.unfinished.items()
        for epoch in attempt.epochs_so_far().to_pylist()
    ]
    others = {name: kind for name, kind in settings.items() if name not in epochs}
    database.put("progress", epochs | others | {"status": "VARCHAR"}, rows)


class Views:
    """A study's stored cells as SQL views. Each statement is shown only the cells that it is opened to."""

    def __init__(self, database: Database, stored: StoredCells) -> None:
        self._database, self._stored = database, stored
        self._loaded: dict[str, set[str]] = {name: set() for name in MEASUREMENTS}
        self._scope: set[str] = set()
        plan, settings = stored.plan, _setting_types(stored.plan.cells)
        free = {name: settings[name] for cell in plan.cells if cell.command for name in cell.settings}
        types = {"cell_id": "VARCHAR", "experiments": "VARCHAR[]"} | settings | RECORDED | free
        database.put(
            "stored.results", types | {"stale_metrics": "VARCHAR[]"}, [*map(self._result, stored.attempts)]
        )
        database.put("stored.metrics", METRIC_COLUMNS, [])
        database.put("stored.evaluations", EVALUATION_COLUMNS, [])
        database.put("stored.scope", {"cell_id": "VARCHAR"}, [])
        carbon = {"grams_per_kwh": plan.study.grams_co2e_per_kwh}
        database.put("stored.carbon", {"grams_per_kwh": "DOUBLE"}, [carbon])
        put_params(database, plan)
        for name, schema in SCHEMAS.items():
            extra = ", true AS in_total" if name == "energy" else ""
            empty = pa.Table.from_batches([], schema)
            database.run_on(empty, f"CREATE TABLE stored.{name} AS SELECT *{extra} FROM incoming")
        self.add_up_energy()
        sources = {name: f"stored.{name}" for name in MEASUREMENTS}
        sources["results"] += " LEFT JOIN stored.totals USING (cell_id)"
        sources["evaluations"] = f"({_EVALUATIONS_SQL})"
        for name, source in sources.items():
            database.run(f"CREATE VIEW {name} AS FROM {source} WHERE cell_id IN (FROM stored.scope)")
        self.columns: dict[str, list[str]] = {
            "results": [*types, "stale_metrics", *TOTALS],
            "metrics": [*METRIC_COLUMNS],
            "evaluations": [*EVALUATION_COLUMNS, *WITH_TRAINING],
            **{name: [*schema.names] for name, schema in SCHEMAS.items()},
        }
        self.columns["energy"].append("in_total")

    def _result(self, cell_id: str) -> dict[str, Any]:
        cell, attempt = self._stored.cells[cell_id], self._stored.attempts[cell_id]
        stale = self._stored.stale_metrics(cell_id)
        row = {name: value for name in RECORDED if (value := getattr(attempt, name)) is not None}
        # avg() would skip a NULL, and show the mean of the seeds that did not diverge as that of all.
        row = dict.fromkeys(METRICS, math.nan) | row
        row |= {"experiments": cell.experiments, "stale_metrics": sorted(stale)}
        settings = {name: plain(v) if isinstance(v, dict) else v for name, v in cell.settings.items()}
        return row | settings if cell.command else settings | row

    def reads_totals(self, statement: Statement) -> bool:
        return bool(
            statement.columns_read("results", TOTALS) or statement.columns_read("evaluations", WITH_TRAINING)
        )

    def add_up_energy(self) -> None:
        """Compute the totals again, from what `stored.energy` holds now."""
        self._database.run(f"CREATE OR REPLACE TABLE stored.totals AS {_TOTALS_SQL}")

    def open_to(self, statement: Statement, cells: Collection[str]) -> None:
        """Make the views hold these cells, with all that the statement can read of them."""
        scope = self._stored.attempts.keys() & cells
        if scope != self._scope and not statement.relations.isdisjoint(MEASUREMENTS):
            self._database.put("stored.scope", {"cell_id": "VARCHAR"}, [{"cell_id": cell} for cell in scope])
            self._scope = scope
        for name in statement.relations.intersection(MEASUREMENTS) - {"results"}:
            self.load(name, scope)
        if self.reads_totals(statement) and not scope <= self._loaded["results"]:
            self.load("energy", scope)
            self.add_up_energy()
            self._loaded["results"] = set(self._loaded["energy"])

    def load(self, name: str, cells: Iterable[str]) -> None:
        """Read these cells' rows of a view from their files, unless that has been done."""
        wanted = sorted((self._stored.attempts.keys() & cells) - self._loaded[name])
        if name == "metrics":
            self._database.append(
                "stored.metrics", METRIC_COLUMNS, [r for c in wanted for r in self._metrics(c)]
            )
        elif name == "evaluations":
            rows = [
                {column: vars(evaluation).get(column) for column in EVALUATION_COLUMNS}
                | {"cell_id": cell, "evaluation": called}
                for cell in wanted
                for called, evaluation in self._evaluations(cell).items()
            ]
            self._database.append("stored.evaluations", EVALUATION_COLUMNS, rows)
        else:
            self._load_files(name, wanted)
        self._loaded[name].update(wanted)

    def _load_files(self, name: str, cells: Sequence[str]) -> None:
        # A Jetson's `board` row already contains its GPU, CPU and RAM.
        boards = "SELECT cell_id FROM incoming WHERE component = 'board'"
        extra = f", component = 'board' OR cell_id NOT IN ({boards}) AS in_total" if name == "energy" else ""
        batch, rows = [], 0
        for cell in cells:
            batch.append(self._read(cell, name))
            rows += len(batch[-1])
            if rows >= ROWS_IN_A_BATCH or cell == cells[-1]:
                insert = f"INSERT INTO stored.{name} BY NAME SELECT *{extra} FROM incoming"
                self._database.run_on(pa.concat_tables(batch).combine_chunks(), insert)
                if rows >= ROWS_IN_A_BATCH:
                    self._database.run("CHECKPOINT")  # which compresses them
                batch, rows = [], 0

    def _evaluations(self, cell: str) -> dict[str, StoredEvaluation]:
        found = self._stored.evaluations(cell)
        return {
            name: evaluation for name, evaluation in found.items() if isinstance(evaluation, StoredEvaluation)
        }

    def _metrics(self, cell: str) -> list[dict[str, Any]]:
        attempt = self._stored.attempts[cell]
        final = attempt.metrics()
        if not self._stored.cells[cell].command:
            lacking = [name for name in METRICS if getattr(attempt, name) is None]
            final += [{"split": "test", "metric": name, "value": math.nan} for name in lacking]
        rows = {FINAL: final} | {
            name: evaluation.metrics for name, evaluation in self._evaluations(cell).items()
        }
        return [
            row
            | {
                "cell_id": cell,
                "evaluation": name,
                "value": math.nan if row["value"] is None else row["value"],
            }
            for name, metrics in rows.items()
            for row in metrics
        ]

    def _read(self, cell: str, name: str) -> pa.Table:
        attempt = self._stored.attempts[cell]
        table = attempt.table(name)
        if not table.schema.equals(SCHEMAS[name]):
            raise DamagedError(attempt.folder / f"{name}.parquet", "it has other columns")
        return table
