"""The recommendation for one data set and machine, as a record for JSON and as text to read."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from repro.advice.candidates import Candidate, Grounds, is_pretrained
from repro.advice.constraints import Constraints
from repro.advice.ranking import BreakEven, break_even, closest, ranked, within_noise
from repro.english import count, listed
from repro.errors import InputError
from repro.render.grid import Field, Grid
from repro.render.terminal import Block, Paragraph
from repro.render.wording import noise, seeds_note, unit_for
from repro.study.evaluations import FINAL
from repro.study.plan import Plan
from repro.study.settings import JOULES
from repro.tables.schema import describe

RUNNERS_UP = 4


@dataclass
class Recommendation:
    """The ranking of candidates that share their grounds."""

    plan: Plan
    candidates: Sequence[Candidate]
    constraints: Constraints
    label_cost: tuple[Fraction, Fraction] | None  # watts and seconds
    study_arguments: Sequence[str]  # what names this study and its results in a command; none if it cannot

    def __post_init__(self) -> None:
        self.grounds: Grounds = self.candidates[0].grounds
        self.printed = "printed" in self.candidates[0].basis
        self.has_labels = any(map(self.constraints.labels, self.candidates))
        if not self.grounds.in_joules and self.constraints.label_joules and self.has_labels:
            raise InputError(
                "The paper prints its energy with no unit, so the joules of labels cannot be added to it. "
                "Give --label-watts 0, or leave out --printed."
            )
        self.ranking = ranked(self.candidates, self.constraints)
        self.shown = self.ranking[: 1 + RUNNERS_UP] or [closest(self.candidates, self.constraints)]
        self.exportable = next((one for one in self.ranking if one.kind != "knn"), None)

    @cached_property
    def break_evens(self) -> dict[str, BreakEven | None]:
        return {
            side: break_even(self.candidates, self.constraints, side == "dearer")
            if self.grounds.in_joules
            else None
            for side in ("cheaper", "dearer")
        }

    def within_noise(self, candidate: Candidate) -> bool | None:
        """Whether a runner-up is within the seeds' noise of the best."""
        if not any(candidate is one for one in self.shown[1:]):
            return None
        return within_noise(self.shown[0], candidate, self.constraints)

    @property
    def export_command(self) -> str | None:
        """For the best candidate that has a classifier to ship. It names the first seed, not the luckiest."""
        if not self.exportable or not self.study_arguments:
            return None
        cell = self.exportable.cells[0]
        words = ["repro", "export", *self.study_arguments, "--only", f"cell_id={cell.id}"]
        if all(self.plan.study.experiments[name].optional for name in cell.experiments):
            words += ["--only", f"experiment={cell.experiments[0]}"]
        return shlex.join([*words, "--evaluation", self.exportable.evaluation, "--out", "model.onnx"])


def as_record(found: Recommendation) -> dict[str, Any]:
    def described(one: Candidate | None, label_joules: Fraction) -> dict[str, Any] | None:
        if one is None:
            return None
        priced = replace(found.constraints, label_joules=label_joules)
        return {
            **{name: one.settings[name] for name in ("method", "backbone", "fraction")},
            "epochs": one.epochs,
            "label_fraction": one.label_share,
            "other_settings": one.extras,
            "evaluation": one.evaluation,
            "kind": one.kind,
            "accuracy": one.accuracy,
            "validation_accuracy": one.validation,
            "seeds": one.seeds,
            "interval": one.interval,
            "within_noise": found.within_noise(one),
            "labels": priced.labels(one),
            "knn_labels": one.total_labels if one.kind == "knn" else 0,
            "training_energy": float(one.training),
            "adaptation_energy": float(one.adaptation),
            "labelling_energy": float(priced.labels(one) * label_joules),
            "total_energy": float(priced.total(one)),
            "peak_training_bytes": one.peak_bytes,
            "energy_basis": one.basis,
            "assumptions": one.assumptions,
            "caveats": one.caveats,
            "cells": [cell.id for cell in one.cells],
        }

    grounds, constraints = found.grounds, found.constraints
    first, *others = (described(one, constraints.label_joules) for one in found.shown)
    return {
        "study": found.plan.heading,
        "source": "printed" if found.printed else "runs",
        **{
            key: getattr(grounds, key)
            for key in ("dataset", "hardware", "pipeline", "meters", "conditions", "chosen_on")
        },
        "energy_unit": "J" if grounds.in_joules else None,
        "budget": None if constraints.budget is None else float(constraints.budget),
        "target_accuracy": constraints.target,
        "memory_bytes": constraints.memory,
        "label_joules": float(constraints.label_joules),
        "counts_knn_labels": constraints.all_labels,
        "compared": len(found.candidates),
        "best": first if found.ranking else None,
        "runners_up": others,
        "closest": None if found.ranking else first,
        "flips": {
            side: at and {"label_joules": float(at.label_joules), "to": described(at.to, at.label_joules)}
            for side, at in found.break_evens.items()
        },
        "export": found.export_command,
    }


