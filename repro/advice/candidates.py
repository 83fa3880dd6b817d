"""The candidates for advice: each way to train and classify, from runs or from a paper's printed tables."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain, product
from statistics import mean
from typing import Any

from repro.analysis.figures import require_known, require_numbers
from repro.analysis.results import Results
from repro.analysis.tables.comparability import Comparability, describe_meters, energy_origin
from repro.analysis.tables.compute import Entry
from repro.analysis.tables.lineage import Lineage
from repro.analysis.tables.metering import SHARED
from repro.analysis.tables.schema import Needs
from repro.errors import InputError
from repro.study.advice import AdviceTable
from repro.study.evaluations import FINAL
from repro.study.methods import METHODS
from repro.study.plan import Cell, Plan
from repro.study.settings import JOULES, RUN_ONLY, Settings
from repro.study.tables import Column
from repro.study.values import show

REPEATS = {"seed", *(name for name, info in Settings.model_fields.items() if RUN_ONLY in info.metadata)}
NAMING = ("dataset", "method", "backbone", "fraction")
STALE = "with a stale result, which `repro run` renews"
DIVERGED = "with a cell that diverged"
NOT_RUN = "with a cell or an evaluation not run"
UNKNOWN = "with unknown energy or accuracy"

# A row for each cell and evaluation. What a cell's own kNN costs is the scoring after its last epoch.
SCORES = f"""
    SELECT cell_id, evaluation, test, validation, if(epochs_done = 0, 0, train_joules) AS training,
        if(evaluation = '{FINAL}', last_scoring, e.joules) AS adaptation,
        if(evaluation = '{FINAL}', r.total_labels, e.total_labels) AS total_labels,
        e.peak_training_bytes AS peak_bytes, shared_epochs, epochs_done
    FROM (SELECT cell_id, epochs_done, train_joules, total_labels FROM results) r
    JOIN (
        SELECT cell_id, evaluation, any_value(value) FILTER (split = 'test') AS test,
            any_value(value) FILTER (split = 'validation') AS validation
        FROM metrics WHERE metric = 'accuracy' GROUP BY ALL
    ) USING (cell_id)
    LEFT JOIN evaluations e USING (cell_id, evaluation)
    LEFT JOIN (
        SELECT cell_id, epoch AS epochs_done, if(count(joules) = count(*), sum(joules), NULL) AS last_scoring
        FROM energy WHERE phase = 'eval' AND in_total GROUP BY ALL
    ) USING (cell_id, epochs_done)
    LEFT JOIN (
        SELECT cell_id, count(DISTINCT epoch) AS shared_epochs
        FROM energy WHERE phase = 'train' AND in_total AND shared GROUP BY ALL
    ) USING (cell_id)
"""

Scores = Mapping[tuple[str, str], Mapping[str, Any]]


@dataclass(frozen=True)
class Setup:
    """What candidates must have in common to be compared."""

    dataset: str
    hardware: str
    pipeline: str
    meters: str
    conditions: tuple[str, ...] = ()
    chosen_on: str = "test"  # or "validation", wherever there is such a split
    in_joules: bool = True  # false for printed energy that has no unit


@dataclass(frozen=True)
class Candidate:
    """Cells that differ only in their seed, with one of their evaluations. Its numbers are their means."""

    setup: Setup
    settings: Mapping[str, Any]
    accuracy: float  # on the test split
    training: Fraction  # joules, if the setup has a unit
    training_labels: int
    total_labels: int  # those and the classifier's, each image counted once
    label_share: float  # of the images that it trained on
    validation: float | None = None
    adaptation: Fraction = Fraction(0)  # the joules of the evaluation
    evaluation: str = FINAL
    kind: str = "knn"
    peak_bytes: int | None = None
    cells: tuple[Cell, ...] = ()
    seed_scores: tuple[float, ...] = ()  # each cell's accuracy on the split that chooses
    seed_joules: tuple[float, ...] = ()
    basis: tuple[str, ...] = ()  # how the energy was had: measured, modelled, extrapolated and so on
    assumptions: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    extras: Mapping[str, Any] = field(default_factory=dict)  # the settings that tell it from its namesakes

    @property
    def score(self) -> float:
        """The accuracy by which it is chosen."""
        return self.accuracy if self.validation is None else self.validation


def exact(value: float) -> Fraction:
    """The number as it is written, so that 0.26 kWh is within a budget of 260 Wh."""
    return Fraction(repr(value))


def varying(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The settings in which these cells differ, other than the seed."""
    names = dict.fromkeys(name for one in settings for name in one if name not in REPEATS)
    return [name for name in names if len({show(one.get(name)) for one in settings}) > 1]


