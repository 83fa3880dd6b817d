"""The evaluations of a study's trained networks, each with its score, its labels and its cost."""

from repro.render.grid import Field, Grid
from repro.render.layout import entry_field, evidence_notes
from repro.render.wording import sentence
from repro.report.chart import Wording
from repro.report.curves import distinguishing, family
from repro.report.tables import shortened
from repro.results import Results
from repro.tables.evidence import Status, energy_origin
from repro.tables.names import gives
from repro.tables.planning import PLAIN
from repro.tables.values import Entry

# Each value's heading and decimals.
SCORES = {"accuracy": ("test accuracy (%)", 2), "alignment": ("alignment", 4), "vci": ("VCI", 4)}
COSTS = {
    "total_labels": ("labels in all", 0),
    "joules": ("its energy ({})", 1),
    "joules_with_training": ("with training ({})", 1),
}
KEYS = ["trained with", "evaluation"]


def evaluations_grid(results: Results) -> Grid:
    """A row for each evaluation of each configuration with a finished cell."""
    groups = results.lineage.configurations.group(cell for cell in results.plan.cells if cell.evaluations)
    groups = [group for group in groups if any(cell.id in results.attempts for cell in group)]
    if not groups:
        return Grid("", [], [])
    found: dict[tuple[int, str], dict[str, Entry]] = {
        (n, name): {} for n, g in enumerate(groups) for name in g[0].evaluations
    }
    for name in dict.fromkeys(name for _, name in found):
        for value in SCORES | COSTS:
            kinds = {n: groups[n][0].evaluations[name].kind for n, other in found if other == name}
            numbers = [n for n, kind in kinds.items() if value in COSTS or gives(kind, value)]
            for number, entry in zip(
                numbers, results.tables.means(value, [groups[n] for n in numbers], name), strict=True
            ):
                found[number, name][value] = entry

    words, columns = Wording(results.plan), SCORES | COSTS
    names = [name for name in distinguishing([[group[0] for group in groups]]) if name != "method"]
    entries = [entry for row in found.values() for entry in row.values()]
    several_seeds = any((entry.seeds or 0) > 1 for entry in entries)
    rows: list[list[str | Field]] = []
    for (number, name), row in found.items():
        first = groups[number][0]
        setting = words.setting([("method", family(first)), *((n, first.settings.get(n)) for n in names)])
        fields = [
            entry_field(row[v], decimals, several_seeds and v != "total_labels") if v in row else ""
            for v, (_, decimals) in columns.items()
        ]
        rows.append([setting, name, *fields])
    metered = [(PLAIN, entry.evidence) for entry in entries if entry.evidence.sources]
    headings = [
        *KEYS,
        *(
            heading.format(f"J, {energy_origin(metered)}" if metered else "J")
            for heading, _ in columns.values()
        ),
    ]
    waiting = (
        problem.reason
        for entry in entries
        for problem in entry.evidence.own_problems
        if problem.status == Status.NOT_RUN
    )
    notes = [*evidence_notes(entries), *map(sentence, dict.fromkeys(waiting))]
    grid = Grid("", headings, rows, len(KEYS), notes)
    return shortened(
        grid.with_columns([c for c in range(len(headings)) if any(row[c].text for row in grid.fields)])
    )
