"""The names that SQL may use: the views and their columns, and which of those are scores or costs."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import pyarrow as pa

from repro.store.attempts import ATTEMPT, FINAL_METRICS
from repro.store.parquet import SCHEMAS
from repro.study.methods import METHODS
from repro.study.plan import Plan
from repro.tables.energy import FLAGS, TOTALS
from repro.tables.statement import Statement

CELL_VIEWS = ("results", "metrics", "evaluations", *SCHEMAS)
VIEWS = (*CELL_VIEWS, "params")

_SQL_TYPES = {"int32": "INTEGER", "int64": "BIGINT", "float": "FLOAT", "double": "DOUBLE", "bool": "BOOLEAN"}


def _of_arrow(kind: pa.DataType) -> str:
    return (
        _of_arrow(kind.value_type) + "[]" if pa.types.is_list(kind) else _SQL_TYPES.get(str(kind), "VARCHAR")
    )


BOOKKEEPING = ("settings", "watched", "written")
RECORDED = {field.name: _of_arrow(field.type) for field in ATTEMPT if field.name not in BOOKKEEPING}
SUMMED = dict.fromkeys([*TOTALS, "co2e_grams"], "DOUBLE") | dict.fromkeys(FLAGS, "BOOLEAN")
WITH_TRAINING = {
    "joules_with_training": ("joules", "total_joules"),
    "seconds_with_training": ("seconds", "total_seconds"),
}
OF_EVALUATION = (
    dict.fromkeys(("evaluation", "kind"), "VARCHAR")
    | dict.fromkeys(("labels", "total_labels"), "BIGINT")
    | dict.fromkeys(("joules", "seconds"), "DOUBLE")
    | {"peak_training_bytes": "BIGINT", "hardware": "VARCHAR"}
    | dict.fromkeys(WITH_TRAINING, "DOUBLE")
)
COLUMNS = {
    "metrics": dict.fromkeys(("cell_id", "evaluation", "split", "metric"), "VARCHAR") | {"value": "DOUBLE"},
    "evaluations": {"cell_id": "VARCHAR"} | OF_EVALUATION,
    **{view: {field.name: _of_arrow(field.type) for field in schema} for view, schema in SCHEMAS.items()},
}
COLUMNS["energy"]["in_total"] = "BOOLEAN"

DATES = ("started_at", "updated_at")
# The columns that hold an energy or a time, and so depend on the machine.
COSTS = {
    "results": (*TOTALS, "co2e_grams", "joules_to_target", *DATES),
    "evaluations": ("joules", "seconds", *WITH_TRAINING),
    "energy": ("joules", "seconds"),
    "epochs": ("seconds",),
}
# What says how well a network trained, and so means nothing once it has diverged.
SCORES = frozenset({*FINAL_METRICS, "value", "loss", "epochs_to_target", "x", "y", "features"})
GEOMETRY = frozenset(name for name in FINAL_METRICS if "accuracy" not in name)

_COST_WORDS = re.compile(
    r"(energy|joules?|power|watts?|time|clock|duration|elapsed|latency|throughput|seconds?|minutes?|hours?)\b"
    r"|\b([kmu]?j|[km]?wh|[km]w|[mun]s|secs?|mins|hrs?|fps)\b| [wsh]$"
)


@cache
def is_cost(metric: str) -> bool:
    """Whether a metric's name has a word for energy, power or time, or one of their units."""
    words = re.sub(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])", " ", metric).lower().strip()
    return not metric.startswith("accuracy/") and bool(_COST_WORDS.search(words))


def gives(kind: str, metric: str) -> bool:
    """Whether an evaluation of this kind has this metric."""
    return (kind == "geometry") == (metric in GEOMETRY) and metric != "best_accuracy"


def names_a_cost(statement: Statement) -> bool:
    """Whether it names a view's energy or time."""
    of_metrics = "metrics" in statement.relations and any(map(is_cost, statement.literals))
    return of_metrics or any(statement.columns_read(view, columns) for view, columns in COSTS.items())


def _of_values(values: Iterable[Any]) -> str:
    values = [value for value in values if value is not None]
    kinds = {list if isinstance(value, tuple) else type(value) for value in values}
    if kinds == {list}:
        return _of_values(item for value in values for item in value) + "[]"
    if kinds in ({bool}, {int}):
        return "BOOLEAN" if kinds == {bool} else "BIGINT"
    return "DOUBLE" if kinds <= {int, float} else "VARCHAR"


class Names:
    """The columns of a study's `results`, with their types."""

    def __init__(self, plan: Plan) -> None:
        self._cells = plan.cells
        self._types: dict[str, str] = {}
        self.of_commands = {name for cell in plan.cells if cell.command for name in cell.settings}
        self.planned = dict.fromkeys(
            name for names in {tuple(c.settings): 0 for c in plan.cells} for name in names
        )
        # Every built-in method's settings are columns, so that SQL still binds under `--set method=...`.
        self.settings = (
            dict.fromkeys(name for model in METHODS.values() for name in model.model_fields) | self.planned
        )
        self._others = {"experiments": "VARCHAR[]"} | RECORDED | {"stale_metrics": "VARCHAR[]"} | SUMMED
        self.results = list(dict.fromkeys(["cell_id", "experiments", *self.settings, *self._others]))

    def type_of(self, name: str) -> str:
        """A command's key may be named like a setting or another column, and yet be of another type."""
        if name in self._others and name not in self.of_commands:
            return self._others[name]
        if name not in self._types:
            models = () if name in self.of_commands else METHODS.values()
            defaults = [model.model_fields[name].default for model in models if name in model.model_fields]
            self._types[name] = _of_values([*defaults, *(cell.settings.get(name) for cell in self._cells)])
        return self._types[name]
