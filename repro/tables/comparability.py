"""Whether the cells behind a value are all there, and whether they ran as the study says.

This is the one place where that is decided, for tables, verdicts and advice alike.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from repro.english import count, listed
from repro.store.cells import StoredCells
from repro.store.evaluations import StoredEvaluation
from repro.study.evaluations import FINAL
from repro.study.plan import Cell, Plan
from repro.study.tables import Column
from repro.tables.database import Database
from repro.tables.metering import (
    LEAST_POOLED_SECONDS,
    SHARED,
    ComponentSource,
    MeterSummary,
    evaluation_metering,
    training_meterings,
)
from repro.tables.schema import Needs, describe
from repro.tables.views import Views

# These change how accuracy is computed or sampled, and not what it is.
HARMLESS_TO_ACCURACY = ("pipeline", "precision", "torch_compile", "seed")


@dataclass(frozen=True)
class Comparability:
    """Whether a value can be had, and whether it can be set beside the paper's or beside another."""

    missing: str | None = None
    """Why the value cannot be had yet."""
    objections: tuple[str, ...] = ()
    """Why it is not comparable."""
    remarks: tuple[str, ...] = ()
    hardware: frozenset[str] = frozenset()
    """Of an energy value, as is `sources`."""
    sources: frozenset[ComponentSource] = frozenset()
    conditions: frozenset[str] = frozenset()
    """Of an energy value: the power limit and the version of torch, in words."""
    stale: str | None = None
    """What has changed since it was stored. `missing` then says the same."""
    spoiled: tuple[str, ...] = ()
    """Those of the objections that make the joules themselves untrustworthy."""
    diverged: tuple[str, ...] = ()
    """The ids of its cells that diverged."""
    against_diverged: bool = False
    """It sets the score of a cell that diverged against that of another setting, so it can win nothing."""


def describe_meters(hardware: Iterable[str], sources: Iterable[ComponentSource]) -> str:
    parts = [
        f"{part} unknown"
        if source == "none"
        else f"{part} {'measured' if sensor else 'modelled'} by {source}"
        for part, source, sensor in sorted(sources)
    ]
    return f"{', '.join(parts)}, on {' and '.join(sorted(hardware))}"


def energy_origin(values: Iterable[tuple[Column, Comparability]]) -> str:
    """How energy values were had: `measured`, `part modelled`, `modelled`, `estimated` or `not metered`.

    Only a sensor's joules or a clock's seconds, with nothing added, are measured. With no readings
    at all, the word is what the column would be headed if sensors gave them.
    """
    sensors, assumed, absent = set[bool](), False, False
    for column, comparability in values:
        sources = comparability.sources
        sensors.update(sensor for part, _, sensor in sources if column.component in (None, part))
        assumed = assumed or bool(column.assumes)
        absent = absent or (bool(sources) and column.component != "clock")
    if sensors == {False}:
        return "modelled"
    if assumed:
        return "estimated"
    if absent and not sensors:  # such as the GPU of a run on the CPU
        return "not metered"
    return "part modelled" if False in sensors else "measured"


def overridden_params(plan: Plan, params: Collection[str]) -> tuple[str, ...]:
    changed = {k: v for k, v in plan.overrides.items() if k.startswith("params.") and k[7:].lower() in params}
    return (f"overridden: {describe(changed)}",) if changed else ()


def _some(part: int, whole: int) -> str:
    """A subject for a sentence about some of a value's cells."""
    return "its cell" if whole == 1 else f"{part:,} of {count(whole, 'cell')}"


