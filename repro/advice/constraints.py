"""A budget, a target and a label's cost, read as people type them."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction

from repro.advice.choices import JOULES, Ground, Menu, exact
from repro.advice.ranking import Question
from repro.errors import InputError

_QUANTITY = re.compile(r"\s*((?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[+-]?\d\d?)?)\s*([a-z%]*)\s*", re.I | re.A)


def _read(option: str, text: str, units: Mapping[str, int], example: str) -> tuple[Fraction, bool]:
    """The number in the first of `units`, and whether a unit was typed."""
    found = _QUANTITY.fullmatch(" ".join(text.split()))
    scales = {"": 1} | {unit.lower(): scale for unit, scale in units.items()}
    if not found or found[2].lower() not in scales:
        raise InputError(
            f"{option} takes a number in {', '.join(units)}, such as {example}, not '{text}'. "
            "Write it with a decimal point, and no sign or commas."
        )
    return Fraction(found[1]) * scales[found[2].lower()], bool(found[2])


def _target(text: str) -> float:
    value, per_cent = _read("--accuracy", text, {"%": 1}, "90")
    if 0 < value <= 1 and not per_cent:
        raise InputError(
            f"--accuracy is in per cent. Write {float(value * 100):g}, or {text}% if you mean it."
        )
    if value > 100:
        raise InputError(f"--accuracy is in per cent, so it is at most 100, not {text}.")
    return float(value)


def label_cost(
    params: Mapping[str, float], watts: str | None = None, seconds: str | None = None
) -> tuple[Fraction, Fraction] | None:
    """Watts and seconds, from the options or else the study's params. None if neither gives any."""
    parts = {name: exact(params[name]) for name in ("label_watts", "label_seconds") if name in params}
    if watts is not None:
        parts["label_watts"] = _read("--label-watts", watts, {"W": 1}, "30")[0]
    if seconds is not None:
        parts["label_seconds"] = _read("--label-seconds", seconds, {"s": 1}, "10")[0]
    if any(part < 0 for part in parts.values()):
        raise InputError("The params label_watts and label_seconds cannot be negative.")
    if len(parts) == 2:
        return parts["label_watts"], parts["label_seconds"]
    if watts is not None or seconds is not None:
        raise InputError("A label's cost needs both --label-watts and --label-seconds.")
    return None


def read_question(
    budget: str | None,
    accuracy: str | None,
    cost: tuple[Fraction, Fraction] | None,
    count_knn_labels: bool,
    menu: Menu,
) -> Question:
    if budget is None and accuracy is None:
        raise InputError("Give --budget (such as 2kWh), --accuracy (such as 90), or both.")
    question = Question(
        budget=None if budget is None else _budget(budget, list(menu.grounds)),
        target=None if accuracy is None else _target(accuracy),
        label_joules=cost[0] * cost[1] if cost else Fraction(0),
        count_knn_labels=count_knn_labels,
    )
    for ground, choices in menu.grounds.items():
        if not ground.in_joules and question.label_joules and any(map(question.labels, choices)):
            raise InputError(
                "The paper prints its energy with no unit, so the joules of labels cannot be added to it. "
                "Give --label-watts 0, or leave out --printed."
            )
    return question


def _budget(text: str, grounds: Sequence[Ground]) -> Fraction:
    value, has_unit = _read("--budget", text, JOULES, "2kWh")
    in_joules = all(ground.in_joules for ground in grounds)
    if has_unit and not in_joules:
        raise InputError(
            f"The paper prints its energy with no unit, so it cannot be held to {text}. "
            "Give --budget as a bare number on the table's own scale, or use --accuracy."
        )
    if in_joules and not has_unit:
        raise InputError(f"--budget {text} needs a unit: {', '.join(JOULES)}.")
    return value
