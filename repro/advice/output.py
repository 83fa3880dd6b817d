"""A recommendation as text to read."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction

from repro.advice.candidates import Candidate, Grounds, is_pretrained
from repro.advice.ranking import BreakEven
from repro.advice.recommendation import Recommendation
from repro.english import count, listed
from repro.render.grid import Field, Grid
from repro.render.terminal import Block, Paragraph
from repro.render.wording import noise, seeds_note, unit_for
from repro.study.evaluations import FINAL
from repro.study.settings import JOULES
from repro.tables.schema import describe


def as_blocks(answers: Sequence[Recommendation], left_out: Iterable[tuple[str, str, int]]) -> Iterator[Block]:
    """What `render.terminal.show` prints. `left_out` has a study, a reason and a number of candidates."""
    for answer in answers:
        yield from [*_answer(answer), ""]
    if len(answers) > 1:
        yield Paragraph(
            f"These {len(answers)} answers differ in study, data set, hardware, pipeline, meters, "
            "conditions or the split that chose, so they are not compared with each other."
        )
    for study, why, number in left_out:
        yield Paragraph(f"Left out of {study}: {count(number, 'candidate')} {why}.")


def _answer(found: Recommendation) -> list[Block]:
    grounds = found.grounds
    source = " (the paper's printed numbers, not measurements of yours)" if found.printed else ""
    basis = " and ".join(dict.fromkeys(word for one in found.shown for word in one.basis))
    conditions = [
        f"Hardware: {', '.join([grounds.hardware, *grounds.conditions])}. Pipeline: {grounds.pipeline}.",
        f"Energy: {basis}." if found.printed else f"Energy: {basis}. Meters: {grounds.meters}.",
        *dict.fromkeys(text for one in found.shown for text in one.assumptions),
        *_inference_sources(found),
    ]
    title = Field(f"# {found.plan.heading}: {grounds.dataset}{source}", "title")
    notes = [*_upper_bounds(found), *_certainty(found), *_labels(found), *_inferences(found)]
    blocks: list[Block] = [title, "", *map(Paragraph, _choice(found)), "", _table(found), ""]
    return [*blocks, *map(Paragraph, notes), "", *map(Paragraph, conditions), *_export(found)]


def digits(value: Fraction) -> str:
    return f"{float(value):,.0f}" if value >= 1000 else f"{float(value):.4g}"


def _energy(joules: Fraction, grounds: Grounds) -> str:
    unit = unit_for(joules)
    return f"{digits(joules / JOULES[unit])} {unit}" if grounds.in_joules else f"{digits(joules)} (no unit)"


def _megabytes(size: int | None) -> str:
    return "unknown" if size is None else f"{digits(Fraction(size, 10**6))} MB"


def route(one: Candidate) -> str:
    """How the backbone got its weights."""
    if one.settings["epochs"]:
        return (
            f"pretrained, {one.settings['method']}" if is_pretrained(one.settings) else one.settings["method"]
        )
    return "pretrained" if is_pretrained(one.settings) else "untrained"


def _images(one: Candidate) -> str:
    share, cap = f"{one.settings['fraction'] * 100:g}% of the data", one.settings.get("max_images")
    return f"{share} (at most {cap:,} images)" if cap else share


def _training_labels(one: Candidate) -> str:
    if not one.training_labels:
        return "no labels in training"
    if per_class := one.settings.get("labels_per_class"):
        return f"{count(per_class, 'label')} a class"
    return f"{one.label_share * 100:.3g}% of it labelled"


def _name(one: Candidate) -> str:
    settings = one.settings
    if settings["epochs"]:
        backbone = f"pretrained {settings['backbone']}" if is_pretrained(settings) else settings["backbone"]
        text = f"{settings['method']} on {backbone}, {_images(one)}, {_training_labels(one)}"
    else:
        text = f"{'pretrained ' if is_pretrained(settings) else ''}{settings['backbone']} with no training"
    if one.extras:
        text += f" ({describe(one.extras)})"
    return text if one.evaluation == FINAL else f"{text}, then {one.evaluation} ({one.kind})"


def _choice(found: Recommendation) -> list[str]:
    constraints, first, terms = found.constraints, found.shown[0], []
    if constraints.target is not None:
        terms.append(f"reaches {constraints.target:g}%")
    if constraints.budget is not None:
        terms.append(f"fits {_energy(constraints.budget, found.grounds)}")
    if constraints.memory is not None:
        terms.append(f"trains in {_megabytes(constraints.memory)}")
    accuracy = f"{first.accuracy:.2f}%"
    if first.validation is not None:
        accuracy = f"{first.validation:.2f}% on validation and {accuracy} on test,"
    cost = f"{'at most ' if first.upper_bound else ''}{_energy(constraints.total(first), found.grounds)}"
    if constraints.inferences:
        cost += f", with {count(int(constraints.inferences), 'inference')}"
    outcome = f"{_name(first)}: {accuracy} for {cost}."
    compared = f"{len(found.candidates)} compared"
    if found.may_be_better:
        compared += " by upper bounds on their energy"
    if not found.ranking:
        return [f"Nothing {listed(terms)}, of {compared}. The closest is", outcome]
    aim = "most accurate" if constraints.target is None else "cheapest"
    return [f"Of {compared}, the {aim} that {listed(terms)} is", outcome]


def _table(found: Recommendation) -> Grid:
    constraints, shown = found.constraints, found.shown
    unit = unit_for(constraints.total(shown[0]))
    scale, energy = (JOULES[unit], f"energy ({unit})") if found.grounds.in_joules else (1, "energy")
    remarks = [list(one.caveats) for one in shown]
    for one, own in zip(shown, remarks, strict=True):
        if found.within_noise(one):
            own.append(
                f"its {'accuracy' if constraints.target is None else 'energy'} is within noise of the best"
            )
    notes = list(dict.fromkeys(text for own in remarks for text in own))
    marks = {
        id(one): "".join(f"[{notes.index(t) + 1}]" for t in own)
        for one, own in zip(shown, remarks, strict=True)
    }

    def score(one: Candidate) -> Field:
        return Field(f"{one.score:.2f}", aside=noise(one.seeds, one.interval, 2))

    columns: dict[tuple[str, str], Callable[[Candidate], str | Field]] = {
        ("", "method"): lambda one: f"{route(one)} {describe(one.extras)}".strip(),
        ("", "backbone"): lambda one: one.settings["backbone"],
        ("", "classifier"): lambda one: "kNN" if one.evaluation == FINAL else one.evaluation,
        ("", "data"): lambda one: f"{one.settings['fraction'] * 100:g}%",
        ("", "labels"): lambda one: f"{constraints.labels(one):,}",
        ("", "epochs"): lambda one: f"{one.epochs:,}",
        ("accuracy (%)", found.grounds.chosen_on): score,
    }
    if found.grounds.chosen_on != "test":
        columns["accuracy (%)", "test"] = lambda one: f"{one.accuracy:.2f}"
    columns[energy, "training"] = lambda one: digits(one.training / scale)
    if any(one.adaptation for one in shown):
        columns[energy, "adaptation"] = lambda one: digits(one.adaptation / scale)
    columns[energy, "labelling"] = lambda one: digits(constraints.labelling(one) / scale)
    if constraints.inferences:
        columns[energy, "inference"] = lambda one: digits(constraints.use(one) / scale)
    columns[energy, "total"] = lambda one: (
        f"{'at most ' if one.upper_bound else ''}{digits(constraints.total(one) / scale)}"
    )
    if constraints.memory is not None:
        columns["", "memory"] = lambda one: _megabytes(one.peak_bytes)
    if notes:
        columns["", "see"] = lambda one: marks[id(one)]
    if found.printed:
        del columns["", "classifier"]
    rows = [[value(one) for value in columns.values()] for one in shown]
    numbered = [f"[{number}] {text}" for number, text in enumerate(notes, 1)]
    return Grid("", list(columns), rows, 2 if found.printed else 3, numbered, fit=True)


def _upper_bounds(found: Recommendation) -> Iterator[str]:
    if others := found.may_be_better:
        which = (
            "One candidate may be the better answer, since only an upper bound on its energy rules it out:"
        )
        if others[1:]:
            which = (
                f"{len(others):,} candidates may be the better answer, since only upper bounds on their "
                "energy rule them out. The most accurate is"
            )
        cost = _energy(found.constraints.total(others[0]), found.grounds)
        yield f"{which} {_name(others[0])}, with {others[0].score:.2f}% for at most {cost}."
    if bounded := sum(one.upper_bound for one in found.candidates):
        yield (
            f"Other programs were running while {count(bounded, 'candidate was', 'candidates were')} "
            "metered. The ranking, and the points at which it changes, take each upper bound as the energy."
        )


def _certainty(found: Recommendation) -> Iterator[str]:
    first, target = found.shown[0], found.constraints.target
    if found.printed:
        return
    if found.plan.smoke:
        yield "--smoke shortened these cells, so this does not say which is best in the whole study."
    if bounds := first.interval:
        yield from seeds_note(one.seeds for one in found.shown)
        if found.ranking and target is not None and bounds[0] < target:
            yield f"The first interval reaches below {target:g}%, so it meets the target only within noise."
    else:
        yield "It rests on one seed, so its lead may be noise."
    if close := sum(bool(found.within_noise(one)) for one in found.shown):
        runners_up = count(close, "runner-up is", "runners-up are")
        yield f"{runners_up} within the seeds' noise of it, so these runs do not show which is better."
    if found.grounds.chosen_on == "test":
        yield (
            "With no validation accuracy, it was chosen on the test images, which flatters it. "
            "Give the data set a val/ folder, or set validation_fraction."
        )


def _labels(found: Recommendation) -> Iterator[str]:
    constraints, first = found.constraints, found.shown[0]
    if not found.has_labels:
        yield "No candidate here trains on labels, so their cost changes nothing."
    elif not found.grounds.in_joules:
        yield "Labels are counted as free, since joules cannot be added to energy that has no unit."
    else:
        if found.label_cost:
            watts, seconds = map(digits, found.label_cost)
            yield f"A label costs {digits(constraints.label_joules)} J ({watts} W for {seconds} s, modelled)."
        else:
            yield "Labels are counted as free. Price them with --label-watts and --label-seconds."
        for (side, point), word in zip(found.label_break_evens.items(), ("Below", "Above"), strict=True):
            if point:
                at = "At" if side == "cheaper" and not point.at else word
                yield f"{at} {digits(point.at)} J a label, {_beyond(point)}."
            elif constraints.label_joules or side == "dearer":
                yield f"No {side} label changes the answer."
    split = found.grounds.chosen_on
    if constraints.choice_labels:
        yield f"Each candidate's labels include the {constraints.choice_labels:,} {split} labels that chose."
    elif len(found.candidates) > 1 and not found.printed:
        yield f"The {split} labels that chose are not charged, since these results do not count them."
    if (unpaid := first.total_labels - constraints.labels(first)) > 0:
        yield (
            f"Its kNN accuracy used {count(unpaid, 'label')} that training did not see. "
            "--count-knn-labels charges them."
        )


def _beyond(point: BreakEven) -> str:
    return f"the answer is {_name(point.to)}" if point.to else "nothing meets the constraint"


def _inferences(found: Recommendation) -> Iterator[str]:
    fewer, more = found.inference_break_evens.values()
    if fewer:
        yield f"Below {count(math.ceil(fewer.at), 'inference')}, {_beyond(fewer)}."
    if more:
        yield f"Above {count(math.floor(more.at), 'inference')}, {_beyond(more)}."
    if found.constraints.inferences and not (fewer or more):
        yield "No other number of inferences changes the answer."


def _inference_sources(found: Recommendation) -> Iterator[str]:
    networks = {one.network: one.inference for one in found.shown if one.inference}
    if not networks:
        return
    figures = [
        f"{'at most ' if use.shared else ''}{digits(use.joules)} J for {name}"
        + (f" (from {use.file})" if use.file else "")
        for name, use in networks.items()
    ]
    use = next(iter(networks.values()))  # they share their device and its meters
    device = "the device that ran `repro predict`" if use.file else "this machine"
    yield (
        f"One inference takes {listed(figures)}. That was {use.basis} on {device}"
        f"{f', {use.hardware}' if use.hardware else ''}. Meters: {use.meters}."
    )


def _export(found: Recommendation) -> list[Block]:
    if not found.ranking or not found.study_arguments:
        return []
    if not found.exportable:
        remedy = "Add `evaluations: {probe: {kind: linear}}` to the study, and run it again."
        if any(one.kind not in ("knn", "geometry") for one in found.ranking[0].cells[0].evaluations.values()):
            remedy = "No other classifier that was compared meets the constraints."
        return ["", Paragraph(f"A kNN vote cannot be exported. {remedy}")]
    lead = "To ship it, from its first seed:"
    if found.exportable is not found.ranking[0]:
        lead = f"A kNN vote cannot be exported. The best that can is {_name(found.exportable)}:"
    return ["", Paragraph(lead), Paragraph(found.export_command or "", "command", 2)]
