"""How well a study's networks score: each evaluation with its labels and cost, and the confusion matrices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from repro.accuracy import in_words
from repro.english import count
from repro.render.grid import Field, Grid
from repro.render.layout import entry_field, evidence_notes, without_unrun
from repro.render.summary import FEW_ROWS
from repro.render.wording import seeds_note, sentence, unit_for
from repro.report.chart import Wording
from repro.report.curves import distinguishing, family
from repro.report.tables import shortened
from repro.results import Results
from repro.study.evaluations import FINAL
from repro.study.plan import Cell
from repro.study.settings import JOULES
from repro.tables.evidence import Status, energy_origin
from repro.tables.names import OF_EVALUATION, gives
from repro.tables.planning import PLAIN
from repro.tables.values import Entry

# Each value's heading and decimals.
COLUMNS = {
    "accuracy": ("test accuracy (%)", 2),
    "balanced_accuracy": ("balanced (%)", 2),
    "alignment": ("alignment", 4),
    "vci": ("VCI", 4),
    "total_labels": ("labels in all", 0),
    "joules": ("its energy ({})", None),
    "joules_with_training": ("with training ({})", None),
}
MOST_MATRICES, MOST_CLASSES, MOST_MISTAKES = 40, 20, 15


@dataclass(frozen=True)
class Classifier:
    """One way to classify with one cell's network."""

    name: str
    accuracy: str
    confusion: Grid | None


def _names(results: Results, groups: list[list[Cell]]) -> list[str]:
    """What tells each configuration from the others."""
    words, firsts = Wording(results.plan), [group[0] for group in groups]
    names = [name for name in distinguishing([firsts]) if name != "method"]
    return [
        words.setting([("method", family(cell)), *((name, cell.settings.get(name)) for name in names)])
        for cell in firsts
    ]


def evaluations_grid(results: Results) -> Grid:
    """A row for each evaluation of each configuration with a finished cell."""
    groups = results.lineage.configurations.group(cell for cell in results.plan.cells if cell.evaluations)
    groups = [group for group in groups if any(cell.id in results.attempts for cell in group)]
    totals = results.tables.means("total_joules", groups) if groups else []
    unit = unit_for(min((entry.value for entry in totals if entry.value), default=0))
    names, found = _names(results, groups), _entries(results, groups, JOULES[unit])
    entries = [entry for row in found.values() for entry in row.values()]
    several_seeds = any((entry.seeds or 0) > 1 for entry in entries)
    rows, notes = [], seeds_note(entry.seeds for entry in entries)
    for (number, name), row in sorted(found.items(), key=lambda item: item[0][0]):
        fields = [
            entry_field(row[v], decimals, several_seeds and v != "total_labels") if v in row else Field("")
            for v, (_, decimals) in COLUMNS.items()
        ]
        if "majority_accuracy" in row and row["accuracy"].value <= row["majority_accuracy"].value:
            fields[0] = replace(fields[0], text=f"{fields[0].text}†")
            notes.insert(0, "† Naming the commonest class would reach this.")
        rows.append([Field(names[number]), Field(name), *fields])
    metered = [(PLAIN, entry.evidence) for entry in entries if entry.evidence.sources]
    unit = f"{unit}, {energy_origin(metered)}" if metered else unit
    headings = ["trained with", "evaluation", *(heading.format(unit) for heading, _ in COLUMNS.values())]
    notes += evidence_notes(entry.evidence for entry in entries)
    problems = (problem for entry in entries for problem in entry.evidence.own_problems)
    notes += (sentence(problem.reason) for problem in problems if problem.status == Status.NOT_RUN)
    grid = Grid("", headings, rows, 2, list(dict.fromkeys(notes))).without_empty_columns()
    return shortened(without_unrun(grid, "Not run") if len(rows) > FEW_ROWS else grid)


def _entries(
    results: Results, groups: list[list[Cell]], unit: float
) -> dict[tuple[int, str], dict[str, Entry]]:
    """Each evaluation's values, by the number of its configuration and its name. `unit` is in joules."""
    found: dict[tuple[int, str], dict[str, Entry]] = {}
    for name in dict.fromkeys(name for group in groups for name in group[0].evaluations):
        kinds = {
            n: cell.evaluations[name].kind for n, (cell, *_) in enumerate(groups) if name in cell.evaluations
        }
        for value in (*COLUMNS, "majority_accuracy"):
            numbers = [n for n, kind in kinds.items() if value in OF_EVALUATION or gives(kind, value)]
            sql = f"{value} / {unit}" if value.startswith("joules") else value
            entries = results.tables.means(sql, [groups[n] for n in numbers], name) if numbers else []
            for number, entry in zip(numbers, entries, strict=True):
                if entry.value is not None or not value.endswith("_accuracy"):  # older results lack these
                    found.setdefault((number, name), {})[value] = entry
    return found


def classifiers(results: Results) -> list[Classifier]:
    """The kNN and each evaluation of each configuration's first finished seed, if they stored a confusion."""
    finished = (cell for cell in results.plan.cells if cell.id in results.attempts and not cell.command)
    groups, found = results.lineage.configurations.group(finished), list[Classifier]()
    for (cell, *_), setting in zip(groups, _names(results, groups), strict=True):
        metrics: dict[str, dict[str, float]] = {}
        for row in results.tables.measurements.metric_rows(cell.id):
            if row["split"] == "test":
                metrics.setdefault(row["evaluation"], {})[row["metric"]] = row["value"]
        if "accuracy" in results.stored.stale_metrics(cell.id):
            del metrics[FINAL]
        for evaluation, own in metrics.items():
            if "majority_accuracy" in own:
                name = (
                    f"{setting}, seed {cell.settings['seed']}, {'kNN' if evaluation == FINAL else evaluation}"
                )
                matrix = _confusion(own) if len(found) < MOST_MATRICES else None
                found.append(Classifier(name, in_words(own), matrix))
    return found


def _confusion(metrics: Mapping[str, float]) -> Grid:
    """A class may hold a slash, so the names are put together and never taken apart."""
    true = [name.removeprefix("accuracy/") for name in metrics if name.startswith("accuracy/")]
    counts = {pair: int(metrics.get(f"confusion/{pair[0]}/{pair[1]}", 0)) for pair in product(true, true)}
    notes = []
    if others := int(metrics["images"]) - sum(counts.values()):
        notes.append(f"Not shown: {count(others, 'image')} taken for a class that has no test image.")
    if len(true) > MOST_CLASSES:
        mistakes = sorted(
            (pair for pair in counts if counts[pair] and pair[0] != pair[1]), key=lambda p: -counts[p]
        )
        worst = [[*pair, f"{counts[pair]:,}"] for pair in mistakes[:MOST_MISTAKES]]
        return Grid("", ["class", "taken for", "images"], worst, 2, ["The commonest mistakes.", *notes])
    rows = []
    for one in true:
        fields = [
            Field(f"{counts[one, b]:,}", "hit" if b == one else "zero" * (not counts[one, b])) for b in true
        ]
        rows.append([Field(one), *fields, Field(f"{metrics[f'accuracy/{one}']:.1f}")])
    return Grid("", [("", "class"), *(("taken for", one) for one in true), ("", "right (%)")], rows, 1, notes)