def as_blocks(found: Recommendation) -> list[Block]:
    """The recommendation as `render.terminal.show` prints it."""
    grounds = found.grounds
    source = " (the paper's printed numbers, not measurements of yours)" if found.printed else ""
    basis = " and ".join(dict.fromkeys(word for one in found.shown for word in one.basis))
    conditions = [
        f"Hardware: {', '.join([grounds.hardware, *grounds.conditions])}. Pipeline: {grounds.pipeline}.",
        f"Energy: {basis}." if found.printed else f"Energy: {basis}. Meters: {grounds.meters}.",
        *dict.fromkeys(text for one in found.shown for text in one.assumptions),
    ]
    title = Field(f"# {found.plan.heading}: {grounds.dataset}{source}", "title")
    notes = [*_certainty(found), *_labels(found)]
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
    return "pretrained" if is_pretrained(one.settings) else "no training"


def _images(one: Candidate) -> str:
    share, cap = f"{one.settings['fraction'] * 100:g}% of the data", one.settings.get("max_images")
    return f"{share} (at most {cap:,} images)" if cap else share


def _training_labels(one: Candidate) -> str:
    if not one.training_labels:
        return "no labels"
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
    outcome = f"{_name(first)}: {accuracy} for {_energy(constraints.total(first), found.grounds)}."
    if not found.ranking:
        return [f"Nothing {listed(terms)}, of {len(found.candidates)} compared. The closest is", outcome]
    aim = "most accurate" if constraints.target is None else "cheapest"
    return [f"Of {len(found.candidates)} compared, the {aim} that {listed(terms)} is", outcome]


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
    columns[energy, "labelling"] = lambda one: digits(
        constraints.labels(one) * constraints.label_joules / scale
    )
    columns[energy, "total"] = lambda one: digits(constraints.total(one) / scale)
    if constraints.memory is not None:
        columns["", "memory"] = lambda one: _megabytes(one.peak_bytes)
    if notes:
        columns["", "see"] = lambda one: marks[id(one)]
    if found.printed:
        del columns["", "classifier"]
    rows = [[value(one) for value in columns.values()] for one in shown]
    numbered = [f"[{number}] {text}" for number, text in enumerate(notes, 1)]
    return Grid("", list(columns), rows, 2 if found.printed else 3, numbered, fit=True)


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
        for (side, point), word in zip(found.break_evens.items(), ("Below", "Above"), strict=True):
            if point:
                at = "At" if side == "cheaper" and not point.label_joules else word
                to = f"the answer is {_name(point.to)}" if point.to else "nothing meets the constraint"
                yield f"{at} {digits(point.label_joules)} J a label, {to}."
            elif constraints.label_joules or side == "dearer":
                yield f"No {side} label changes the answer."
    if (unpaid := first.total_labels - constraints.labels(first)) > 0:
        yield (
            f"Its kNN accuracy used {count(unpaid, 'label')} that training did not see. "
            "--count-knn-labels charges them."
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
