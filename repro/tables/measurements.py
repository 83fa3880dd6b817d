"""The stored numbers of finished cells, by name, each with the problem that keeps it from being used."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from repro.store.attempts import FINAL_METRICS, split_of
from repro.store.cells import StoredCells
from repro.store.evaluations import Missing, StoredEvaluation
from repro.store.numbers import Numbers, numbers_of
from repro.study.evaluations import FINAL
from repro.study.settings import JOULES
from repro.tables import energy
from repro.tables.database import Database, plain
from repro.tables.evidence import UNKNOWN_ENERGY, Metering, Problem, Status
from repro.tables.names import OF_EVALUATION, RECORDED, SUMMED, WITH_TRAINING

# A pretrained network may bring these itself, and `results` shows what was used.
USED = ("image_size", "pixel_mean", "pixel_std")

Found = tuple[Any, Problem | None]
"""A number that a cell simply does not have is None, with a problem. A damaged one is NaN."""


class Measurements:
    """`stand_ins` names, for some metrics, an evaluation whose number replaces each cell's own."""

    def __init__(self, stored: StoredCells, database: Database, stand_ins: Mapping[str, str]) -> None:
        self.stored, self._database, self._stand_ins = stored, database, stand_ins
        self._numbers: dict[str, Numbers] = {}
        self._summaries: dict[str, dict[str, Any]] = {}
        self.meterings: dict[tuple[str, frozenset[str]], frozenset[Metering]] = {}

    def read_energy(self, cells: Collection[str]) -> None:
        """Sum many cells' energy at once, which is far quicker than one at a time."""
        attempts = [
            self.stored.attempts[c] for c in cells if c in self.stored.attempts and c not in self._summaries
        ]
        self.stored.energy |= energy.summarise(self._database, attempts, self.stored.energy)
        self._summaries |= {attempt.cell_id: self.stored.energy[attempt.folder] for attempt in attempts}

    def energy(self, cell: str) -> dict[str, Any]:
        if cell not in self._summaries:
            self.read_energy([cell])
        return self._summaries[cell]

    def numbers(self, cell: str) -> Numbers:
        if cell not in self._numbers:
            self._numbers[cell] = numbers_of(self.stored.attempts[cell], self.stored.cells[cell])
        return self._numbers[cell]

    def evaluation(self, cell: str, name: str) -> StoredEvaluation | Problem:
        found = self.stored.evaluations(cell).get(
            name, Missing("pending", f"a cell has no evaluation '{name}'")
        )
        if isinstance(found, Missing):
            return Problem(Status.STALE if found.state == "stale" else Status.NOT_RUN, found.reason)
        return found

    def of_results(self, cell: str, name: str) -> Found:
        """A column of `results`."""
        planned, attempt = self.stored.cells[cell], self.stored.attempts[cell]
        if name in planned.settings and (planned.command or name not in RECORDED):
            value = getattr(attempt, f"{name}_used", None) if name in USED else None
            value = value or planned.settings[name]
            return plain(value) if isinstance(value, dict) else value, None
        if name in FINAL_METRICS:
            return self.metric(cell, name)
        if name in SUMMED:
            return self._total(cell, name)
        if name == "experiments":
            return planned.experiments, None
        if name == "stale_metrics":
            return sorted(self.stored.stale_metrics(cell)), None
        return getattr(attempt, name) if name in RECORDED else None, None

    def _total(self, cell: str, name: str) -> Found:
        summary = self.energy(cell)
        value = summary["total_joules" if name == "co2e_grams" else name]
        if value is None and (summary["unknown"] or len(summary["hardware"] or ()) > 1):
            return None, UNKNOWN_ENERGY
        if value is None:
            return None, Problem(Status.NOT_COMPARABLE, f"a cell has no readings for '{name}'")
        if name == "co2e_grams":
            grams = self.stored.plan.study.grams_co2e_per_kwh
            return None if grams is None else value / JOULES["kWh"] * grams, None
        return value, None

    def of_evaluation(self, cell: str, evaluation: str, name: str) -> Found:
        """A column of `evaluations`."""
        if isinstance(found := self.evaluation(cell, evaluation), Problem):
            return None, found
        if name == "evaluation":
            return evaluation, None
        if name in WITH_TRAINING:
            own, total = WITH_TRAINING[name]
            parts = [getattr(found, own), self._total(cell, total)[0]]
            known = None not in parts and found.hardware == self.stored.attempts[cell].hardware
            return (sum(parts), None) if known else (None, UNKNOWN_ENERGY)
        value = getattr(found, name)
        return value, UNKNOWN_ENERGY if name == "joules" and value is None else None

    def metric(self, cell: str, name: str, evaluation: str = FINAL) -> Found:
        """By the name that it was reported under, such as `validation_f1`. A stale one keeps its value."""
        evaluation = self._stand_ins.get(name, FINAL) if evaluation == FINAL else evaluation
        if evaluation != FINAL:
            if isinstance(found := self.evaluation(cell, evaluation), Problem):
                return None, found
            return _checked(name, _any_case(_by_name(found.metrics), name))
        if self.stored.cells[cell].command:
            if why := _any_case(self.numbers(cell).withheld, name):
                return math.nan, Problem(Status.NOT_COMPARABLE, why.rstrip("."))
            return _checked(name, _any_case(self.numbers(cell).values, name))
        if name not in FINAL_METRICS:
            return _checked(name, _any_case(self.numbers(cell).values, name))
        value = getattr(self.stored.attempts[cell], name)
        if name in self.stored.stale_metrics(cell):
            cause = "the validation images or " if name == "validation_accuracy" else ""
            return value, Problem(
                Status.STALE, f"'{name}' is stale: {cause}the way that it is computed has changed"
            )
        # avg() would skip a NULL, and show the mean of the seeds that did not diverge as that of all.
        return _checked(name, math.nan if value is None and name != "validation_accuracy" else value)

    def named(self, cell: str, name: str, evaluation: str, is_column: bool) -> Found:
        """What a name means in a declared value. `is_column` says that `results` has that name."""
        planned = self.stored.cells[cell]
        if evaluation != FINAL and name in OF_EVALUATION:
            return self.of_evaluation(cell, evaluation, name)
        reported = (
            planned.command and name not in (*planned.settings, *SUMMED) and name in self.numbers(cell).values
        )
        if reported or not is_column or name in FINAL_METRICS.keys() - planned.settings.keys():
            return self.metric(cell, name, evaluation)
        return self.of_results(cell, name)

    def metric_rows(self, cell: str) -> list[dict[str, Any]]:
        """A cell's rows of `metrics`."""
        own = {(row["split"], row["metric"]): row["value"] for row in self.numbers(cell).rows()}
        for name in () if self.stored.cells[cell].command else {*FINAL_METRICS, *self._stand_ins}:
            if (value := self.metric(cell, name)[0]) is not None:
                own[split_of(name), name.removeprefix("validation_")] = value
        rows = {
            FINAL: [
                {"split": split, "metric": metric, "value": v} for (split, metric), v in sorted(own.items())
            ]
        }
        rows |= {name: found.metrics for name, found in self.stored_evaluations(cell).items()}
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

    def stored_evaluations(self, cell: str) -> dict[str, StoredEvaluation]:
        found = self.stored.evaluations(cell)
        return {name: one for name, one in found.items() if isinstance(one, StoredEvaluation)}


def reported_name(row: Mapping[str, Any]) -> str:
    return f"validation_{row['metric']}" if row["split"] == "validation" else str(row["metric"])


def _by_name(rows: Collection[Mapping[str, Any]]) -> dict[str, float]:
    return {reported_name(row): math.nan if row["value"] is None else row["value"] for row in rows}


def _any_case(values: Mapping[str, Any], name: str) -> Any:
    """SQL's names ignore case."""
    return (
        values[name]
        if name in values
        else next((v for k, v in values.items() if k.lower() == name.lower()), None)
    )


def _checked(name: str, value: float | None) -> Found:
    if value is None:
        return None, Problem(Status.MISSING, f"a cell did not report '{name}'")
    return value, None if math.isfinite(value) else Problem(
        Status.MISSING, f"'{name}' is not a number in a cell"
    )