class Evidence:
    """A study's stored cells, asked what they can support."""

    def __init__(self, stored: StoredCells, database: Database, views: Views) -> None:
        self._stored, self._database, self._views = stored, database, views
        self._plan = plan = stored.plan
        self._meterings: dict[tuple[str, str], MeterSummary | None] = {}
        self._decided: dict[Needs, Comparability] = {}
        self._configurations: dict[str, str] = {}
        # A rule may give one seed a setting of its own, such as embeddings to store.
        by_seed = (key for rule in plan.study.rules if "seed" in rule.when for key in rule.set)
        self._vary_by_seed = {"seed", "keep_weights", *by_seed}

    def configuration(self, cell_id: str) -> str:
        """A text that is the same for the cells that differ only in their seed."""
        if cell_id not in self._configurations:
            cell = self._stored.cells[cell_id]
            settings = [pair for pair in cell.settings.items() if pair[0] not in self._vary_by_seed]
            commands = [self._plan.study.experiments[name].command for name in cell.experiments[:1]]
            self._configurations[cell_id] = repr([sorted(settings), commands if cell.command else None])
        return self._configurations[cell_id]

    def by_seed(self, cells: Iterable[str]) -> list[list[str]]:
        """The cells of each configuration, in the order of their seeds."""
        groups: dict[str, list[str]] = {}
        for cell in sorted(
            cells, key=lambda cell: (repr(self._stored.cells[cell].settings.get("seed")), cell)
        ):
            groups.setdefault(self.configuration(cell), []).append(cell)
        return list(groups.values())

    def read_meters(self, metered: Iterable[tuple[str, str]]) -> None:
        """Read the meterings of many cells at once, which is far quicker than one value's at a time."""
        attempts = self._stored.attempts
        wanted = {pair for pair in metered if pair not in self._meterings and pair[0] in attempts}
        found: dict[str, MeterSummary] = {}
        if trained := [cell for cell, name in wanted if name == FINAL]:
            self._views.load("energy", trained)
            found = training_meterings(self._database, map(attempts.__getitem__, trained))
        for cell, name in wanted:
            if name == FINAL:
                self._meterings[cell, name] = found.get(cell)
            elif isinstance(evaluation := self._stored.evaluations(cell)[name], StoredEvaluation):
                self._meterings[cell, name] = evaluation_metering(evaluation)

    def comparability(self, needs: Needs) -> Comparability:
        """Of a value or a check."""
        if needs not in self._decided:
            self._decided[needs] = self._absence(needs.cells) or self._of_finished(needs)
        return self._decided[needs]

    def _absence(self, cells: frozenset[str]) -> Comparability | None:
        waiting = cells.difference(self._stored.attempts)
        if not waiting:
            return None
        if stale := sorted(waiting.intersection(self._stored.stale)):
            changes = listed(dict.fromkeys(change for cell in stale for change in self._stored.stale[cell]))
            verb = "is" if len(stale) == 1 else "are"
            reason = f"{_some(len(stale), len(cells))} {verb} stale: {changes}"
            if len(stale) > 1:
                reason = reason.replace(" its ", " their ")
            return Comparability(missing=reason, stale=reason)
        verb = "is" if len(waiting) == 1 else "are"
        return Comparability(missing=f"{_some(len(waiting), len(cells))} {verb} not finished")

    def _of_finished(self, needs: Needs) -> Comparability:
        cells = [self._stored.cells[cell] for cell in sorted(needs.cells)]
        objections, remarks = list(overridden_params(self._plan, needs.params)), []
        overrides = {key: value for cell in cells for key, value in cell.overrides.items()}
        harmless = overrides.keys() <= set(HARMLESS_TO_ACCURACY) and not any(c.command for c in cells)
        harmless = harmless or overrides.keys() <= {"seed"}
        changed = "shortened by --smoke" if self._plan.smoke else f"overridden: {describe(overrides)}"
        if not harmless or any(self._stored.cells[cell].overrides for cell, _ in needs.metered):
            objections.append(changed)
        elif (seeds := max(map(self._seeds_replaced, cells), default=0)) > 1:
            objections.append(f"{changed}, and one seed does not stand for the study's {seeds}")
        elif overrides:
            remarks.append(f"overridden: {describe(overrides)}")

        diverged = [cell.id for cell in cells if self._stored.attempts[cell.id].status == "diverged"]
        if diverged:
            noun = "seed" if len(self.by_seed(needs.cells)) == 1 else "cell"
            some = "training" if len(cells) == 1 else f"{len(diverged)} of {count(len(cells), noun)}"
            remarks.append(f"{some} diverged")
        rivals = not needs.scored.isdisjoint(diverged) and len(self.by_seed(needs.scored)) > 1

        self.read_meters(needs.metered)
        # An evaluation that is not stored has no entry. The value is then found to be missing.
        meterings = {pair: self._meterings[pair] for pair in needs.metered if pair in self._meterings}
        read = {pair: metering for pair, metering in meterings.items() if metering}
        spoiled = self._spoiled(read)
        if len(read) < len(meterings):
            spoiled.insert(0, "a cell has no energy readings")
        return Comparability(
            objections=(*objections, *spoiled, *self._too_brief(read)),
            spoiled=tuple(spoiled),
            remarks=tuple(remarks),
            hardware=frozenset().union(*(metering.hardware for metering in read.values())),
            sources=frozenset().union(*(metering.sources for metering in read.values())),
            conditions=frozenset(text for m in read.values() for text in (m.power_limit, m.torch) if text),
            diverged=tuple(diverged),
            against_diverged=rivals,
        )

    def _seeds_replaced(self, cell: Cell) -> int:
        """How many of the study's own seeds `--set seed` or `--smoke` made into this one cell."""
        if "seed" not in cell.overrides:
            return 0
        study, seeds = self._plan.study, set[str]()
        for experiment in map(study.experiments.__getitem__, cell.experiments):
            fixed = (study.defaults | experiment.set).get("seed", 0)
            seeds.update(map(str, experiment.grid.get("seed", [fixed])))
        return len(seeds)

    def _spoiled(self, meterings: dict[tuple[str, str], MeterSummary]) -> list[str]:
        if not meterings:
            return []
        cells, attempts, every = self._stored.cells, self._stored.attempts, meterings.values()
        sources = {metering.sources for metering in every}
        switched = any(len({part for part, _, _ in used}) < len(used) for used in sources)
        metered_gpu = all(any(part == "gpu" and sensor for part, _, sensor in used) for used in sources)
        # A study may set one precision against another, but `auto` must come to the same in all its cells.
        precisions: dict[tuple[object, ...], set[str]] = {}
        for (cell, name), metering in meterings.items():
            asked = name, cells[cell].settings.get("precision"), cells[cell].settings.get("pipeline")
            precisions.setdefault(asked, set()).update(metering.precisions)
        found = {
            "a cell diverged and stopped early, so its energy is that of part of a run": any(
                attempts[cell].status == "diverged"
                and (cells[cell].command or attempts[cell].epochs_done < cells[cell].settings["epochs"])
                for cell, name in meterings
                if name == FINAL
            ),
            "energy from different hardware": len({name for m in every for name in m.hardware}) > 1,
            "energy from different sources": len(sources) > 1 or switched,
            "energy under different power limits": len({metering.power_limit for metering in every}) > 1,
            "energy from different versions of torch": len({m.torch for m in every if m.torch}) > 1,
            "energy at different precisions": any(len(used) > 1 for used in precisions.values()),
            SHARED: any(metering.shared for metering in every),
            "no GPU counter, in a study that requires a GPU": self._plan.study.requires and not metered_gpu,
        }
        return [objection for objection, applies in found.items() if applies]

    def _too_brief(self, meterings: dict[tuple[str, str], MeterSummary]) -> Iterator[str]:
        cells, attempts = self._stored.cells, self._stored.attempts
        unsteady = [cell for (cell, _), m in meterings.items() if not m.steady and not cells[cell].command]
        # SQL over steady epochs would lose such a cell without a word.
        if any(attempts[cell].epochs_done > cells[cell].settings["meter_warmup_epochs"] for cell in unsteady):
            yield "a cell was stopped so often or so early that all its epochs are warm-up"
        long_enough = {cell for (cell, _), metering in meterings.items() if not metering.short}
        if any(cell not in long_enough for cell, _ in meterings):
            yield f"metered for under {LEAST_POOLED_SECONDS:g} s in all"
