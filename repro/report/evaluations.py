"""The evaluations of a study's trained networks, each with its score, its labels and its cost."""

from collections.abc import Sequence
from statistics import fmean

from repro.render.grid import Field, Grid
from repro.render.wording import noise, number, seeds_note, sentence
from repro.report.chart import Wording
from repro.report.curves import distinguishing, family, seed_groups
from repro.report.spending import metering, origin
from repro.report.tables import shortened
from repro.results import Results
from repro.store.evaluations import Missing
from repro.study.evaluations import FINAL
from repro.tables.comparability import Comparability, describe_meters
from repro.verdicts.seeds import mean_interval

_STORED = """
    SELECT cell_id, evaluation,
        any_value(value) FILTER (metric = 'accuracy' AND split = 'test'),
        any_value(value) FILTER (metric = 'alignment'),
        any_value(value) FILTER (metric = 'vci'),
        any_value(total_labels), any_value(joules), any_value(joules_with_training)
    FROM evaluations LEFT JOIN metrics USING (cell_id, evaluation) GROUP BY ALL
"""
SCORES = {"test accuracy (%)": 2, "alignment": 4, "VCI": 4}
KEYS = ["trained with", "evaluation"]


def _mean(values: Sequence[float | None], decimals: int, mark: str = "") -> Field:
    known = [float(value) for value in values if value is not None]
    if len(known) < len(values):
        return Field("")
    aside = noise(len(known), mean_interval(known), decimals) if len(known) > 1 else ""
    return Field(number(fmean(known), decimals) + mark, aside=aside)


def evaluations_grid(results: Results) -> Grid:
    """A row for each evaluation of each setting with a finished cell. A mean needs all its seeds."""
    stored, words = results.stored, Wording(results.plan)
    groups = seed_groups(results, (cell.id for cell in results.plan.cells if cell.evaluations))
    groups = [group for group in groups if not stored.attempts.keys().isdisjoint(group)]
    if not groups:
        return Grid("", [], [])
    values = {(cell, name): rest for cell, name, *rest in results.select(_STORED).rows}
    names = [name for name in distinguishing([[stored.cells[g[0]] for g in groups]]) if name != "method"]
    rows: list[list[str | Field]] = []
    meters: list[Comparability] = []
    seeds, gaps = [], dict[str, None]()
    for group in groups:
        first = stored.cells[group[0]]
        setting = words.setting([("method", family(first)), *((n, first.settings.get(n)) for n in names)])
        for name in first.evaluations:
            if not all((cell, name) in values for cell in group):
                found = [stored.evaluations(cell).get(name) for cell in group if cell in stored.attempts]
                missing = [one for one in found if isinstance(one, Missing)]
                gaps |= dict.fromkeys(one.reason for one in missing if one.state != "pending")
                stale = any(one.state == "stale" for one in missing) or not stored.stale.keys().isdisjoint(
                    group
                )
                absent = Field("stale", "stale") if stale else Field("not run", "absent")
                rows.append([setting, name, *[""] * len(SCORES), absent, absent, absent])
                continue
            *scores, labels, own, whole = zip(*(values[cell, name] for cell in group), strict=True)
            costs = []
            for joules, parts in ((own, [name]), (whole, [FINAL, name])):
                meters.append(meter := metering(results, group, parts))
                known = None not in joules and len(meter.hardware) == 1
                costs.append(_mean(joules, 1, "*" if meter.objections else "") if known else Field("unknown"))
            rows.append([setting, name, *map(_mean, scores, SCORES.values()), f"{max(labels):,}", *costs])
            seeds.append(len(group))

    unit = f"J, {origin(meters)}" if meters else "J"
    headings = [*KEYS, *SCORES, "labels in all", f"its energy ({unit})", f"with training ({unit})"]
    notes = [*seeds_note(seeds), *map(sentence, gaps)]
    if objections := dict.fromkeys(text for meter in meters for text in meter.objections):
        notes.append(f"* Not comparable: {'; '.join(objections)}.")
    notes += dict.fromkeys(f"Meters: {describe_meters(m.hardware, m.sources)}." for m in meters if m.sources)
    grid = Grid("", headings, rows, len(KEYS), notes)
    return shortened(
        grid.with_columns([c for c in range(len(headings)) if any(row[c].text for row in grid.fields)])
    )
