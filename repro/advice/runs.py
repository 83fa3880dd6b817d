"""Candidates from a study's stored cells and their evaluations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from repro.advice.candidates import (
    UPPER_BOUND,
    Candidate,
    Grounds,
    classifier_labels,
    common_settings,
    exact,
    is_pretrained,
    is_ranked,
    stops_on_validation,
)
from repro.results import Results
from repro.study.evaluations import FINAL, Knn
from repro.study.plan import Cell
from repro.study.tables import Column
from repro.tables.evidence import OTHER_HARDWARE, SHARED, Evidence, Status, energy_origin
from repro.tables.planning import PLAIN
from repro.tables.values import Entry

STALE = "with a stale result, which `repro run` renews"
DIVERGED = "with a cell that diverged"
NOT_RUN = "with a cell or an evaluation not run"
IMPOSSIBLE = "with an evaluation that cannot be computed"
UNKNOWN = "with unknown energy or accuracy"

FACTS = (
    "accuracy",
    "validation_accuracy",
    "total_labels",
    "train_images",
    "labelled_images",
    "epochs_done",
    "image_size",
    "images",
    "validation_images",
)
Means = Mapping[str, Entry]


def facts(results: Results, configurations: Sequence[Sequence[Cell]], evaluation: str) -> list[Means]:
    """For each configuration, what every candidate needs to know of it."""
    columns = [results.tables.means(name, configurations, evaluation) for name in FACTS]
    return [dict(zip(FACTS, entries, strict=True)) for entries in zip(*columns, strict=True)]


def from_runs(results: Results, selected: set[str]) -> Iterator[Candidate | str]:
    """Each candidate of a study that declares no advice, or the reason that it is left out."""
    batches: dict[tuple[str, str, str], list[list[Cell]]] = {}
    for cells in results.lineage.configurations.group(
        cell for cell in results.plan.cells if not cell.command
    ):
        evaluations = {name: one for cell in cells for name, one in cell.evaluations.items()}
        names = [name for name, one in evaluations.items() if is_ranked(one)]
        for name in [FINAL, *names] if any(cell.id in selected for cell in cells) else ():
            batches.setdefault((name, *_costs(cells[0], name)), []).append(cells)
    for (name, training, adaptation), configurations in batches.items():
        costs = (
            results.tables.means(v, configurations, name)
            for v in (training, adaptation, f"{training} + {adaptation}")
        )
        for cells, means, trained, adapted, whole in zip(
            configurations, facts(results, configurations, name), *costs, strict=True
        ):
            if reason := why_left_out(means, [whole]):
                yield reason
                continue
            yield replace(
                measured_candidate(
                    results, cells, cells, means, whole.evidence, PLAIN, exact(trained.value), name
                ),
                adaptation=exact(adapted.value),
                energy_noise=whole.noise,
            )


def _costs(cell: Cell, evaluation: str) -> tuple[str, str]:
    """The joules of training, and of classifying. A cell's own kNN costs the scoring after its last epoch."""
    adaptation = "last_eval_joules" if evaluation == FINAL else "joules"
    if not cell.settings["epochs"]:
        return "0", adaptation
    if not stops_on_validation(cell.settings):
        return "train_joules", adaptation
    # A cell that stops at an accuracy has to be scored after each epoch, so that is part of its training.
    return "train_joules + eval_joules" + (" - last_eval_joules" if evaluation == FINAL else ""), adaptation


def why_left_out(means: Means, others: Iterable[Entry]) -> str | None:
    """`others` are the values, besides its accuracy, that a candidate is made of."""
    evidence = Evidence.combined(entry.evidence for entry in (means["accuracy"], *others))
    validation = means["validation_accuracy"].evidence
    if Status.STALE in (evidence.status, validation.status):
        return STALE
    if evidence.diverged:
        return DIVERGED
    if reasons := evidence.reasons(Status.NOT_RUN):
        return IMPOSSIBLE if "cannot be computed" in reasons[0] else NOT_RUN
    if OTHER_HARDWARE in evidence.problems:
        return "metered on more than one kind of hardware"
    if evidence.withholds or any("not a number" in reason for reason in validation.reasons(Status.MISSING)):
        return UNKNOWN
    return next((f"with energy that is not comparable: {p.reason}" for p in evidence.unlike_energy), None)


def measured_candidate(
    results: Results,
    cells: Sequence[Cell],
    metered: Sequence[Cell],
    means: Means,
    energy: Evidence,
    column: Column,
    joules: Fraction,
    evaluation: str,
) -> Candidate:
    """`cells` gave the accuracy and `means`, and `metered` gave the joules of training."""
    settings, validation = common_settings(cells), means["validation_accuracy"]
    chooses = means["accuracy"] if validation.value is None else validation
    pipeline = metered[0].settings["pipeline"]
    images, labels = (round(means[name].value or 0) for name in ("train_images", "labelled_images"))
    # Format 1 did not record the size of the kNN bank.
    total_labels = means["total_labels"].value or classifier_labels(
        settings, Knn(), images, round(images / settings["fraction"])
    )
    peaks = [results.attempts[cell.id].peak_training_bytes or 0 for cell in cells]
    if evaluation != FINAL:
        stored = (results.tables.measurements.stored_evaluations(cell.id)[evaluation] for cell in cells)
        peaks += filter(None, (one.peak_training_bytes for one in stored))
    # A method's own label_fraction stays in its settings when labels_per_class takes its place.
    asked_share = None if settings.get("labels_per_class") else settings.get("label_fraction")

    basis, assumptions = [energy_origin([(column, energy)])], []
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
    both = Evidence.combined([means["accuracy"].evidence, energy])
    caveats = [UPPER_BOUND if reason == SHARED.reason else reason for reason in both.incomparable]
    chosen_on = "validation" if chooses is validation else "test"
    scored_images = means["validation_images" if chooses is validation else "images"].value
    return Candidate(
        Grounds(
            settings["dataset"],
            "".join(energy.hardware),
            pipeline,
            energy.meters,
            tuple(sorted(energy.conditions)),
            chosen_on,
        ),
        settings,
        means["accuracy"].value,
        joules,
        training_labels=labels,
        total_labels=round(total_labels),
        label_share=(asked_share or labels / images) if labels else 0.0,
        validation=validation.value,
        shared=SHARED in energy.problems,
        scored_images=scored_images and round(scored_images),
        image_size=round(means["image_size"].value),
        evaluation=evaluation,
        kind="knn" if evaluation == FINAL else cells[0].evaluations[evaluation].kind,
        peak_bytes=max(peaks) if all(peaks) else None,
        stopped_after=round(means["epochs_done"].value) if settings.get("stop_at") else None,
        cells=tuple(cells),
        seeds=chooses.seeds,
        score_noise=chooses.noise,
        basis=tuple(basis),
        assumptions=tuple(assumptions),
        caveats=(*caveats, *both.remarks),
    )
