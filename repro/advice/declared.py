"""Candidates from the rows of the tables that a study's `advice:` names, measured or printed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from repro.advice.candidates import (
    NAMING,
    Candidate,
    Grounds,
    classifier_labels,
    common_settings,
    exact,
    is_ranked,
    varying,
)
from repro.advice.runs import facts, measured_candidate, why_left_out
from repro.errors import InputError
from repro.results import Results
from repro.study.advice import AdviceTable
from repro.study.evaluations import FINAL, Knn
from repro.study.methods import METHODS
from repro.study.plan import Cell, Plan
from repro.study.settings import JOULES
from repro.tables.figures import require_numbers
from repro.tables.lineage import Lineage
from repro.tables.names import COSTS
from repro.tables.schema import ColumnSchema, Key, TableSchema, require_known
from repro.tables.seeds import Noise
from repro.tables.values import Entry, TableValues

Scored = tuple[frozenset[str], str]  # the cells behind an accuracy, and their evaluation


def from_tables(results: Results, selected: set[str], printed: bool) -> list[Candidate | str]:
    """A candidate for each row of the tables that the study names for advice, or why it is left out.

    Rows with the same cells' accuracy count once.
    """
    found: dict[Scored, Candidate | str] = {}
    assert results.plan.study.advice
    for name, declared in results.plan.study.advice.tables.items():
        values = (results.printed_tables if printed else results.tables).get(
            name, [declared.accuracy, declared.energy]
        )
        for scored, candidate in _of_table(results, values, declared, selected, printed):
            if not isinstance(found.get(scored), Candidate):
                found[scored] = candidate
    return list(found.values())


def _of_table(
    results: Results, values: TableValues, declared: AdviceTable, selected: set[str], printed: bool
) -> Iterator[tuple[Scored, Candidate | str]]:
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
    evaluations = [_evaluation(values.table, scored, row.key) for row in rows]
    known = {} if printed else {name: facts(results, configurations, name) for name in set(evaluations)}
    for number, (row, cells, evaluation) in enumerate(zip(rows, configurations, evaluations, strict=True)):
        accuracy, energy = row.entries[scored.name], row.entries[column.name]
        ids, metered = (scored.cells(row.key), evaluation), behind(energy, column.cells(row.key))
        if evaluation != FINAL and not is_ranked(cells[0].evaluations[evaluation]):
            yield ids, "with no accuracy on its own data set"
        elif printed and (accuracy.value is None or energy.value is None):
            yield ids, "not printed"
        elif not printed and (reason := why_left_out(known[evaluation][number], [accuracy, energy])):
            yield ids, reason
        elif not cells[0].settings["epochs"] and evaluation == FINAL:
            yield ids, "untrained"
        elif printed:
            yield ids, _printed(plan, cells, evaluation, declared, accuracy.value, exact(energy.value))
        elif len({cell.settings["pipeline"] for cell in metered}) != 1:
            yield ids, "metered in more than one pipeline"
        else:
            scale = JOULES[declared.unit] * _scale(plan, declared, cells[0].settings)
            means, joules = {**known[evaluation][number], "accuracy": accuracy}, exact(energy.value) * scale
            one = measured_candidate(
                results, cells, metered, means, energy.evidence, column.declared, joules, evaluation
            )
            assumptions = one.assumptions
            reads_it = _evaluation(values.table, column, row.key) == evaluation
            if evaluation != FINAL and not (reads_it and column.names.intersection(COSTS["evaluations"])):
                assumptions += (
                    f"The energy of '{evaluation}' is not counted: '{column.name}' leaves it out.",
                )
            yield ids, replace(one, energy_noise=_scaled(energy.noise, float(scale)), assumptions=assumptions)


def _evaluation(table: TableSchema, column: ColumnSchema, key: Key) -> str:
    """The one that a column reads in a row."""
    return column.declared.evaluation or dict(zip(table.keys, key, strict=True)).get("evaluation") or FINAL


def _not_metered(plan: Plan, table: str, column: str) -> InputError:
    return InputError(
        f"{plan.places['advice']}: advice: '{column}' of '{table}' does not come from the meter."
    )


def _scaled(noise: Noise | None, factor: float) -> Noise | None:
    return Noise(lambda: noise.draws() * factor) if noise else None


def _printed(
    plan: Plan,
    cells: Sequence[Cell],
    evaluation: str,
    declared: AdviceTable,
    accuracy: float,
    energy: Fraction,
) -> Candidate:
    assert plan.study.advice and plan.study.advice.printed
    settings, classifier = common_settings(cells), cells[0].evaluations.get(evaluation, Knn())
    paper, dataset, method = plan.study.advice.printed, settings["dataset"], settings["method"]
    place = f"{plan.places['advice']}: advice"
    require_known(place, "in `train_images`", [dataset], paper.train_images)
    require_known(place, "a built-in method, so --printed cannot count its labels", [method], METHODS)
    if settings.get("labels_per_class") or getattr(classifier, "labels_per_class", None):
        raise InputError(f"{place}: --printed cannot count labels_per_class, since it knows no classes.")
    share = 0.0
    if METHODS[method].uses_labels or METHODS[method].semi_supervised:
        share = settings.get("label_fraction") or 1.0
    images = round(settings["fraction"] * paper.train_images[dataset])
    labels = round(share * images)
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
        training_labels=labels,
        total_labels=max(
            labels, classifier_labels(settings, classifier, images, paper.train_images[dataset])
        ),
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
        for key in () if table.choice else table.rows:
            mixed = varying([cells[cell].settings for cell in accuracy.cells(key)])
            if named := [setting for setting in (*NAMING, "label_fraction", "epochs") if setting in mixed]:
                raise InputError(
                    f"{place}: a row of '{name}' mixes cells that differ in '{named[0]}'. "
                    f"Make it a key, or give the column '{declared.accuracy}' its own `from`."
                )
    if advice.printed and not any(lineage.tables[name].declared.reference for name in advice.tables):
        raise InputError(f"{place}: `printed` needs a table that has a `reference`.")
