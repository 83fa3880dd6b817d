"""Whether the cells behind a value are all there, and whether they ran as the study says."""

import json
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

from repro.energy.reading import in_total
from repro.store.attempts import Attempt
from repro.store.evaluations import StoredEvaluation
from repro.study.evaluations import FINAL
from repro.study.plan import Cell, Plan
from repro.tables.energy import LEAST_POOLED_SECONDS
from repro.tables.evidence import SHARED, Evidence, Metering, Problem, caveat
from repro.tables.measurements import Measurements
from repro.tables.schema import describe

# These change how accuracy is computed or sampled, and not what it is.
HARMLESS_TO_ACCURACY = frozenset({"pipeline", "precision", "torch_compile", "seed"})
BRIEF = caveat(f"metered for under {LEAST_POOLED_SECONDS:g} s in all")


def assess(measurements: Measurements, cells: Collection[str], scored: bool) -> Evidence:
    """All but how they were metered. `scored` says that the value reads how well they trained."""
    stored, ids = measurements.stored, frozenset(cells)
    if waiting := frozenset(cell for cell in ids if cell not in stored.attempts):
        changes = frozenset((cell, change) for cell in waiting for change in stored.stale.get(cell, ()))
        return Evidence(ids, unfinished=waiting, changes=changes)
    problems, remarks, environments = list[Problem](), list[str](), set[tuple[str, str]]()
    downloads = set[tuple[object, str]]()
    for cell in map(stored.cells.__getitem__, sorted(ids)):
        if problem := _overridden(stored.plan, cell):
            problems.append(problem)
        elif cell.overrides:
            remarks.append(f"overridden: {describe(cell.overrides)}")
        if cell.command and (packages := stored.attempts[cell.id].packages):
            environments.add((cell.experiments[0], packages))
        if digest := stored.attempts[cell.id].weights_digest:
            downloads.add(((cell.settings["backbone"], cell.weights), digest))
        if stored.is_published(cell.id):
            remarks.append("from the published results")
        if len(stored.states[cell.id].results) > 1:
            remarks.append("a cell was repeated")
    diverged = frozenset(cell for cell in ids if stored.attempts[cell].status == "diverged")
    return Evidence(
        ids,
        diverged=diverged,
        environments=frozenset(environments),
        downloads=frozenset(downloads),
        own_problems=tuple(dict.fromkeys(problems)),
        own_remarks=tuple(dict.fromkeys(remarks)),
        diverged_score=scored and bool(diverged),
    )


def overridden_params(plan: Plan, params: Collection[str]) -> list[Problem]:
    changed = {
        name: plan.overrides[name] for param in params if (name := f"params.{param}") in plan.overrides
    }
    return [caveat(f"overridden: {describe(changed)}")] if changed else []


def _override(plan: Plan, cell: Cell) -> str:
    return "shortened by --smoke" if plan.smoke else f"overridden: {describe(cell.overrides)}"


def _overridden(plan: Plan, cell: Cell) -> Problem | None:
    """Why no value of a cell that `--set` or `--smoke` changed can be judged, if none can."""
    if not cell.overrides.keys() <= ({"seed"} if cell.command else HARMLESS_TO_ACCURACY):
        return caveat(_override(plan, cell))
    seeds = set[str]()
    for name in cell.experiments if "seed" in cell.overrides else ():
        experiment = plan.study.experiments[name]
        fixed = (plan.study.defaults | experiment.set).get("seed", 0)
        seeds.update(map(str, experiment.grid.get("seed", [fixed])))
    if len(seeds) > 1:
        return caveat(f"{_override(plan, cell)}, and one seed does not stand for the study's {len(seeds)}")
    return None


def meterings(measurements: Measurements, cell: str, parts: Collection[str]) -> frozenset[Metering]:
    """Of a finished cell's training, which is FINAL among `parts`, and of the evaluations that are named."""
    if (asked := (cell, frozenset(parts))) not in measurements.meterings:
        measurements.meterings[asked] = frozenset(_meterings(measurements, cell, parts))
    return measurements.meterings[asked]


def _meterings(measurements: Measurements, cell_id: str, parts: Collection[str]) -> Iterator[Metering]:
    stored = measurements.stored
    plan, cell, attempt = stored.plan, stored.cells[cell_id], stored.attempts[cell_id]
    records: dict[str, tuple[Attempt | StoredEvaluation, dict[str, Any]]] = {}
    for part in parts:
        if part == FINAL:
            records[part] = attempt, measurements.energy(cell_id)
        elif isinstance(evaluation := measurements.evaluation(cell_id, part), StoredEvaluation):
            records[part] = evaluation, _of_evaluation(evaluation)
    for part, (record, summary) in records.items():
        sources = frozenset(map(tuple, summary["sources"] or ()))
        found = {
            caveat(_override(plan, cell) if cell.overrides else ""): cell.overrides,
            caveat("a cell has no energy readings"): not sources,
            SHARED: summary["shared"],
            caveat("no GPU counter, in a study that requires a GPU"): plan.study.requires
            and not any(component == "gpu" and sensor for component, _, sensor in sources),
            BRIEF: all(other["short"] for _, other in records.values()),
        }
        problems = [problem for problem, applies in found.items() if applies]
        yield Metering(
            frozenset(summary["hardware"] or ()),
            sources,
            _conditions(record),
            ((part, cell.settings.get("precision"), cell.settings.get("pipeline")), record.precision_used),
            (*problems, *(_of_training(cell, attempt, summary) if part == FINAL else ())),
        )


def _of_training(cell: Cell, attempt: Attempt, summary: dict[str, Any]) -> Iterator[Problem]:
    if attempt.spoiled and not summary["shared"]:
        yield caveat(attempt.spoiled)
    if attempt.status == "diverged" and (cell.command or attempt.epochs_done < cell.settings["epochs"]):
        yield caveat("a cell diverged and stopped early, so its energy is that of part of a run")
    if not (cell.command or summary["steady"]) and attempt.epochs_done > cell.settings["meter_warmup_epochs"]:
        yield caveat("a cell was stopped so often or so early that all its epochs are warm-up")


def _of_evaluation(evaluation: StoredEvaluation) -> dict[str, Any]:
    counted = in_total(evaluation.energy, component=lambda row: row["component"])
    rows = [row for row in evaluation.energy if row in counted or row["component"] == "gpu"]
    return {
        "hardware": [row["hardware"] or "unknown hardware" for row in rows],
        "sources": [(row["component"], row["source"], row["measured"]) for row in rows],
        "shared": any(row["shared"] for row in rows),
        "short": any(row["short"] for row in rows) and evaluation.seconds < LEAST_POOLED_SECONDS,
    }


@cache
def _torch(packages: str | None) -> str | None:
    return json.loads(packages or "{}").get("torch")


def _conditions(record: Attempt | StoredEvaluation) -> tuple[tuple[str, str], ...]:
    watts = record.power_limit_watts
    conditions = {"power limits": "" if watts is None else f"a power limit of {watts:g} W"}
    if torch := _torch(record.packages):
        conditions["versions of torch"] = f"torch {torch}"
    if isinstance(record, Attempt):
        # An attempt of format 2 compiled only when asked, and only within a CUDA graph.
        asked = record.cuda_graph and '"torch_compile": true' in record.settings
        compiled = asked if record.compiled is None else record.compiled
        conditions["settings of torch_compile"] = "compiled steps" if compiled else ""
    return tuple(conditions.items())
