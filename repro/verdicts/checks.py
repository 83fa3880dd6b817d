"""A check and its verdict, and the rules that the checks of printed values and of claims share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from repro.errors import Exit
from repro.study.tables import Margin
from repro.tables.evidence import Evidence, Status
from repro.tables.schema import ColumnSchema
from repro.tables.seeds import Interval

# In binary, 82.1 - 80.1 exceeds 2.0. This share of a value is far below any printed digit.
ROUNDING = 1e-12
AGAINST_DIVERGED = "no comparison is won against a cell that diverged"


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_RUN = "not_run"
    NOT_COMPARABLE = "not_comparable"
    STALE = "stale"
    INCONCLUSIVE = "inconclusive"
    OBSERVATION = "observation"


JUDGED = (Verdict.PASS, Verdict.FAIL, Verdict.INCONCLUSIVE)


@dataclass(frozen=True)
class Check:
    """The verdict on one printed value or one claim, with the fields of `repro verify --json`."""

    study: str
    verdict: Verdict
    reason: str
    table: str | None = None
    claim: str | None = None
    key: dict[str, Any] = field(default_factory=dict)
    column: str | None = None
    reference: float | bool | None = None
    measured: float | bool | None = None
    tolerance: dict[str, Any] | None = None
    text: str | None = None
    section: str | None = None
    audit: Verdict | None = None
    """In `verify`, what the paper's own tables say of the claim."""
    seeds: int | None = None
    """The fewest seeds that any of its values rests on."""
    interval: Interval | None = None
    """The 95% confidence interval of `measured`, where there are several seeds."""
    cells: frozenset[str] = field(default=frozenset(), repr=False)
    """The ids of all the cells that it needs."""
    kind: str = "other"
    """Its kind of evidence: accuracy, energy, geometry, parameters, claims or other."""
    repeats: bool = False
    """An earlier table prints the same value, so this is no new evidence."""
    alternative: str | None = None
    """The other reading of the paper under which it would pass, if that kept it from failing."""
    unmeasured_reading: bool = field(default=False, repr=False)
    """It fails, and the paper allows another reading that was not measured."""
    miss: float | None = field(default=None, repr=False)
    """How far a judged value is from the printed one, as a multiple of its tolerance."""
    diverged: bool = field(default=False, repr=False)
    """It reads the score of a cell that diverged."""

    @property
    def observation(self) -> bool:
        return self.verdict == Verdict.OBSERVATION

    @property
    def decides(self) -> bool:
        """A faithful reproduction must not fail on a claim that the paper's own numbers fail."""
        return self.audit != Verdict.FAIL and not self.observation


def exit_status(checks: Iterable[Check]) -> Exit:
    verdicts = {check.verdict for check in checks if check.decides}
    if Verdict.FAIL in verdicts:
        return Exit.FAILED
    return Exit.OK if verdicts == {Verdict.PASS} else Exit.INCOMPLETE


def within(measured: float, reference: float, allowed: float) -> bool:
    return abs(measured - reference) <= allowed + ROUNDING * max(abs(reference), allowed)


def allowance(margin: Margin, reference: float) -> float:
    return margin.abs if margin.abs is not None else (margin.rel or 0.0) * abs(reference)


def gap(measured: float, reference: float, margin: Margin) -> str:
    if within(measured, reference, 0):
        return "equal"
    if margin.rel is not None and reference:
        return f"off by {(measured - reference) / abs(reference):+.1%}, {margin.rel * 100:g}% allowed"
    return f"off by {measured - reference:+.4g}, {allowance(margin, reference):.4g} allowed"


def reaches(interval: Interval | None, reference: float, allowed: float) -> bool:
    """Whether some value in an interval is within the tolerance."""
    return interval is not None and within(min(max(reference, interval[0]), interval[1]), reference, allowed)


def unjudged(evidence: Evidence) -> tuple[Verdict, str] | None:
    """The verdict on values that have a problem, with its reason."""
    if evidence.status == Status.OK:
        return None
    reasons = evidence.incomparable or evidence.reasons(evidence.status)[:1]
    return Verdict.FAIL if evidence.status == Status.MISSING else Verdict(evidence.status), "; ".join(reasons)


def with_remarks(
    reason: str, evidence: Evidence, columns: Iterable[ColumnSchema], seeds: int | None, identical: bool
) -> str:
    """`identical` says that several seeds gave one of its values to the last digit."""
    one_seed = "the seeds give one and the same number, so they count as one" if identical else "one seed"
    parts = [reason, *([one_seed] if seeds == 1 else []), *evidence.remarks]
    if evidence.sources and not evidence.awaited:
        parts.append(evidence.meters_and_hardware)
        parts += dict.fromkeys(f"assumes {c.declared.assumes}" for c in columns if c.declared.assumes)
    return "; ".join(parts)
