"""What a value rests on, and the problems that keep it from being shown or judged."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from repro.english import count, listed
from repro.study.tables import Column

Source = tuple[str, str, bool]
"""A component, its counter or model, and whether that is a sensor."""


class Status(StrEnum):
    """What a problem makes of a value. The gravest is first."""

    STALE = "stale"
    NOT_RUN = "not_run"
    NOT_COMPARABLE = "not_comparable"
    MISSING = "missing"
    OK = "ok"


@dataclass(frozen=True)
class Problem:
    status: Status
    reason: str
    withholds: bool = True
    """The value is not shown either."""


def caveat(reason: str) -> Problem:
    """A problem with which a value is shown, but not judged."""
    return Problem(Status.NOT_COMPARABLE, reason, withholds=False)


SHARED = caveat("the device or host was shared (`energy_shared` in `results` marks the cells to run again)")
UNKNOWN_ENERGY = Problem(Status.NOT_COMPARABLE, "part of the energy is unknown")
OTHER_HARDWARE = Problem(Status.NOT_COMPARABLE, "energy from different hardware")


@dataclass(frozen=True)
class Metering:
    """How the energy of a training, or of an evaluation, was had."""

    hardware: frozenset[str]
    sources: frozenset[Source]
    conditions: tuple[tuple[str, str], ...]
    """What else must be alike, such as ("power limits", "a power limit of 100 W")."""
    precision: tuple[object, str | None]
    """What the settings asked for, and what that came to."""
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Evidence:
    """The facts about the cells behind a value. Those of several values combine into those of a claim."""

    cells: frozenset[str] = frozenset()
    unfinished: frozenset[str] = frozenset()
    changes: frozenset[tuple[str, str]] = frozenset()
    """Each stale cell, with what has changed."""
    diverged: frozenset[str] = frozenset()
    meterings: frozenset[Metering] = frozenset()
    environments: frozenset[tuple[str, str]] = frozenset()
    """Each script's experiment, with the packages that a cell of it ran with."""
    downloads: frozenset[tuple[object, str]] = frozenset()
    """The first weights that cells asked for, each with the digest of those that they got."""
    own_problems: tuple[Problem, ...] = ()
    own_remarks: tuple[str, ...] = ()
    diverged_score: bool = False
    """It reads the score of a cell that diverged."""
    reported_cost: bool = False
    """Its energy or time is a script's own number, which no meter of ours gave."""
    lone_seed: bool = False
    """It has only the first of several planned seeds."""

    @classmethod
    def combined(cls, parts: Iterable["Evidence"]) -> "Evidence":
        parts = list({id(part): part for part in parts}.values())
        if len(parts) == 1:
            return parts[0]
        merged: dict[str, Any] = {}
        for field in fields(cls):
            values = [getattr(part, field.name) for part in parts]
            if isinstance(field.default, frozenset):
                merged[field.name] = frozenset().union(*values)
            elif isinstance(field.default, tuple):
                merged[field.name] = tuple(dict.fromkeys(item for value in values for item in value))
            else:
                merged[field.name] = any(values)
        return cls(**merged)

    def with_problems(self, *problems: Problem) -> "Evidence":
        return replace(self, own_problems=(*self.own_problems, *problems)) if problems else self

    def with_remark(self, remark: str) -> "Evidence":
        return replace(self, own_remarks=(*self.own_remarks, remark))

    @cached_property
    def problems(self) -> list[Problem]:
        of_meterings = sorted({p for metering in self.meterings for p in metering.problems}, key=repr)
        found = dict.fromkeys([*self._absences(), *self.own_problems, *of_meterings, *self.unlike_energy])
        if len(dict(self.downloads)) < len(self.downloads):
            found[caveat("its cells started from different downloads of the pretrained weights")] = None
        return sorted(found, key=lambda problem: list(Status).index(problem.status))

    @property
    def status(self) -> Status:
        return self.problems[0].status if self.problems else Status.OK

    @property
    def awaited(self) -> bool:
        """Whether something must run before there is a value."""
        return self.status in (Status.STALE, Status.NOT_RUN)

    @property
    def withholds(self) -> bool:
        return any(problem.withholds for problem in self.problems)

    def reasons(self, status: Status) -> list[str]:
        """Those of the problems of this status, if it is the gravest."""
        return [p.reason for p in self.problems if p.status == status] if status == self.status else []

    @property
    def incomparable(self) -> list[str]:
        return self.reasons(Status.NOT_COMPARABLE)

    @property
    def remarks(self) -> list[str]:
        remarks = list(self.own_remarks)
        if self.diverged:
            remarks.append(f"{'training' if len(self.cells) == 1 else self._some(self.diverged)} diverged")
        if changed := self._changed_packages():
            remarks.append(f"its cells ran with different versions of {changed}")
        return [] if self.awaited else remarks

    @property
    def hardware(self) -> frozenset[str]:
        return frozenset(name for metering in self.meterings for name in metering.hardware)

    @property
    def sources(self) -> frozenset[Source]:
        return frozenset(source for metering in self.meterings for source in metering.sources)

    @property
    def conditions(self) -> frozenset[str]:
        return frozenset(text for metering in self.meterings for _, text in metering.conditions if text)

    @property
    def meters(self) -> str:
        """Each component's source, in words."""
        return ", ".join(
            f"{part} unknown"
            if source == "none"
            else f"{part} {'measured' if sensor else 'modelled'} by {source}"
            for part, source, sensor in sorted(self.sources)
        )

    @property
    def meters_and_hardware(self) -> str:
        meters = "as the script reported it" if self.reported_cost else self.meters
        return f"{meters}, on {' and '.join(sorted(self.hardware))}"

    def _some(self, cells: frozenset[str]) -> str:
        return "its cell" if len(self.cells) == 1 else f"{len(cells):,} of {count(len(self.cells), 'cell')}"

    def _absences(self) -> Iterable[Problem]:
        if stale := frozenset(cell for cell, _ in self.changes):
            changes = listed(sorted({change for _, change in self.changes}))
            verb, changes = ("is", changes) if len(stale) == 1 else ("are", changes.replace("its ", "their "))
            yield Problem(Status.STALE, f"{self._some(stale)} {verb} stale: {changes}")
        if self.unfinished:
            verb = "is" if len(self.unfinished) == 1 else "are"
            yield Problem(Status.NOT_RUN, f"{self._some(self.unfinished)} {verb} not finished")

    def _changed_packages(self) -> str:
        """The packages in which two cells of one script's experiment differ."""
        by_experiment: dict[str, list[set[tuple[str, str]]]] = {}
        for experiment, packages in self.environments:
            by_experiment.setdefault(experiment, []).append(set(json.loads(packages).items()))
        names = {
            name for used in by_experiment.values() for name, _ in set.union(*used) - set.intersection(*used)
        }
        return listed([*sorted(names)[:5], *(["others"] if len(names) > 5 else [])])

    @property
    def unlike_energy(self) -> Iterable[Problem]:
        """The ways in which its cells were not metered alike."""
        if len(self.hardware) > 1:
            yield OTHER_HARDWARE
        components = [component for component, _, _ in self.sources]
        if len({metering.sources for metering in self.meterings}) > 1 or len(set(components)) < len(
            components
        ):
            yield caveat("energy from different sources")
        conditions = {condition for metering in self.meterings for condition in metering.conditions}
        kinds = [kind for kind, _ in conditions]
        yield from (caveat(f"energy under different {k}") for k in sorted(set(kinds)) if kinds.count(k) > 1)
        # A study may set one precision against another, but `auto` must come to the same in all its cells.
        precisions = {metering.precision for metering in self.meterings if metering.precision[1]}
        if len(dict(precisions)) < len(precisions) or any("; " in str(used) for _, used in precisions):
            yield caveat("energy at different precisions")
        if self.meterings and self._changed_packages():
            yield caveat("energy from different environments")


def energy_origin(values: Iterable[tuple[Column, Evidence]]) -> str:
    """How energy values were had: `measured`, `partly modelled`, `modelled`, `estimated` or `not metered`.

    A script's own are `reported`. Only a sensor's joules or a clock's seconds, with nothing added, are
    measured. With no readings at all, the word is what it would be if sensors gave them.
    """
    sensors, assumed, absent = set[bool](), False, False
    for column, evidence in values:
        if evidence.reported_cost:
            return "reported"
        sensors.update(sensor for part, _, sensor in evidence.sources if column.component in (None, part))
        assumed = assumed or bool(column.assumes)
        absent = absent or (bool(evidence.sources) and column.component != "clock")
    if sensors == {False}:
        return "modelled"
    if assumed:
        return "estimated"
    if absent and not sensors:  # such as the GPU of a run on the CPU
        return "not metered"
    return "partly modelled" if False in sensors else "measured"
