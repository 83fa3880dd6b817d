"""Candidates from the rows of the tables that a study's `advice:` names, measured or printed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from repro.advice.candidates import NAMING, Candidate, Grounds, bank_size, common_settings, exact, varying
from repro.advice.runs import facts, measured_candidate, why_left_out
from repro.errors import InputError
from repro.results import Results
from repro.study.advice import AdviceTable
from repro.study.evaluations import FINAL
from repro.study.methods import METHODS
from repro.study.plan import Cell, Plan
from repro.study.settings import JOULES
from repro.tables.figures import require_numbers
from repro.tables.lineage import Lineage
from repro.tables.schema import require_known
from repro.tables.seeds import Noise
from repro.tables.values import Entry, TableValues


def from_tables(results: Results, selected: set[str], printed: bool) -> list[Candidate | str]:
    """A candidate for each row of the tables that the study names for advice, or why it is left out.

    Rows with the same cells' accuracy count once.
    """
    found: dict[frozenset[str], Candidate | str] = {}
    assert results.plan.study.advice
    for name, declared in results.plan.study.advice.tables.items():
        values = (results.printed_tables if printed else results.tables).get(
            name, [declared.accuracy, declared.energy]
        )
        for cells, candidate in _of_table(results, values, declared, selected, printed):
            if not isinstance(found.get(cells), Candidate):
                found[cells] = candidate
    return list(found.values())


def _of_table(
    results: Results, values: TableValues, declared: AdviceTable, selected: set[str], printed: bool
) -> Iterator[tuple[frozenset[str], Candidate | str]]:
    plan, columns = results.plan, values.table.columns
    scored, column = columns[declared.accuracy], columns[declared.energy]
    if not (printed or values.is_energy(column)):
        raise _not_metered(plan, values.table.name, column.name)
    rows = [
        row
        for row in values.rows
        if scored.cells(row.key) and selected & (scored.cells(row.key) | column.cells(row.key))
    ]
    by_id = {cell.id: cell for cell in plan.cells}

    def behind(entry: Entry, planned: frozenset[str]) -> list[Cell]:
        return [cell for cell in by_id.values() if cell.id in (entry.cells or planned)]

    configurations = [behind(row.entries[scored.name], scored.cells(row.key)) for row in rows]
    evaluation = scored.declared.evaluation or FINAL
    known = [] if printed else facts(results, configurations, evaluation)
    for number, (row, cells) in enumerate(zip(rows, configurations, strict=True)):
        ids, accuracy, energy = scored.cells(row.key), row.entries[scored.name], row.entries[column.name]
        metered = behind(energy, column.cells(row.key))
        if printed and (accuracy.value is None or energy.value is None):
            yield ids, "not printed"
        elif not printed and (reason := why_left_out(known[number], [accuracy, energy])):
            yield ids, reason
        elif not cells[0].settings["epochs"]:
            yield ids, "untrained"
        elif printed:
            yield ids, _printed(plan, common_settings(cells), declared, accuracy.value, exact(energy.value))
        elif len({cell.settings["pipeline"] for cell in metered}) != 1:
            yield ids, "metered in more than one pipeline"
        else:
            scale = JOULES[declared.unit] * _scale(plan, declared, cells[0].settings)
            means, joules = {**known[number], "accuracy": accuracy}, exact(energy.value) * scale
            one = measured_candidate(
                results, cells, metered, means, energy.evidence, column.declared, joules, evaluation
            )
            yield ids, replace(one, energy_noise=_scaled(energy.noise, float(scale)))


def _not_metered(plan: Plan, table: str, column: str) -> InputError:
    return InputError(
        f"{plan.places['advice']}: advice: '{column}' of '{table}' does not come from the meter."
    )


def _scaled(noise: Noise | None, factor: float) -> Noise | None:
    return Noise(lambda: noise.draws() * factor) if noise else None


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
        Grounds(dataset, paper.hardware, "authors' own", "as in the paper", in_joules=bool(paper.unit)),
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
            raise _not_metered(plan, name, declared.energy)
        if (unit := energy.declared.unit) in JOULES and unit != declared.unit:
            raise InputError(f"{place}: '{declared.energy}' of '{name}' is in {unit}, not {declared.unit}.")
        for key in table.rows:
            mixed = varying([cells[cell].settings for cell in accuracy.cells(key)])
            for setting in (
                s for s in (*NAMING, "label_fraction", "epochs") if s in mixed and not table.choice
            ):
                raise InputError(
                    f"{place}: a row of '{name}' mixes cells that differ in '{setting}'. "
                    f"Make it a key, or give the column '{declared.accuracy}' its own `from`."
                )
    if advice.printed and not any(lineage.tables[name].declared.reference for name in advice.tables):
        raise InputError(f"{place}: `printed` needs a table that has a `reference`.")
