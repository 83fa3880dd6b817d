"""Where a report's numbers come from: cells, machines, software, meters and digests."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from repro.english import count, listed
from repro.render.grid import Grid
from repro.render.listing import figure
from repro.report.statement import meters_in_words
from repro.report.tables import shortened
from repro.results import Results
from repro.store.attempts import Attempt
from repro.store.numbers import numbers_of, usual_name
from repro.study.bundled import published_folder

MOST_NUMBERS = 6
_CORES = re.compile(r" \((\d+) cores?\)")


@dataclass(frozen=True)
class Machine:
    """One machine with one set of packages, and the cells that ran on it."""

    cells: int
    facts: dict[str, list[str]]


@dataclass(frozen=True)
class Provenance:
    experiments: list[tuple[str, bool, int, int]]
    """Name, whether it is optional, and its finished and planned cells."""
    machines: list[Machine]
    data: dict[tuple[str, ...], str]
    """The classes, counts and files left out of each data set, with its name."""
    energy: str
    """How each component's joules were had."""
    digests: list[tuple[str, str]]
    notes: Counter[str]
    attempts: list[Attempt]
    cells: Grid
    repeats: Grid

    @property
    def hardware(self) -> list[str]:
        return sorted({machine.facts["Hardware"][0] for machine in self.machines})

    @property
    def dates(self) -> str:
        first, last = min(a.started_at for a in self.attempts), max(a.updated_at for a in self.attempts)
        return " to ".join(dict.fromkeys([first[:10], last[:10]]))


def _machines(results: Results) -> list[Machine]:
    """Another number of cores, precision or commit is listed within a machine, and makes no new one."""
    groups: dict[tuple[tuple[str, str], ...], list[Attempt]] = {}
    for attempt in results.attempts.values():
        packages = json.loads(attempt.packages or "{}")
        for machine in dict.fromkeys(_CORES.sub("", name) for name in _each(attempt.hardware or "unknown")):
            facts = {
                "Hardware": machine,
                "Driver": attempt.driver,
                "Power limit": attempt.power_limit_watts and f"{attempt.power_limit_watts:g} W",
                "Their packages" if _is_script(results, attempt) else "Packages": ", ".join(
                    f"{name} {version}" for name, version in packages.items() if version
                ),
            }
            known = tuple((name, str(fact)) for name, fact in facts.items() if fact)
            groups.setdefault(known, []).append(attempt)
    return [
        Machine(len(group), {name: [fact] for name, fact in known} | _variations(results, group))
        for known, group in groups.items()
    ]


def _is_script(results: Results, attempt: Attempt) -> bool:
    return bool(results.stored.cells[attempt.cell_id].command)


def _facts(results: Results, attempt: Attempt) -> Iterator[tuple[str, Iterable[str]]]:
    yield "Cores", sorted(set(_CORES.findall(attempt.hardware or "")))
    yield "Precision", _each(attempt.precision_used)
    if (energy := results.tables.measurements.energy(attempt.cell_id))["sources"]:
        yield "Meters", [meters_in_words([energy]) + ", shared with other work" * bool(energy["shared"])]
    if _is_script(results, attempt):
        edits = f", with edits to {listed(attempt.script_edits)}" if attempt.script_edits else ", unedited"
        yield "Their commit", [attempt.script_commit + edits if attempt.script_commit else "not recorded"]
    else:
        yield "Code", _each(attempt.code_version)


def _variations(results: Results, attempts: list[Attempt]) -> dict[str, list[str]]:
    found: dict[str, Counter[str]] = {}
    for attempt in attempts:
        for name, own in _facts(results, attempt):
            found.setdefault(name, Counter()).update(own)
    return {
        name: [
            f"{value} ({count(n, 'cell')})" if len(values) > 1 else value for value, n in values.most_common()
        ]
        for name, values in found.items()
        if values
    }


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


def _attempts_grid(results: Results, attempts: Iterable[Attempt]) -> Grid:
    rows = []
    for attempt in attempts:
        cell, result = results.stored.cells[attempt.cell_id], figure(attempt.accuracy)
        if cell.command:
            numbers = {usual_name(name): value for name, value in numbers_of(attempt, cell).values.items()}
            result = ", ".join(f"{name} {figure(numbers[name])}" for name in list(numbers)[:MOST_NUMBERS])
        marks = {
            "counts": attempt is results.attempts[cell.id] and results.stored.states[cell.id].results[1:],
            "published": results.with_published and attempt.folder.is_relative_to(published_folder()),
        }
        status = ", ".join([attempt.status, *(mark for mark, applies in marks.items() if applies)])
        when = attempt.updated_at[:16].replace("T", " ")
        rows.append([cell.id, when, attempt.hardware or "", status, attempt.script_command or "", result])
    result = "Result" if any(cell.command for cell in results.plan.cells) else "Accuracy"
    headings = ["Cell", "Finished (UTC)", "Hardware", "Status", "Their command", result]
    return shortened(Grid("", headings, rows, len(headings) - 1).without_empty_columns())


def trace_back(results: Results) -> Provenance:
    plan, attempts = results.plan, results.attempts
    results.tables.measurements.read_energy(attempts)
    experiments = []
    for name, experiment in plan.study.experiments.items():
        done = [cell.id in attempts for cell in plan.cells if name in cell.experiments]
        experiments.append((name, experiment.optional, sum(done), len(done)))
    digests = {
        subject: digest
        for cell in plan.cells
        for name, subject in (cell.subjects() if cell.id in attempts and not cell.command else {}).items()
        if (digest := getattr(attempts[cell.id], name))
    }
    repeated = [state.results for state in results.stored.states.values() if state.results[1:]]
    return Provenance(
        experiments=experiments,
        machines=_machines(results),
        data={
            tuple(attempts[cell.id].data_summary): cell.settings["dataset"]
            for cell in plan.cells
            if cell.id in attempts and attempts[cell.id].data_summary
        },
        energy=meters_in_words(map(results.tables.measurements.energy, attempts), named=False),
        digests=[(_without_paths(subject), digest) for subject, digest in sorted(digests.items())],
        notes=Counter(note for attempt in attempts.values() for note in attempt.notes),
        attempts=list(attempts.values()),
        cells=_attempts_grid(results, attempts.values()),
        repeats=_attempts_grid(results, (a for own in repeated for a in own)),
    )
