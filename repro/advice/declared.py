"""Candidates from the rows of the tables that a study's `advice:` names, measured or printed."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from repro.advice.candidates import NAMING, Candidate, Setup, bank_size, common_settings, exact, varying
from repro.advice.runs import Scores, measured_candidate, why_unscored, why_unsound
from repro.errors import InputError
from repro.results import Results
from repro.study.advice import AdviceTable
from repro.study.evaluations import FINAL
from repro.study.methods import METHODS
from repro.study.plan import Plan
from repro.study.settings import JOULES
from repro.tables.compute import Entry
from repro.tables.figures import require_known, require_numbers
from repro.tables.lineage import Lineage


def from_tables(results: Results, scores: Scores, selected: set[str], printed: bool) -> list[Candidate | str]:
    """The same for each row of the declared tables. Rows with the same cells' accuracy count once."""
    plan, found = results.plan, dict[frozenset[str], Candidate | str]()
    assert plan.study.advice
    for name, declared in plan.study.advice.tables.items():
        sheet = (results.printed if printed else results.measured)[name]
        column = sheet.table.columns[declared.energy]
        for row in sheet.rows:
            ids, metered_ids = sheet.table.columns[declared.accuracy].cells(row.key), column.cells(row.key)
            if not ids or isinstance(found.get(ids), Candidate) or not selected & (ids | metered_ids):
                continue
            accuracy, energy = row.entries[declared.accuracy], row.entries[declared.energy]
            cells, metered = ([cell for cell in plan.cells if cell.id in own] for own in (ids, metered_ids))
            rows = [scores.get((cell.id, FINAL), {}) for cell in cells]
            if printed and (accuracy.value is None or energy.value is None):
                found[ids] = "not printed"
            elif obstacle := (
                (None if printed else why_unscored(results, ids, FINAL, rows))
                or why_unsound(accuracy.comparability, [accuracy.value])
                or why_unsound(energy.comparability, [energy.value])
            ):
                found[ids] = obstacle
            elif not cells[0].settings["epochs"]:
                found[ids] = "untrained"
            elif printed:
                found[ids] = _printed(
                    plan, common_settings(cells), declared, accuracy.value, exact(energy.value)
                )
            elif len({cell.settings["pipeline"] for cell in metered}) != 1:
                found[ids] = "metered in more than one pipeline"
            else:
                scale = JOULES[declared.unit] * _scale(plan, declared, cells[0].settings)
                first, second = accuracy.comparability, energy.comparability
                both = replace(second, objections=first.objections + second.objections, remarks=first.remarks)
                one = measured_candidate(
                    results,
                    cells,
                    metered,
                    rows,
                    both,
                    column.declared,
                    accuracy.value,
                    exact(energy.value) * scale,
                )
                found[ids] = replace(
                    one,
                    seed_scores=_by_seed(accuracy) if one.validation is None else one.seed_scores,
                    seed_joules=tuple(value * float(scale) for value in _by_seed(energy)),
                )
    return list(found.values())


def _by_seed(entry: Entry) -> tuple[float, ...]:
    sample = entry.sample
    if sample is None or sample.chooses or sample.position is not None:
        return (entry.value,)
    return tuple(value * sample.scale for value in sample.values)


def _printed(
    plan: Plan, settings: Mapping[str, Any], declared: AdviceTable, accuracy: float, energy: Fraction
) -> Candidate:
    assert plan.study.advice and plan.study.advice.printed
    paper, dataset, method = plan.study.advice.printed, settings["dataset"], settings["method"]
    place = f"{plan.places['advice']}: advice"
    require_known(place, "in `train_images`", [dataset], paper.train_images)
    require_known(place, "a built-in method, so --printed cannot count its labels", [method], METHODS)
    share = 0.0
    if METHODS[method].uses_labels or METHODS[method].model_fields["label_fraction"].default:
        share = settings.get("label_fraction") or 1.0
    images = round(settings["fraction"] * paper.train_images[dataset])
    scale, assumptions = _scale(plan, declared, settings), []
    if paper.unit:
        energy *= JOULES[paper.unit] * scale
    else:
        span = "a whole run" if scale == 1 else f"{settings['epochs'] / scale} of {settings['epochs']} epochs"
        assumptions.append(f"The paper prints no unit, so energy is given as printed, for {span}.")
    return Candidate(
        Setup(dataset, paper.hardware, "authors' own", "as in the paper", in_joules=bool(paper.unit)),
        settings,
        accuracy,
        energy,
        training_labels=round(share * images),
        total_labels=bank_size(settings, images, paper.train_images[dataset]),
        label_share=share,
        basis=("printed", "extrapolated") if paper.unit and scale > 1 else ("printed",),
        assumptions=tuple(assumptions),
    )


def _scale(plan: Plan, declared: AdviceTable, settings: Mapping[str, Any]) -> Fraction:
    """From the epochs that the energy column is for, to those that gave the accuracy."""
    if declared.epochs is None:
        return Fraction(1)
    epochs = plan.study.params[declared.epochs] if isinstance(declared.epochs, str) else declared.epochs
    return settings["epochs"] / exact(epochs)


def check_advice(lineage: Lineage) -> None:
    """Refuse an `advice:` block that its tables cannot serve, with its file and line."""
    plan, advice = lineage.plan, lineage.plan.study.advice
    if advice is None:
        return
    place, cells = f"{plan.places['advice']}: advice", {cell.id: cell for cell in plan.cells}
    require_known(place, "a table", advice.tables, lineage.tables)
    for name, declared in advice.tables.items():
        table = lineage.tables[name]
        require_numbers(place, table, [declared.accuracy, declared.energy])
        accuracy, energy = table.columns[declared.accuracy], table.columns[declared.energy]
        if any(cells[cell].command for cell in table.cells):
            raise InputError(f"{place}: '{name}' reads a command's cells, whose labels cannot be counted.")
        if isinstance(declared.epochs, str):
            positive = [param for param, value in plan.study.params.items() if value > 0]
            require_known(place, "a number of epochs, or a param above 0", [declared.epochs], positive)
        if not energy.energy:
            raise InputError(f"{place}: '{declared.energy}' of '{name}' does not come from the meter.")
        if (unit := energy.declared.unit) in JOULES and unit != declared.unit:
            raise InputError(f"{place}: '{declared.energy}' of '{name}' is in {unit}, not {declared.unit}.")
        for key in table.rows:
            mixed = varying([cells[cell].settings for cell in accuracy.cells(key)])
            for setting in (s for s in (*NAMING, "label_fraction", "epochs") if s in mixed):
                raise InputError(
                    f"{place}: a row of '{name}' mixes cells that differ in '{setting}'. "
                    f"Make it a key, or give the column '{declared.accuracy}' its own `from`."
                )
    if advice.printed and not any(lineage.tables[name].declared.reference for name in advice.tables):
        raise InputError(f"{place}: `printed` needs a table that has a `reference`.")
