"""Judging everything again: under another reading of the paper, and on each cell's earliest attempt."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from repro.errors import InputError
from repro.store.attempts import FINAL_METRICS
from repro.study.plan import Plan
from repro.tables.lineage import ClaimSchema, Comparison
from repro.tables.names import gives
from repro.tables.schema import require_known
from repro.tables.seeds import mean
from repro.verdicts.checks import JUDGED, ROUNDING, Check, Verdict


@dataclass(frozen=True)
class Alternative:
    """What another reading of a choice does to the printed values that were measured both ways.

    A miss is a value's distance from the printed one, as a multiple of its tolerance.
    """

    choice: str
    judged: str
    """The reading that the study judges."""
    name: str
    values: int
    within_as_judged: int
    within: int
    mean_miss_as_judged: float | None
    mean_miss: float | None

    @property
    def fits_no_worse(self) -> bool:
        return (self.mean_miss or 0) <= (self.mean_miss_as_judged or 0) + ROUNDING


def check_alternatives(plan: Plan) -> None:
    """Refuse an alternative that could never take effect."""
    kinds = {name: evaluation.kind for cell in plan.cells for name, evaluation in cell.evaluations.items()}
    for inferred in plan.study.inferred:
        for name, stand_ins in inferred.otherwise.items():
            place = f"{plan.places.get('inferred', plan.path)}: the alternative '{name}'"
            if not stand_ins:
                raise InputError(f"{place}: it needs a metric and an evaluation, as in {{accuracy: probe}}.")
            require_known(place, "an evaluation of any cell", stand_ins.values(), kinds)
            for metric, evaluation in stand_ins.items():
                valid = [m for m in FINAL_METRICS if gives(kinds[evaluation], m)]
                require_known(place, f"a metric of both a cell and '{evaluation}'", [metric], valid)


def reads(check: Comparison | ClaimSchema, metrics: Collection[str]) -> bool:
    """Whether a check names one of these among the cells' own metrics."""
    return any(not c.declared.evaluation and not c.names.isdisjoint(metrics) for c, _ in check.needed)


def compared(choice: str, judged: str, name: str, pairs: Sequence[tuple[Check, Check]]) -> Alternative:
    """`pairs` has each check that the alternative bears on, as it is judged and under the alternative."""
    both = [(a.miss, b.miss) for a, b in pairs if a.miss is not None and b.miss is not None and not a.repeats]
    own, other = ([pair[side] for pair in both] for side in (0, 1))
    within_own, within_other = (sum(miss <= 1 + ROUNDING for miss in misses) for misses in (own, other))
    means = (mean(own), mean(other)) if both else (None, None)
    return Alternative(choice, judged, name, len(both), within_own, within_other, *means)


def excused(check: Check, other: Check, alternative: Alternative) -> Check:
    """A check, given how it fares under an alternative. That may excuse a failure, but makes no pass."""
    reading = f"“{alternative.name}” for “{alternative.choice}”"
    if check.verdict != Verdict.FAIL:
        return check
    if other.verdict == Verdict.PASS and alternative.fits_no_worse:
        shown = f"{other.measured:.5g}" if isinstance(other.measured, float) else "it holds"
        return _inconclusive(
            replace(check, alternative=alternative.name), f"it passes with {reading} ({shown})"
        )
    if other.verdict in (Verdict.NOT_RUN, Verdict.STALE):
        reason = f"{check.reason}; the paper also allows {reading}, which was not measured"
        return replace(check, reason=reason, unmeasured_reading=True)
    return check


def unless_rolled_again(check: Check, earliest: Check) -> Check:
    """A check, given how it fares on each cell's earliest sound attempt.

    An earlier attempt that could not be judged, such as one from another machine, changes nothing.
    """
    comparable = earliest.verdict in JUDGED or (
        earliest.verdict == Verdict.NOT_COMPARABLE and earliest.diverged
    )
    if (
        check.verdict not in (Verdict.PASS, Verdict.FAIL)
        or not comparable
        or earliest.verdict == check.verdict
    ):
        return check
    shown = f" ({earliest.measured:.5g})" if isinstance(earliest.measured, float) else ""
    return _inconclusive(check, f"on the earliest attempts the verdict is {earliest.verdict}{shown}")


def _inconclusive(check: Check, why: str) -> Check:
    first, *remarks = check.reason.split("; ")
    return replace(check, verdict=Verdict.INCONCLUSIVE, reason="; ".join([f"{first}, but {why}", *remarks]))
