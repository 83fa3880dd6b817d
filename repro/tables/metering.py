"""How a cell's training, or one of its evaluations, was metered."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from repro.store.attempts import Attempt
from repro.store.evaluations import StoredEvaluation
from repro.tables.database import Database

# 50 updates of the slowest counter, which keeps the error at the windows' ends within 2%.
LEAST_POOLED_SECONDS = 5.0
SHARED = "the device or host was shared (`energy_shared` in `results` marks the cells to run again)"

ComponentSource = tuple[str, str, bool]
"""A component, its counter or model, and whether that is a sensor."""


@dataclass(frozen=True)
class MeterSummary:
    """What the rules for energy need to know of one training or evaluation."""

    hardware: frozenset[str]
    sources: frozenset[ComponentSource]
    shared: bool
    """After the warm-up. A shared warm-up spoils only the values that use it."""
    short: bool
    steady: bool
    """It has a training epoch that is not warm-up."""
    power_limit: str | None
    torch: str | None
    precisions: frozenset[str]


@cache
def _torch(packages: str | None) -> str | None:
    version = json.loads(packages or "{}").get("torch")
    return version and f"torch {version}"


def _conditions(record: Attempt | StoredEvaluation) -> tuple[str | None, str | None, frozenset[str]]:
    watts = record.power_limit_watts
    precisions = frozenset(record.precision_used.split("; ") if record.precision_used else ())
    return None if watts is None else f"a power limit of {watts:g} W", _torch(record.packages), precisions


def training_meterings(database: Database, attempts: Iterable[Attempt]) -> dict[str, MeterSummary]:
    """Of each attempt that has energy readings, by cell id. They must be loaded in `stored.energy`."""
    by_cell = {attempt.cell_id: attempt for attempt in attempts}
    rows = database.run(
        """
        SELECT cell_id, list(hardware), list((component, source, measured)),
            bool_or(shared), bool_or(short), bool_or(steady)
        FROM (
            SELECT cell_id, component, source, measured, coalesce(hardware, 'unknown hardware') AS hardware,
                bool_or(shared AND NOT warmup) AS shared,
                bool_or(steady) AS steady,
                -- A study pools the steady epochs where there are any.
                coalesce(
                    bool_or(short) FILTER (steady) AND sum(seconds) FILTER (steady) < $1,
                    bool_or(short) AND sum(seconds) < $1
                ) AS short
            FROM (SELECT *, phase = 'train' AND NOT warmup AS steady FROM stored.energy)
            WHERE phase IN ('train', 'eval') AND (in_total OR component = 'gpu')
                AND cell_id IN (SELECT unnest($2::JSON::VARCHAR[]))
            GROUP BY ALL
        )
        GROUP BY cell_id
        """,
        LEAST_POOLED_SECONDS,
        json.dumps(list(by_cell)),
    )
    return {
        cell: MeterSummary(
            frozenset(hardware),
            frozenset(map(tuple, sources)),
            shared,
            short,
            steady,
            *_conditions(by_cell[cell]),
        )
        for cell, hardware, sources, shared, short, steady in rows
    }


def evaluation_metering(evaluation: StoredEvaluation) -> MeterSummary | None:
    """None if it has no energy readings."""
    rows = evaluation.energy
    if any(row["component"] == "board" for row in rows):
        rows = [row for row in rows if row["component"] in ("board", "gpu")]
    if not rows:
        return None
    return MeterSummary(
        frozenset(row["hardware"] or "unknown hardware" for row in rows),
        frozenset((row["component"], row["source"], row["measured"]) for row in rows),
        any(row["shared"] for row in rows),
        any(row["short"] for row in rows) and evaluation.seconds < LEAST_POOLED_SECONDS,
        True,
        *_conditions(evaluation),
    )
