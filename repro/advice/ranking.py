"""The best candidate under constraints, and the points at which it changes. The arithmetic is exact."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Literal

from repro.advice.candidates import Candidate
from repro.advice.constraints import Constraints
from repro.tables.seeds import Noise, differ

Quantity = Literal["label_joules", "inferences"]


@dataclass(frozen=True)
class BreakEven:
    """A cost of one label, or a number of inferences, at which the best candidate changes."""

    at: Fraction
    constraints: Constraints  # as they are at that point
    to: Candidate | None  # the best just past that point, or None if nothing then meets the constraints


def ranked(candidates: Sequence[Candidate], constraints: Constraints) -> list[Candidate]:
    """Those that meet the constraints, best first: the cheapest given a target, else the most accurate."""

    def merit(candidate: Candidate) -> tuple[Fraction | float, ...]:
        cost, error, labels = constraints.total(candidate), -candidate.score, constraints.labels(candidate)
        return (error, cost, labels) if constraints.target is None else (cost, error, labels)

    return sorted(filter(constraints.met_by, candidates), key=merit)


def closest(candidates: Sequence[Candidate], constraints: Constraints) -> Candidate:
    """Of those that fit in memory, the cheapest that is accurate enough, or else the most accurate."""
    if not (fitting := list(filter(constraints.has_room_for, candidates))):
        return min(candidates, key=lambda one: (one.peak_bytes is None, one.peak_bytes))
    if accurate := list(filter(constraints.reached_by, fitting)):
        return min(accurate, key=lambda one: (constraints.total(one), -one.score))
    return min(fitting, key=lambda one: (-one.score, constraints.total(one)))


def within_noise(best: Candidate, other: Candidate, constraints: Constraints) -> bool | None:
    """Whether the seeds fail to tell the two apart in what ranks them. None if there are too few to say."""

    def ranked_by(one: Candidate) -> tuple[float, Noise | None]:
        if constraints.target is None:
            return one.score, one.score_noise
        total, noise = float(constraints.total(one)), one.energy_noise
        fixed = total - float(one.training + one.adaptation)
        return total, noise and Noise(lambda: noise.draws() + fixed)

    if (best.seeds or 1) == (other.seeds or 1) == 1:
        return None
    return not differ(ranked_by(best), ranked_by(other))


def may_be_better(candidates: Sequence[Candidate], constraints: Constraints) -> list[Candidate]:
    """Those that only an upper bound on their energy keeps from being the best, most accurate first."""
    best = ranked(candidates, constraints)[:1]

    def would_win(one: Candidate) -> bool:
        least = replace(one, training=Fraction(0), adaptation=Fraction(0)) if one.shared else one
        if one.inference and one.inference.shared:
            least = replace(least, inference=None)
        return any(first is least for first in ranked([*best, least], constraints)[:1])

    others = (one for one in candidates if one.upper_bound and not (best and one is best[0]))
    return sorted(filter(would_win, others), key=lambda one: -one.score)


def break_even(
    candidates: Sequence[Candidate], constraints: Constraints, quantity: Quantity, upwards: bool
) -> BreakEven | None:
    """The nearest value of a quantity, higher or lower, past which the best candidate is another.

    Each total is a line in that quantity. So the best can change only where a line meets the
    budget or the best one's line, and one trial between two such points stands for all between them.
    """

    def at(value: Fraction) -> Constraints:
        if quantity == "inferences":
            return replace(constraints, inferences=value)
        return replace(constraints, label_joules=value)

    def best_at(value: Fraction) -> Candidate | None:
        return next(iter(ranked(candidates, at(value))), None)

    def line(one: Candidate) -> tuple[Fraction, Fraction]:
        height = at(Fraction(0)).total(one)
        return height, at(Fraction(1)).total(one) - height

    now = getattr(constraints, quantity)
    best = best_at(now)
    limits = [] if constraints.budget is None else [(constraints.budget, Fraction(0))]
    if best is not None:
        limits.append(line(best))
    meetings = {
        (limit_height - height) / (slope - limit_slope)
        for height, slope in map(line, candidates)
        for limit_height, limit_slope in limits
        if slope != limit_slope
    }
    if upwards:
        edges = sorted({now, *(value for value in meetings if value > now)})
        edges.append(edges[-1] + 2)
    else:
        edges = sorted({now, Fraction(0), *(value for value in meetings if 0 < value < now)}, reverse=True)
        edges.append(Fraction(0))  # a tie can give free labels a best candidate of their own
    for edge, beyond in pairwise(edges):
        if (other := best_at((edge + beyond) / 2)) is not best:
            return BreakEven(edge, at(edge), other)
    return None


def pareto_front(candidates: Sequence[Candidate], constraints: Constraints) -> list[Candidate]:
    """Those that no other beats in both energy and accuracy, cheapest first."""
    front: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda one: (constraints.total(one), -one.score)):
        if not front or candidate.score > front[-1].score:
            front.append(candidate)
    return front
