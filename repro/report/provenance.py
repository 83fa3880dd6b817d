"""Where a report's numbers come from: cells, machines, software, meters and digests."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

from repro.analysis.results import Results
from repro.store.attempts import Attempt

_METERS = """
    SELECT coalesce(hardware, 'unknown hardware'), component, source, measured,
        count(DISTINCT cell_id), count(DISTINCT cell_id) FILTER (shared)
    FROM energy WHERE phase IN ('train', 'eval') GROUP BY ALL ORDER BY ALL
"""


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
class Provenance:
    experiments: list[tuple[str, bool, int, int]]
    """Name, whether it is optional, and its finished and planned cells."""
    setups: Counter[tuple[tuple[str, str], ...]]
    """Named facts, and how many cells have them."""
    meters: list[MeterUse]
    digests: dict[str, str]
    notes: Counter[str]
    attempts: list[Attempt]

    @property
    def hardware(self) -> list[str]:
        """A resumed attempt names each machine that it ran on."""
        return sorted(
            {name for a in self.attempts for name in (a.hardware or "unknown hardware").split("; ")}
        )

    @property
    def dates(self) -> str:
        first, last = min(a.started_at for a in self.attempts), max(a.updated_at for a in self.attempts)
        return " to ".join(dict.fromkeys([first[:10], last[:10]]))

    @property
    def energy(self) -> str:
        parts = sorted({(meter.component.upper(), meter.basis) for meter in self.meters})
        return ", ".join(map(" ".join, parts))


def _setup(attempt: Attempt) -> tuple[tuple[str, str], ...]:
    packages = json.loads(attempt.packages or "{}")
    facts = {
        "Hardware": attempt.hardware,
        "Driver": attempt.driver,
        "Power limit": attempt.power_limit_watts and f"{attempt.power_limit_watts:g} W",
        "Precision": attempt.precision_used,
        "Code": attempt.code_version,
        "Packages": ", ".join(f"{name} {version}" for name, version in packages.items() if version),
    }
    return tuple((name, str(fact)) for name, fact in facts.items() if fact)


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
        if (digest := getattr(attempts[cell.id], name))
    }
    return Provenance(
        experiments=experiments,
        setups=Counter(map(_setup, attempts.values())),
        meters=[MeterUse(*row) for row in results.query(_METERS).rows],
        # A report gets passed on, so it names a folder of images and not where that lies.
        digests={
            f"data:{PurePath(subject[7:]).name}" if subject.startswith("folder:") else subject: digest
            for subject, digest in sorted(digests.items())
        },
        notes=Counter(note for attempt in attempts.values() for note in attempt.notes),
        attempts=list(attempts.values()),
    )
