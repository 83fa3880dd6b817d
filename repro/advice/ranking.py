"""The best candidate under constraints, and the label costs at which it changes. The arithmetic is exact."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

from repro.advice.candidates import Candidate
from repro.advice.constraints import Constraints
from repro.tables.seeds import Noise, differ


@dataclass(frozen=True)
class BreakEven:
    """A cost of one label at which the best candidate changes."""

    label_joules: Fraction
    to: Candidate | None  # the best just past that cost, or None if nothing then meets the constraints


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


def break_even(candidates: Sequence[Candidate], constraints: Constraints, upwards: bool) -> BreakEven | None:
    """The nearest label cost, dearer or cheaper, past which the best candidate is another.

    Each total is a line in the label's cost. So the best can change only where a line meets the
    budget or the best one's line, and one trial between two such costs stands for all between them.
    """

    def best_at(cost: Fraction) -> Candidate | None:
        return next(iter(ranked(candidates, replace(constraints, label_joules=cost))), None)

    now, best = constraints.label_joules, best_at(constraints.label_joules)
    lines = [] if constraints.budget is None else [(constraints.budget, 0)]
    if best is not None:
        lines.append((best.training + best.adaptation, constraints.labels(best)))
    meetings = {
        (height - one.training - one.adaptation) / (constraints.labels(one) - slope)
        for height, slope in lines
        for one in candidates
        if constraints.labels(one) != slope
    }
    if upwards:
        edges = sorted({now, *(cost for cost in meetings if cost > now)})
        edges.append(edges[-1] + 2)
    else:
        edges = sorted({now, Fraction(0), *(cost for cost in meetings if 0 < cost < now)}, reverse=True)
        edges.append(Fraction(0))  # a tie can give free labels a best candidate of their own
    for edge, beyond in pairwise(edges):
        if (other := best_at((edge + beyond) / 2)) is not best:
            return BreakEven(edge, other)
    return None


def pareto_front(candidates: Sequence[Candidate], constraints: Constraints) -> list[Candidate]:
    """Those that no other beats in both energy and accuracy, cheapest first."""
    front: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda one: (constraints.total(one), -one.score)):
        if not front or candidate.score > front[-1].score:
            front.append(candidate)
    return front
