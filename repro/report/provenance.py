"""Where a report's numbers come from: cells, machines, software, meters and digests."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from repro.english import count, listed
from repro.results import Results
from repro.store.attempts import Attempt

_METERS = """
    SELECT coalesce(hardware, 'unknown hardware'), component, source, measured,
        count(DISTINCT cell_id), count(DISTINCT cell_id) FILTER (shared)
    FROM energy WHERE phase IN ('train', 'eval') GROUP BY ALL ORDER BY ALL
"""
_CORES = re.compile(r" \((\d+) cores?\)")


@dataclass(frozen=True)
class MeterUse:
    hardware: str
    component: str
    source: str
    sensor: bool
    cells: int
    shared: int

    @property
    def basis(self) -> str:
        return "unknown" if self.source == "none" else "measured" if self.sensor else "modelled"


@dataclass(frozen=True)
class Machine:
    """One machine with one set of packages, and the cells that ran on it."""

    cells: int
    facts: dict[str, str]


@dataclass(frozen=True)
class Provenance:
    experiments: list[tuple[str, bool, int, int]]
    """Name, whether it is optional, and its finished and planned cells."""
    machines: list[Machine]
    data: dict[tuple[str, ...], str]
    """The classes, counts and files left out of each data set, with its name."""
    meters: list[MeterUse]
    digests: list[tuple[str, str]]
    notes: Counter[str]
    attempts: list[Attempt]

    @property
    def hardware(self) -> list[str]:
        return sorted({machine.facts["Hardware"] for machine in self.machines})

    @property
    def dates(self) -> str:
        first, last = min(a.started_at for a in self.attempts), max(a.updated_at for a in self.attempts)
        return " to ".join(dict.fromkeys([first[:10], last[:10]]))

    @property
    def energy(self) -> str:
        parts = sorted({(meter.component.upper(), meter.basis) for meter in self.meters})
        return ", ".join(map(" ".join, parts))


def _machines(attempts: Iterable[Attempt]) -> list[Machine]:
    """Another number of cores, precision or commit is listed within a machine, and makes no new one."""
    groups: dict[tuple[tuple[str, str], ...], list[Attempt]] = {}
    for attempt in attempts:
        packages = json.loads(attempt.packages or "{}")
        for machine in dict.fromkeys(_CORES.sub("", name) for name in _each(attempt.hardware or "unknown")):
            facts = {
                "Hardware": machine,
                "Driver": attempt.driver,
                "Power limit": attempt.power_limit_watts and f"{attempt.power_limit_watts:g} W",
                "Packages": ", ".join(f"{name} {version}" for name, version in packages.items() if version),
            }
            known = tuple((name, str(fact)) for name, fact in facts.items() if fact)
            groups.setdefault(known, []).append(attempt)
    return [Machine(len(group), dict(known) | _variations(group)) for known, group in groups.items()]


def _variations(attempts: list[Attempt]) -> dict[str, str]:
    found = {
        "Cores": [sorted(set(_CORES.findall(attempt.hardware or ""))) for attempt in attempts],
        "Precision": [_each(attempt.precision_used) for attempt in attempts],
        "Code": [_each(attempt.code_version) for attempt in attempts],
    }
    facts = {}
    for name, lists in found.items():
        values = Counter(value for values in lists for value in values)
        if len(values) > 1:
            facts[name] = listed(f"{value} ({count(cells, 'cell')})" for value, cells in values.most_common())
        elif values:
            (facts[name],) = values
    return facts


def _each(recorded: str | None) -> list[str]:
    """A resumed attempt records each machine and commit that it ran on."""
    return recorded.split("; ") if recorded else []


def _without_paths(subject: str) -> str:
    """A report gets passed on, so it names folders and files, and not where they lie."""
    kind, _, names = subject.partition(":")
    first, *files = names.split(" + ")
    if kind == "folder":
        kind, first = "data", PurePath(first).name
    return " + ".join([f"{kind}:{first}", *(PurePath(name).name for name in files)])


def trace_back(results: Results) -> Provenance:
    plan, attempts = results.plan, results.attempts
    experiments = []
    for name, experiment in plan.study.experiments.items():
        done = [cell.id in attempts for cell in plan.cells if name in cell.experiments]
        experiments.append((name, experiment.optional, sum(done), len(done)))
    digests = {
        subject: digest
        for cell in plan.cells
        for name, subject in (cell.subjects() if cell.id in attempts else {}).items()
        if (digest := getattr(attempts[cell.id], name)) and not subject.startswith("command:")
    }
    return Provenance(
        experiments=experiments,
        machines=_machines(attempts.values()),
        data={
            tuple(attempts[cell.id].data_summary): cell.settings["dataset"]
            for cell in plan.cells
            if cell.id in attempts and attempts[cell.id].data_summary
        },
        meters=[MeterUse(*row) for row in results.select(_METERS).rows],
        digests=[(_without_paths(subject), digest) for subject, digest in sorted(digests.items())],
        notes=Counter(note for attempt in attempts.values() for note in attempt.notes),
        attempts=list(attempts.values()),
    )
