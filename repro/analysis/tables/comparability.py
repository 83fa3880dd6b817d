"""Whether the cells behind a value are all there, and whether they ran as the study says."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from repro.analysis.sql.database import Database
from repro.analysis.tables.schema import describe
from repro.store.attempts import Attempt
from repro.study.plan import Plan
from repro.study.tables import Column

# These change how accuracy is computed or sampled, and not what it is.
HARMLESS_TO_ACCURACY = ("pipeline", "precision", "seed")
# 50 updates of the slowest counter, which keeps the error at the windows' ends within 2%.
LEAST_POOLED_SECONDS = 5.0
SHARED = "the device or host was shared (`energy_shared` in `results` marks the cells to run again)"


@dataclass(frozen=True)
class Metering:
    """How a cell's training and evaluation were metered."""

    hardware: frozenset[str]
    sources: frozenset[tuple[str, str, bool]]
    """Component, counter or model, and whether it is a sensor."""
    shared: bool
    """After the warm-up. A shared warm-up spoils only the values that use it."""
    short: bool
    steady: bool


@dataclass(frozen=True)
class Comparability:
    missing: str | None = None
    """Why the value cannot be had yet."""
    objections: tuple[str, ...] = ()
    """Why it is not comparable with the paper's."""
    remarks: tuple[str, ...] = ()
    hardware: frozenset[str] = frozenset()
    """Of an energy value, as is `sources`."""
    sources: frozenset[tuple[str, str, bool]] = frozenset()
    conditions: frozenset[str] = frozenset()
    """Of an energy value: the power limit and the version of torch, in words."""
    stale: str | None = None
    """What has changed since it was stored. `missing` then says the same."""
    diverged: tuple[str, ...] = ()
    """The ids of its cells that diverged."""


def read_meterings(database: Database) -> dict[str, Metering]:
    """Of each cell whose energy has been loaded."""
    rows = database.run(
        """
        SELECT cell_id, flatten(list(hardware)), flatten(list(sources)),
            bool_or(shared), bool_or(short), bool_or(steady)
        FROM (
            SELECT cell_id,
                list(DISTINCT coalesce(hardware, 'unknown hardware')) AS hardware,
                list(DISTINCT (component, source, measured)) AS sources,
                bool_or(shared AND NOT warmup) AS shared,
                bool_or(steady) AS steady,
                -- A study pools the steady epochs where there are any.
                coalesce(
                    bool_or(short) FILTER (steady) AND sum(seconds) FILTER (steady) < $1,
                    bool_or(short) AND sum(seconds) < $1
                ) AS short
            FROM (SELECT *, phase = 'train' AND NOT warmup AS steady FROM stored.energy)
            WHERE phase IN ('train', 'eval') AND (in_total OR component = 'gpu')
            GROUP BY cell_id, component
        )
        GROUP BY cell_id
        """,
        LEAST_POOLED_SECONDS,
    )
    return {
        cell: Metering(frozenset(hardware), frozenset(map(tuple, sources)), *flags)
        for cell, hardware, sources, *flags in rows
    }


def describe_meters(hardware: Iterable[str], sources: Iterable[tuple[str, str, bool]]) -> str:
    parts = [
        f"{part} unknown"
        if source == "none"
        else f"{part} {'measured' if sensor else 'modelled'} by {source}"
        for part, source, sensor in sorted(sources)
    ]
    return f"{', '.join(parts)}, on {' and '.join(sorted(hardware))}"


def energy_origin(values: Iterable[tuple[Column, Comparability]]) -> str:
    """How energy values were had: `measured`, `part modelled`, `modelled` or `estimated`.

    Only a sensor's joules or a clock's seconds, with nothing added, are measured. With no readings
    at all, the word is what the column would be headed if sensors gave them.
    """
    sensors, assumed = set[bool](), False
    for column, comparability in values:
        sources = comparability.sources
        sensors.update(sensor for part, _, sensor in sources if column.component in (None, part))
        assumed = assumed or bool(column.assumes)
    if sensors == {False}:
        return "modelled"
    if assumed:
        return "estimated"
    return "part modelled" if False in sensors else "measured"


def overridden_params(plan: Plan, params: Collection[str]) -> tuple[str, ...]:
    changed = {k: v for k, v in plan.overrides.items() if k.startswith("params.") and k[7:].lower() in params}
    return (f"overridden: {describe(changed)}",) if changed else ()


class Evidence:
    """The finished cells of a study."""

    def __init__(
        self, plan: Plan, attempts: Mapping[str, Attempt], meterings: Mapping[str, Metering]
    ) -> None:
        self._plan, self._attempts, self._meterings = plan, attempts, meterings
        self._cells = {cell.id: cell for cell in plan.cells}

    def comparability(
        self, cells: Collection[str], metered: Collection[str], params: Collection[str]
    ) -> Comparability:
        """Of a value or a check that rests on `cells`, and on the energy of `metered`."""
        if waiting := sum(cell not in self._attempts for cell in cells):
            return Comparability(missing=f"{waiting} of {len(cells)} cells not finished")
        overrides = {k: v for cell in sorted(cells) for k, v in self._cells[cell].overrides.items()}
        harmless = {k: v for k, v in overrides.items() if k in HARMLESS_TO_ACCURACY}
        objections = list(overridden_params(self._plan, params))
        remarks = []
        if overrides.keys() - harmless.keys() or any(self._cells[cell].overrides for cell in metered):
            changed = "shortened by --smoke" if self._plan.smoke else f"overridden: {describe(overrides)}"
            objections.append(changed)
        elif harmless:
            remarks.append(f"overridden: {describe(harmless)}")
        if diverged := sum(self._attempts[cell].status == "diverged" for cell in cells):
            remarks.append(f"{diverged} of {len(cells)} cells diverged")
        meterings = [self._meterings[cell] for cell in metered if cell in self._meterings]
        if len(meterings) < len(metered):
            objections.append("a cell has no energy readings")
        if any(map(self._only_warmed_up, metered)):
            objections.append("a cell was stopped so often or so early that all its epochs are warm-up")
        return Comparability(
            objections=(*objections, *self._energy_objections(meterings)),
            remarks=tuple(remarks),
            hardware=frozenset().union(*(metering.hardware for metering in meterings)),
            sources=frozenset().union(*(metering.sources for metering in meterings)),
        )

    def _only_warmed_up(self, cell: str) -> bool:
        """SQL over steady epochs would lose this cell without a word."""
        settings, metering = self._cells[cell].settings, self._meterings.get(cell)
        return settings["epochs"] > settings["meter_warmup_epochs"] and bool(metering and not metering.steady)

    def _energy_objections(self, meterings: list[Metering]) -> list[str]:
        sources = {metering.sources for metering in meterings}
        switched = any(len({part for part, _, _ in used}) < len(used) for used in sources)
        metered_gpu = all(any(part == "gpu" and sensor for part, _, sensor in used) for used in sources)
        found = {
            "energy from different hardware": len({name for m in meterings for name in m.hardware}) > 1,
            "energy from different sources": len(sources) > 1 or switched,
            SHARED: any(metering.shared for metering in meterings),
            "no GPU counter, in a study that requires a GPU": self._plan.study.requires and not metered_gpu,
            f"metered for under {LEAST_POOLED_SECONDS:g} s in all": any(m.short for m in meterings),
        }
        return [objection for objection, applies in found.items() if applies]
