"""Gaps in the stored numbers, such as an evaluation that has not run, and how to fill each for a trial.

SQL hides a gap: `sum` skips a NULL, `min` a NaN, and a join a row that is not there. So a table is computed
again with a huge stand-in in the gap. A value that moves depends on the gap, and no other value does.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from repro.english import count
from repro.store.attempts import FINAL_METRICS, split_of
from repro.store.cells import StoredCells
from repro.store.evaluations import Missing
from repro.study.evaluations import FINAL
from repro.tables.database import Database
from repro.tables.dependencies import Dependency
from repro.tables.metering import SHARED
from repro.tables.views import TOTALS, WITH_TRAINING

STAND_IN = 1e6
SPLITS = ("test", "validation")
GEOMETRY = frozenset(name for name in FINAL_METRICS if not name.endswith("accuracy"))
UNKNOWN_PART = "part of the energy is unknown"

_SHARED_WARMUP = "shared AND warmup AND phase IN ('train', 'eval')"
_VALUE = "STAND_IN"
_LISTED = "SELECT unnest(?::JSON::VARCHAR[])"


@dataclass(frozen=True)
class Gap:
    effect: Literal["objection", "unknown", "few_seeds", "fault", "missing", "stale"]
    """What it makes of a value that depends on it."""
    reason: str
    views: tuple[str, ...]
    """Those that the stand-ins change."""
    updates: tuple[tuple[str, ...], ...]
    """SQL that puts the stand-ins in, each statement followed by its arguments."""

    @property
    def of_energy(self) -> bool:
        return self.effect in ("objection", "unknown")

    @property
    def stand_ins(self) -> tuple[float, ...]:
        """Both ends are tried, since a low one does not move a maximum. Energy is never negative."""
        return (STAND_IN,) if self.of_energy else (STAND_IN, -STAND_IN)

    def fill(self, database: Database, stand_in: float) -> None:
        for sql, *arguments in self.updates:
            database.run(sql.replace(_VALUE, f"({stand_in})"), *arguments)


def _as_json(value: Any) -> str:
    return json.dumps(sorted(value))


def find_gaps(
    database: Database, stored: StoredCells, cells: Collection[str], dependency: Dependency
) -> Iterator[Gap]:
    """The gaps in these cells that a table may depend on, the gravest last. Its views must be loaded."""
    finished = stored.attempts.keys() & cells
    if finished:
        yield from _energy_gaps(database, dependency)
        yield from _undefined_metrics(database, finished, dependency)
        if dependency.columns_of("metrics"):
            yield from _unreported_metrics(database, stored, finished, dependency)
        if dependency.columns_of("metrics") or dependency.columns_of("evaluations"):
            yield from _missing_evaluations(database, stored, finished, dependency)
        yield from _stale_metrics(stored, finished, dependency)


def _exists(database: Database, rows: str, *arguments: str) -> bool:
    return bool(database.run(f"FROM stored.{rows} LIMIT 1", *arguments))


def _energy_gaps(database: Database, dependency: Dependency) -> Iterator[Gap]:
    totals = dependency.columns_of("results") & TOTALS.keys()
    totals |= dependency.columns_of("evaluations").intersection(WITH_TRAINING)
    timed = totals or dependency.columns_of("energy") or "seconds" in dependency.columns_of("epochs")
    if timed and _exists(database, f"energy WHERE {_SHARED_WARMUP}"):
        energy = f"UPDATE stored.energy SET joules = joules + {_VALUE}, seconds = seconds + {_VALUE}"
        # An epoch's seconds are those of its training phase.
        epochs = (
            f"UPDATE stored.epochs SET seconds = seconds + {_VALUE} WHERE (cell_id, epoch) IN "
            f"(SELECT cell_id, epoch FROM stored.energy WHERE {_SHARED_WARMUP} AND phase = 'train')"
        )
        yield Gap("objection", SHARED, ("energy",), ((f"{energy} WHERE {_SHARED_WARMUP}",), (epochs,)))
    views = tuple(
        view for view in ("energy", "evaluations") if _exists(database, f"{view} WHERE joules IS NULL")
    )
    if views and (totals or any(map(dependency.columns_of, views))):
        updates = tuple(
            (f"UPDATE stored.{view} SET joules = {_VALUE} WHERE joules IS NULL",) for view in views
        )
        yield Gap("unknown", UNKNOWN_PART, views, updates)


def _undefined_metrics(database: Database, cells: Collection[str], dependency: Dependency) -> Iterator[Gap]:
    """DuckDB ranks NaN above every number, so `arg_max` would choose a cell that diverged."""
    reason = "'{}' is not a number in a cell behind it"
    for name in sorted(dependency.columns_of("results").intersection(FINAL_METRICS)):
        if _exists(
            database, f"results WHERE NOT isfinite({name}) AND cell_id IN ({_LISTED})", _as_json(cells)
        ):
            update = f"UPDATE stored.results SET {name} = {_VALUE} WHERE NOT isfinite({name})"
            yield Gap("fault", reason.format(name), ("results",), ((update,),))
    for name in sorted(dependency.columns_of("epochs") & {"accuracy", "loss"}):
        if _exists(
            database, f"epochs WHERE NOT isfinite({name}) AND cell_id IN ({_LISTED})", _as_json(cells)
        ):
            update = f"UPDATE stored.epochs SET {name} = {_VALUE} WHERE NOT isfinite({name})"
            yield Gap("fault", reason.format(name), ("epochs",), ((update,),))
    if "value" in dependency.columns_of("metrics"):
        sql = (
            f"SELECT DISTINCT metric FROM stored.metrics WHERE NOT isfinite(value) AND cell_id IN ({_LISTED})"
        )
        update = f"UPDATE stored.metrics SET value = {_VALUE} WHERE NOT isfinite(value) AND metric = ?"
        for (name,) in sorted(database.run(sql, _as_json(cells))):
            yield Gap("fault", reason.format(name), ("metrics",), ((update, name),))


def _inserted_metrics(
    cells: Collection[str], evaluation: str, metrics: Collection[str], splits: Collection[str]
) -> tuple[str, ...]:
    sql = (
        f"INSERT INTO stored.metrics SELECT cell_id, ?, split, metric, {_VALUE} "
        f"FROM ({_LISTED}) cells(cell_id), ({_LISTED}) splits(split), ({_LISTED}) names(metric)"
    )
    return sql, evaluation, _as_json(cells), _as_json(splits), _as_json(metrics)


def _unreported_metrics(
    database: Database, stored: StoredCells, cells: Collection[str], dependency: Dependency
) -> Iterator[Gap]:
    """A script owes each metric that the SQL names, and each that another run of its experiment reported."""
    reported: dict[str, set[tuple[str, str]]] = {cell: set() for cell in cells if stored.cells[cell].command}
    sql = f"SELECT cell_id, split, metric FROM stored.metrics WHERE cell_id IN ({_LISTED})"
    expected: dict[tuple[str, ...], set[tuple[str, str]]] = {}
    for cell, split, metric in database.run(sql, _as_json(reported)) if reported else ():
        reported[cell].add((split, metric))
        expected.setdefault(stored.cells[cell].experiments, set()).add((split, metric))
    lacking: dict[tuple[str, str], list[str]] = {}
    for cell, own in reported.items():
        owed = expected.get(stored.cells[cell].experiments, set())
        named = dependency.texts("metric") - {metric for _, metric in owed}
        for pair in (owed - own).union((split, metric) for split in SPLITS for metric in named):
            lacking.setdefault(pair, []).append(cell)
    for (split, metric), without in sorted(lacking.items()):
        reason = f"the command did not report '{metric}' in {count(len(without), 'cell')}"
        yield Gap("fault", reason, ("metrics",), (_inserted_metrics(without, FINAL, [metric], [split]),))


def _missing_evaluations(
    database: Database, stored: StoredCells, cells: Collection[str], dependency: Dependency
) -> Iterator[Gap]:
    groups: dict[tuple[str, str, Missing], list[str]] = {}
    for cell in sorted(cells):
        for name, found in stored.evaluations(cell).items():
            if isinstance(found, Missing):
                groups.setdefault((name, stored.cells[cell].evaluations[name].kind, found), []).append(cell)
    named = dependency.texts("metric")
    for (name, kind, missing), without in sorted(
        groups.items(), key=lambda pair: pair[0][2].state == "stale"
    ):
        if kind == "geometry":
            metrics = GEOMETRY.union(metric for metric in named if not metric.startswith("accuracy"))
        else:
            metrics = frozenset({"accuracy", "accuracy/", *named}) - GEOMETRY
        elsewhere = database.run("SELECT DISTINCT metric FROM stored.metrics WHERE evaluation = ?", name)
        cost = f"INSERT INTO stored.evaluations SELECT cell_id, ?, ?, {', '.join([_VALUE] * 5)}, hardware"
        updates = (
            _inserted_metrics(without, name, metrics.union(metric for (metric,) in elsewhere), SPLITS),
            (f"{cost} FROM stored.results WHERE cell_id IN ({_LISTED})", name, kind, _as_json(without)),
        )
        yield Gap(
            "stale" if missing.state == "stale" else "missing",
            missing.reason,
            ("metrics", "evaluations"),
            updates,
        )


def _stale_metrics(stored: StoredCells, cells: Collection[str], dependency: Dependency) -> Iterator[Gap]:
    for name in FINAL_METRICS:
        stale = [cell for cell in cells if name in stored.stale_metrics(cell)]
        if stale and (("results", name) in dependency.reads or dependency.columns_of("metrics")):
            results = f"UPDATE stored.results SET {name} = {_VALUE} WHERE cell_id IN ({_LISTED})"
            metrics = (
                f"UPDATE stored.metrics SET value = {_VALUE} WHERE cell_id IN ({_LISTED}) "
                "AND evaluation = ? AND split = ? AND split_part(metric, '/', 1) = ?"
            )
            row = FINAL, split_of(name), name.removeprefix("validation_")
            why = "the way that it is computed has changed"
            if name == "validation_accuracy":
                why = "the validation images or the way that it is computed have changed"
            updates = (results, _as_json(stale)), (metrics, _as_json(stale), *row)
            yield Gap("stale", f"'{name}' is stale: {why}", ("results", "metrics"), updates)