def gather(
    results: Results, only: Sequence[str] = (), printed: bool = False
) -> tuple[dict[Setup, list[Candidate]], Counter[str]]:
    """The candidates that can be compared with each other, and how many were left out for each reason.

    A candidate with a cell in `only` keeps all its seeds.
    """
    plan, advice = results.plan, results.plan.study.advice
    if printed and not (advice and advice.printed):
        raise InputError(f"--printed: {plan.study.name} does not declare `advice:` with `printed:` in it.")
    unselected = not only and all(experiment.optional for experiment in plan.study.experiments.values())
    selected = {cell.id for cell in (plan.cells if unselected else plan.select(only))}
    check_advice(results.lineage)
    scores = {}
    if not printed and any(cell.id in results.attempts and not cell.command for cell in plan.cells):
        scores = {(row["cell_id"], row["evaluation"]): row for row in results.query(SCORES).to_pylist()}
    found = (
        _from_tables(results, scores, selected, printed) if advice else _from_runs(results, scores, selected)
    )
    setups, left_out = defaultdict(list), Counter[str]()
    for candidate in found:
        if isinstance(candidate, str):
            left_out[candidate] += 1
        else:
            setups[candidate.setup].append(candidate)
    return {setup: _told_apart(candidates) for setup, candidates in setups.items()}, left_out


def _from_runs(results: Results, scores: Scores, selected: set[str]) -> Iterator[Candidate | str]:
    """Each candidate of a study that declares no advice, or the reason that it is left out."""
    every = results.stored.cells
    results.evidence.read_meters((cell, FINAL) for cell in selected)
    for ids in results.evidence.by_seed(cell for cell in every if not every[cell].command):
        cells = [every[cell] for cell in ids]
        kinds = {FINAL: "knn"} | {name: one.kind for cell in cells for name, one in cell.evaluations.items()}
        for name, kind in kinds.items():
            if kind != "geometry" and selected.intersection(ids):
                yield _evaluated(results, cells, name, kind, [scores.get((cell, name), {}) for cell in ids])


def _evaluated(
    results: Results, cells: Sequence[Cell], name: str, kind: str, rows: Sequence[Mapping[str, Any]]
) -> Candidate | str:
    ids = frozenset(cell.id for cell in cells)
    if obstacle := _unscored(results, ids, name, rows):
        return obstacle
    comparability = results.evidence.comparability(Needs(ids, ids, frozenset(product(ids, (FINAL, name)))))
    # `run` does not repeat a cell for a shared warm-up, so that only spoils one with no other epoch.
    if any(row["shared_epochs"] == row["epochs_done"] for row in rows):
        comparability = replace(comparability, spoiled=(SHARED,))
    elif any(row["shared_epochs"] for row in rows):
        comparability = replace(
            comparability, remarks=(*comparability.remarks, "the machine was shared during a warm-up epoch")
        )
    parts = [[row[part] for row in rows] for part in ("test", "training", "adaptation")]
    if obstacle := _obstacle(comparability, chain(*parts)):
        return obstacle
    accuracy, training, adaptation = map(mean, parts)
    return replace(
        _measured(
            results, cells, cells, rows, comparability, Column.model_validate({}), accuracy, exact(training)
        ),
        adaptation=exact(adaptation),
        evaluation=name,
        kind=kind,
        seed_joules=tuple(row["training"] + row["adaptation"] for row in rows),
    )


