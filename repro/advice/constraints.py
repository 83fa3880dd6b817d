"""The constraints on a choice, the cost of a label and the number of inferences, read as people type them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from repro.advice.candidates import Candidate, exact, stops_on_validation
from repro.errors import InputError
from repro.study.settings import JOULES

BYTES = {"MB": 10**6, "GB": 10**9, "MiB": 2**20, "GiB": 2**30}
_QUANTITY = re.compile(r"\s*((?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[+-]?\d\d?)?)\s*([a-z%]*)\s*", re.I | re.A)
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,_ ]\d{3})+", re.A)
MULTIPLES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "b": 10**9, "billion": 10**9}


@dataclass(frozen=True)
class Constraints:
    """What a candidate must meet, and how its cost is counted."""

    budget: Fraction | None = None  # the most energy, of all the parts of the cost together
    target: float | None = None  # the least accuracy
    label_joules: Fraction = Fraction(0)
    all_labels: bool = True  # else only those that training saw, as the papers count them
    memory: int | None = None  # the most bytes
    inferences: Fraction = Fraction(0)
    choice_labels: int = 0  # those of the split on which the candidates are compared

    def labels(self, candidate: Candidate) -> int:
        if not self.all_labels:
            return candidate.training_labels
        counted = 0
        if self.choice_labels and stops_on_validation(candidate.settings):
            counted = candidate.scored_images or self.choice_labels
        return candidate.total_labels + self.choice_labels - counted

    def labelling(self, candidate: Candidate) -> Fraction:
        return self.labels(candidate) * self.label_joules

    def use(self, candidate: Candidate) -> Fraction:
        """The joules of all its inferences."""
        return self.inferences * candidate.inference.joules if candidate.inference else Fraction(0)

    def total(self, candidate: Candidate) -> Fraction:
        return candidate.training + candidate.adaptation + self.labelling(candidate) + self.use(candidate)

    def reached_by(self, candidate: Candidate) -> bool:
        return self.target is None or candidate.score >= self.target

    def has_room_for(self, candidate: Candidate) -> bool:
        return self.memory is None or (
            candidate.peak_bytes is not None and candidate.peak_bytes <= self.memory
        )

    def met_by(self, candidate: Candidate) -> bool:
        affordable = self.budget is None or self.total(candidate) <= self.budget
        return affordable and self.reached_by(candidate) and self.has_room_for(candidate)


def read_constraints(
    budget: str | None,
    accuracy: str | None,
    memory: str | None,
    inferences: str | None,
    label_joules: Fraction,
    all_labels: bool,
    in_joules: bool,
) -> Constraints:
    """The options of `repro advise`. `in_joules` is false for a printed table that has no unit."""
    if budget is None and accuracy is None and memory is None:
        raise InputError("Give --budget (such as 2kWh), --accuracy (such as 90) or --memory (such as 1GB).")
    return Constraints(
        None if budget is None else _budget(budget, in_joules),
        None if accuracy is None else _target(accuracy),
        label_joules,
        all_labels,
        None if memory is None else _memory(memory),
        Fraction(0) if inferences is None else _inferences(inferences),
    )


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


def _read(option: str, text: str, units: Mapping[str, int], example: str) -> tuple[Fraction, bool]:
    """The number times its unit's factor, and whether a unit was typed."""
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


def _budget(text: str, in_joules: bool) -> Fraction:
    value, has_unit = _read("--budget", text, JOULES, "2kWh")
    if has_unit and not in_joules:
        raise InputError(
            f"The paper prints its energy with no unit, so it cannot be held to {text}. "
            "Give --budget as a bare number on the table's own scale, or use --accuracy."
        )
    if in_joules and not has_unit:
        raise InputError(f"--budget {text} needs a unit: {', '.join(JOULES)}.")
    return value


def _memory(text: str) -> int:
    value, has_unit = _read("--memory", text, BYTES, "512MB")
    if not has_unit:
        raise InputError(f"--memory {text} needs a unit: {', '.join(BYTES)}.")
    return int(value)


def _inferences(text: str) -> Fraction:
    typed = " ".join(text.split())
    found = _QUANTITY.fullmatch(re.sub(r"\D", "", typed) if _GROUPED_DIGITS.fullmatch(typed) else typed)
    # To some, 1.000 is a thousand, and to others it is one.
    if found and not re.fullmatch(r"\d+\.\d{3}", typed):
        number = Fraction(found[1]) * (MULTIPLES.get(found[2].lower(), 0) if found[2] else 1)
        if number and number.denominator == 1:
            return number
    raise InputError(
        f"--inferences takes a whole number above 0, such as 1000, 1,000,000, 1e6 or 1M, not '{text}'."
    )
