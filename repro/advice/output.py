"""Advice for one data set and machine, as a record for JSON and as text to read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from repro.advice.choices import JOULES, Choice, Ground, Menu
from repro.advice.ranking import Flip, Question, closest, flip, ranked
from repro.analysis.tables.schema import describe
from repro.render.formats import as_text, one_line
from repro.render.layout import Grid

RUNNERS_UP = 4


@dataclass(frozen=True)
class Answer:
    study: str
    ground: Ground
    question: Question
    label_cost: tuple[Fraction, Fraction] | None
    """Watts and seconds."""
    choices: Sequence[Choice]
    ranking: list[Choice]
    cheaper: Flip | None
    dearer: Flip | None

    @property
    def shown(self) -> list[Choice]:
        return self.ranking[: 1 + RUNNERS_UP] or [closest(self.choices, self.question)]

    @property
    def printed(self) -> bool:
        return "printed" in self.choices[0].basis


def answer(
    study: str, menu: Menu, question: Question, cost: tuple[Fraction, Fraction] | None
) -> list[Answer]:
    """One for each ground, since nothing is compared across them."""
    answers = []
    for ground, choices in menu.grounds.items():
        cheaper, dearer = (flip(choices, question, up) if ground.in_joules else None for up in (False, True))
        answers.append(
            Answer(study, ground, question, cost, choices, ranked(choices, question), cheaper, dearer)
        )
    return answers


def unit_for(joules: Fraction) -> str:
    return "kWh" if joules >= JOULES["kWh"] / 10 else "Wh" if joules >= JOULES["Wh"] else "J"


def digits(value: Fraction) -> str:
    return f"{float(value):,.0f}" if value >= 1000 else f"{float(value):.4g}"


def name_of(choice: Choice) -> str:
    labels = f"{choice.label_share * 100:.3g}% of it labelled" if choice.labels else "no labels"
    text = f"{choice.settings['method']} on {choice.settings['backbone']}"
    extras = f" ({describe(choice.extras)})" if choice.extras else ""
    return f"{text}, {choice.settings['fraction'] * 100:g}% of the data, {labels}{extras}"


def _choice_record(choice: Choice | None, found: Answer) -> dict[str, Any] | None:
    if choice is None:
        return None
    total = found.question.total(choice)
    return {
        **{name: choice.settings[name] for name in ("method", "backbone", "fraction", "epochs")},
        "label_fraction": choice.label_share,
        "other_settings": choice.extras,
        "accuracy": choice.accuracy,
        "labels": found.question.labels(choice),
        "knn_labels": choice.knn_labels,
        "training_energy": float(choice.training),
        "labelling_energy": float(total - choice.training),
        "total_energy": float(total),
        "energy_basis": choice.basis,
        "assumptions": choice.assumptions,
        "caveats": choice.caveats,
        "cells": choice.cells,
    }


def answer_record(found: Answer) -> dict[str, Any]:
    def flip_record(change: Flip | None) -> dict[str, Any] | None:
        if change is None:
            return None
        there = replace(found, question=replace(found.question, label_joules=change.label_joules))
        return {"label_joules": float(change.label_joules), "to": _choice_record(change.to, there)}

    ground, question = found.ground, found.question
    first, *others = (_choice_record(choice, found) for choice in found.shown)
    return {
        "study": found.study,
        "source": "printed" if found.printed else "runs",
        **{name: getattr(ground, name) for name in ("dataset", "hardware", "pipeline", "meters")},
        "energy_unit": "J" if ground.in_joules else None,
        "budget": None if question.budget is None else float(question.budget),
        "target_accuracy": question.target,
        "label_joules": float(question.label_joules),
        "counts_knn_labels": question.count_knn_labels,
        "compared": len(found.choices),
        "best": first if found.ranking else None,
        "runners_up": others,
        "closest": None if found.ranking else first,
        "flips": {"cheaper": flip_record(found.cheaper), "dearer": flip_record(found.dearer)},
    }


def _energy(joules: Fraction, ground: Ground) -> str:
    unit = unit_for(joules)
    return f"{digits(joules / JOULES[unit])} {unit}" if ground.in_joules else f"{digits(joules)} (no unit)"


def _verdict(found: Answer) -> list[str]:
    question, first = found.question, found.shown[0]
    terms = [] if question.target is None else [f"reaches {question.target:g}%"]
    terms += [] if question.budget is None else [f"fits {_energy(question.budget, found.ground)}"]
    outcome = f"{name_of(first)}: {first.accuracy:.2f}% for {_energy(question.total(first), found.ground)}."
    if not found.ranking:
        return [f"Nothing {' and '.join(terms)}, of {len(found.choices)} compared. The closest is", outcome]
    aim = "most accurate" if question.target is None else "cheapest"
    return [f"Of {len(found.choices)} compared, the {aim} that {' and '.join(terms)} is", outcome]


def _table(found: Answer) -> str:
    question, shown = found.question, found.shown
    unit = unit_for(question.total(shown[0]))
    scale, suffix = (JOULES[unit], f" ({unit})") if found.ground.in_joules else (1, "")
    caveats = list(dict.fromkeys(text for choice in shown for text in choice.caveats))
    headings = ["method", "backbone", "data", "labelled", "epochs", "accuracy"]
    headings += [f"{part}{suffix}" for part in ("training", "labelling", "total")] + ["see"] * bool(caveats)
    rows = [
        [
            " ".join(filter(None, [choice.settings["method"], describe(choice.extras)])),
            choice.settings["backbone"],
            f"{choice.settings['fraction'] * 100:g}%",
            f"{choice.label_share * 100:.3g}%",
            f"{choice.settings['epochs']:,}",
            f"{choice.accuracy:.2f}",
            digits(choice.training / scale),
            digits((question.total(choice) - choice.training) / scale),
            digits(question.total(choice) / scale),
            "".join(f"[{caveats.index(text) + 1}]" for text in choice.caveats),
        ][: len(headings)]
        for choice in shown
    ]
    notes = [f"[{number}] {text}" for number, text in enumerate(caveats, 1)]
    return as_text(Grid("", [(heading,) for heading in headings], rows, 2, notes))


def _labels(found: Answer) -> list[str]:
    question, first = found.question, found.shown[0]
    if not any(map(question.labels, found.choices)):
        lines = ["No choice here trains on labels, so their cost changes nothing."]
    elif not found.ground.in_joules:
        lines = ["Labels are counted as free, since joules cannot be added to energy that has no unit."]
    else:
        cost = found.label_cost
        lines = [
            f"A label costs {digits(question.label_joules)} J "
            f"({digits(cost[0])} W for {digits(cost[1])} s, modelled)."
            if cost
            else "Labels are counted as free. Price them with --label-watts and --label-seconds."
        ]
        for change, side, word in ((found.cheaper, "Below", "cheaper"), (found.dearer, "Above", "dearer")):
            if change:
                at = "At" if side == "Below" and not change.label_joules else side
                edge = f"{at} {digits(change.label_joules)} J"
                to = f"the answer is {name_of(change.to)}" if change.to else "nothing meets the constraint"
                lines.append(f"{edge} a label, {to}.")
            elif question.label_joules or side == "Above":
                lines.append(f"No {word} label changes the answer.")
    if not question.count_knn_labels and first.knn_labels > first.labels:
        lines.append(
            f"Its kNN accuracy used {first.knn_labels - first.labels:,} labels that training did not see. "
            "--count-knn-labels charges them."
        )
    return lines


def answer_text(found: Answer) -> str:
    ground, shown = found.ground, found.shown
    basis = " and ".join(dict.fromkeys(word for choice in shown for word in choice.basis))
    source = " (the paper's printed numbers, not measurements of yours)" if found.printed else ""
    grounds = [
        f"Hardware: {ground.hardware}. Pipeline: {ground.pipeline}.",
        f"Energy: {basis}." + ("" if found.printed else f" Meters: {ground.meters}."),
        *dict.fromkeys(text for choice in shown for text in choice.assumptions),
    ]
    head, verdict, labels, tail = (
        "\n".join(map(one_line, lines))
        for lines in (
            [f"# {found.study}: {ground.dataset}{source}"],
            _verdict(found),
            _labels(found),
            grounds,
        )
    )
    return "\n\n".join([head, verdict, _table(found), labels, tail])