def _from_tables(
    results: Results, scores: Scores, selected: set[str], printed: bool
) -> list[Candidate | str]:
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
                (None if printed else _unscored(results, ids, FINAL, rows))
                or _obstacle(accuracy.comparability, [accuracy.value])
                or _obstacle(energy.comparability, [energy.value])
            ):
                found[ids] = obstacle
            elif not cells[0].settings["epochs"]:
                found[ids] = "untrained"
            elif printed:
                found[ids] = _printed(plan, _common(cells), declared, accuracy.value, exact(energy.value))
            elif len({cell.settings["pipeline"] for cell in metered}) != 1:
                found[ids] = "metered in more than one pipeline"
            else:
                scale = JOULES[declared.unit] * _scale(plan, declared, cells[0].settings)
                first, second = accuracy.comparability, energy.comparability
                both = replace(second, objections=first.objections + second.objections, remarks=first.remarks)
                one = _measured(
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
    if sample is None or sample.position is not None:
        return (entry.value,)
    return tuple(value * sample.scale for value in sample.values)


def _unscored(
    results: Results, cells: Collection[str], name: str, rows: Sequence[Mapping[str, Any]]
) -> str | None:
    """Why not all of these cells have a sound accuracy from this evaluation, if they do not."""
    stored = results.stored
    finished = stored.attempts.keys() & cells
    if name == FINAL:
        stale = any(
            metric.endswith("accuracy") for cell in finished for metric in stored.stale_metrics.get(cell, ())
        )
    else:
        stale = any(getattr(stored.evaluations(cell).get(name), "state", "") == "stale" for cell in finished)
    if stale or stored.stale.keys() & cells:
        return STALE
    if any(stored.attempts[cell].status == "diverged" for cell in finished):
        return DIVERGED
    if not all(rows):
        return NOT_RUN
    return UNKNOWN if any(math.isnan(row["validation"] or 0) for row in rows) else None


def _obstacle(comparability: Comparability, numbers: Iterable[float | None]) -> str | None:
    if comparability.missing:
        return STALE if comparability.stale else NOT_RUN
    if comparability.diverged:
        return DIVERGED
    if len(comparability.hardware) > 1:
        return "metered on more than one kind of hardware"
    if not all(number is not None and math.isfinite(number) for number in numbers):
        return UNKNOWN
    if comparability.spoiled:
        return f"with energy that is not comparable: {comparability.spoiled[0]}"
    return None


def _measured(
    results: Results,
    cells: Sequence[Cell],
    metered: Sequence[Cell],
    rows: Sequence[Mapping[str, Any]],
    comparability: Comparability,
    column: Column,
    accuracy: float,
    joules: Fraction,
) -> Candidate:
    """`cells` gave the accuracy and `rows`, and `metered` gave the joules of training."""
    settings, attempts = _common(cells), [results.attempts[cell.id] for cell in cells]
    chosen_on = "test" if any(row["validation"] is None for row in rows) else "validation"
    seed_scores = tuple(row[chosen_on] for row in rows)
    hardware, pipeline = "".join(comparability.hardware), metered[0].settings["pipeline"]
    meters = describe_meters(comparability.hardware, comparability.sources).removesuffix(f", on {hardware}")
    images = round(mean(attempt.train_images or 0 for attempt in attempts))
    labels = round(mean(attempt.labelled_images or 0 for attempt in attempts))
    # An earlier release did not record the size of the kNN bank.
    bank = _bank(settings, images, round(images / settings["fraction"]))
    peaks = [attempt.peak_training_bytes or 0 for attempt in attempts]

    basis, assumptions = [energy_origin([(column, comparability)])], []
    if column.assumes:
        assumptions.append(f"Energy assumes {column.assumes}.")
    if (length := min(cell.settings["epochs"] for cell in metered)) < settings["epochs"]:
        basis.append("extrapolated")
        assumptions.append(
            f"Energy is extrapolated from {length:,} metered epochs to {settings['epochs']:,}."
        )
    if settings.get("pipeline") != pipeline:
        assumptions.append(f"Accuracy comes from separate runs, in the {settings.get('pipeline')} pipeline.")
    if is_pretrained(settings):
        assumptions.append("The energy that made the pretrained weights is not counted.")
    return Candidate(
        Setup(
            settings["dataset"],
            hardware,
            pipeline,
            meters,
            tuple(sorted(comparability.conditions)),
            chosen_on,
        ),
        settings,
        accuracy,
        joules,
        training_labels=labels,
        total_labels=round(mean(row["total_labels"] or bank for row in rows)),
        label_share=(settings.get("label_fraction") or labels / images) if labels else 0.0,
        validation=mean(seed_scores) if chosen_on == "validation" else None,
        peak_bytes=max(*peaks, *(row["peak_bytes"] or 0 for row in rows)) if all(peaks) else None,
        cells=tuple(cells),
        seed_scores=seed_scores,
        basis=tuple(basis),
        assumptions=tuple(assumptions),
        caveats=tuple(dict.fromkeys((*comparability.objections, *comparability.remarks))),
    )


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
        total_labels=_bank(settings, images, paper.train_images[dataset]),
        label_share=share,
        basis=("printed", "extrapolated") if paper.unit and scale > 1 else ("printed",),
        assumptions=tuple(assumptions),
    )


def is_pretrained(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("pretrained") or settings.get("weights"))


def _common(cells: Sequence[Cell]) -> dict[str, Any]:
    mixed = {*varying([cell.settings for cell in cells]), *REPEATS} - {*NAMING, "epochs"}
    return {name: value for name, value in cells[0].settings.items() if name not in mixed}


def _scale(plan: Plan, declared: AdviceTable, settings: Mapping[str, Any]) -> Fraction:
    """From the epochs that the energy column is for, to those that gave the accuracy."""
    if declared.epochs is None:
        return Fraction(1)
    epochs = plan.study.params[declared.epochs] if isinstance(declared.epochs, str) else declared.epochs
    return settings["epochs"] / exact(epochs)


def _bank(settings: Mapping[str, Any], images: int, available: int) -> int:
    if settings.get("knn_bank") == "full":
        return min(available, settings.get("max_images") or available)
    return images


def _told_apart(candidates: list[Candidate]) -> list[Candidate]:
    def name(one: Candidate) -> tuple[Any, ...]:
        return (*(one.settings[setting] for setting in NAMING), one.label_share, one.evaluation)

    namesakes = defaultdict(list)
    for one in candidates:
        namesakes[name(one)].append(one.settings)
    extras = {key: varying(group) for key, group in namesakes.items()}
    return [replace(c, extras={key: c.settings.get(key) for key in extras[name(c)]}) for c in candidates]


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
