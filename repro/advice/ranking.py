"""The best choice under a constraint, and the label costs at which it changes. The arithmetic is exact."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

from repro.advice.choices import Choice


@dataclass(frozen=True)
class Question:
    budget: Fraction | None
    """The most energy, of training and labelling together."""
    target: float | None
    """The least accuracy."""
    label_joules: Fraction = Fraction(0)
    count_knn_labels: bool = False

    def labels(self, choice: Choice) -> int:
        # The kNN bank contains the training subset, so its labels include those that training saw.
        return choice.knn_labels if self.count_knn_labels else choice.labels

    def total(self, choice: Choice) -> Fraction:
        return choice.training + self.labels(choice) * self.label_joules

    def reached_by(self, choice: Choice) -> bool:
        return self.target is None or choice.accuracy >= self.target

    def affords(self, choice: Choice) -> bool:
        return self.budget is None or self.total(choice) <= self.budget


@dataclass(frozen=True)
class Flip:
    label_joules: Fraction
    to: Choice | None
    """The answer just past that cost, or None if nothing then meets the constraint."""


def ranked(choices: Sequence[Choice], question: Question) -> list[Choice]:
    """Those that meet the constraint, best first: the cheapest given a target, else the most accurate."""

    def merit(choice: Choice) -> tuple[Fraction | float, ...]:
        cost, error = question.total(choice), -choice.accuracy
        return (*((error, cost) if question.target is None else (cost, error)), question.labels(choice))

    return sorted((c for c in choices if question.reached_by(c) and question.affords(c)), key=merit)


def closest(choices: Sequence[Choice], question: Question) -> Choice:
    """When none meets the constraint: the cheapest that is accurate enough, else the most accurate."""
    if accurate := [choice for choice in choices if question.reached_by(choice)]:
        return min(accurate, key=lambda choice: (question.total(choice), -choice.accuracy))
    return min(choices, key=lambda choice: (-choice.accuracy, question.total(choice)))


def flip(choices: Sequence[Choice], question: Question, upwards: bool) -> Flip | None:
    """The nearest label cost, dearer or cheaper, past which the answer is another.

    Each total is a line in the label's cost. So the answer can change only where a line meets the
    budget or the best choice's line, and one trial between two such costs stands for all between them.
    """

    def best_at(cost: Fraction) -> Choice | None:
        return next(iter(ranked(choices, replace(question, label_joules=cost))), None)

    now, best = question.label_joules, best_at(question.label_joules)
    lines = [] if question.budget is None else [(question.budget, 0)]
    lines += [] if best is None else [(best.training, question.labels(best))]
    meetings = {
        (height - choice.training) / (question.labels(choice) - slope)
        for height, slope in lines
        for choice in choices
        if question.labels(choice) != slope
    }
    if upwards:
        edges = sorted({now, *(cost for cost in meetings if cost > now)})
        edges.append(edges[-1] + 2)
    else:
        edges = sorted({now, Fraction(0), *(cost for cost in meetings if 0 < cost < now)}, reverse=True)
        edges.append(Fraction(0))  # a tie can make free labels an answer of their own
    for edge, beyond in pairwise(edges):
        if (other := best_at((edge + beyond) / 2)) is not best:
            return Flip(edge, other)
    return None


def pareto_front(choices: Sequence[Choice], question: Question) -> list[Choice]:
    """Those that no other beats in both energy and accuracy, cheapest first."""
    front: list[Choice] = []
    for choice in sorted(choices, key=lambda choice: (question.total(choice), -choice.accuracy)):
        if not front or choice.accuracy > front[-1].accuracy:
            front.append(choice)
    return front
