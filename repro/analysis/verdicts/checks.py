"""A check and its verdict, and the checks of a table's printed values."""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from repro.analysis.tables.comparability import Comparability, describe_meters
from repro.analysis.tables.compute import Entry
from repro.analysis.tables.lineage import Comparison
from repro.analysis.tables.schema import ColumnSchema
from repro.errors import Exit
from repro.study.tables import Margin

# In binary, 82.1 - 80.1 exceeds 2.0. This share of a value is far below any printed digit.
NOISE = 1e-12


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_RUN = "not_run"
    NOT_COMPARABLE = "not_comparable"
    STALE = "stale"
    INCONCLUSIVE = "inconclusive"
    OBSERVATION = "observation"


@dataclass(frozen=True)
class Check:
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
    interval: tuple[float, float] | None = None
    """The 95% confidence interval of `measured`, where there are several seeds."""
    cells: frozenset[str] = field(default=frozenset(), repr=False)
    """The ids of all the cells that it needs."""
    kind: str = "other"
    """Its kind of evidence: accuracy, energy, geometry, parameters, claims or other."""
    repeats: bool = False
    """An earlier table prints the same value, so this is no new evidence."""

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
    return abs(measured - reference) <= allowed + NOISE * max(abs(reference), allowed)


def allowance(margin: Margin, reference: float) -> float:
    return margin.abs if margin.abs is not None else (margin.rel or 0.0) * abs(reference)


def gap(measured: float, reference: float, margin: Margin) -> str:
    if within(measured, reference, 0):
        return "equal"
    if margin.rel is not None and reference:
        return f"off by {(measured - reference) / abs(reference):+.1%}, {margin.rel * 100:g}% allowed"
    return f"off by {measured - reference:+.4g}, {allowance(margin, reference):.4g} allowed"


def undefined(value: Any) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))


def obstacle(
    entries: Sequence[tuple[ColumnSchema, Entry]], comparability: Comparability
) -> tuple[Verdict, str] | None:
    """What stops values from being judged, if anything. `comparability` is of all their cells together."""
    if missing := comparability.missing or next(
        (e.comparability.missing for _, e in entries if e.comparability.missing), None
    ):
        return Verdict.NOT_RUN, missing
    objections = [
        *comparability.objections,
        *(text for _, e in entries for text in e.comparability.objections),
    ]
    if objections:
        return Verdict.NOT_COMPARABLE, "; ".join(dict.fromkeys(objections))
    for column, entry in entries:
        if entry.fault:
            return Verdict.FAIL, entry.fault
        if undefined(entry.value):
            return Verdict.FAIL, f"'{column.name}' is {'missing' if entry.value is None else entry.value}"
    return None


def with_remarks(reason: str, comparability: Comparability, columns: Iterable[ColumnSchema]) -> str:
    parts = [reason, *comparability.remarks]
    if comparability.sources:
        parts.append(describe_meters(comparability.hardware, comparability.sources))
        parts += dict.fromkeys(f"assumes {c.declared.assumes}" for c in columns if c.declared.assumes)
    return "; ".join(parts)


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    """Spearman's, with ties at their mean rank. NaN if either side is constant."""

    def ranks(values: Sequence[float]) -> list[int]:
        ordered = sorted(values)
        return [bisect_left(ordered, value) + bisect_right(ordered, value) for value in values]

    try:
        return statistics.correlation(ranks(first), ranks(second))
    except statistics.StatisticsError:
        return math.nan


def _quantity(kind: str, values: Sequence[float], printed: Sequence[float]) -> float:
    if kind == "rank":
        return rank_correlation(values, printed)
    if kind == "ratio":
        return values[0] / values[1] if values[1] else math.nan
    return values[0]


def _judge(comparison: Comparison, measured: float, reference: float) -> tuple[bool, str]:
    column, tolerance = comparison.column, comparison.column.tolerance
    assert tolerance
    if comparison.kind == "rank":
        assert tolerance.rank is not None
        return measured >= tolerance.rank - NOISE, f"rank correlation, at least {tolerance.rank:g} needed"
    if tolerance.digits is not None:
        printed = column.printed[column.project(comparison.rows[0])]
        digits = printed.decimals if tolerance.digits is True else tolerance.digits
        equal = within(measured, round(reference, digits), 0.5 * 10.0**-digits)
        return equal, f"{'equal' if equal else 'different'} to the nearest {10.0**-digits:g}"
    prefix = "as a ratio to the anchor row: " if comparison.kind == "ratio" else ""
    return within(measured, reference, allowance(tolerance, reference)), prefix + gap(
        measured, reference, tolerance
    )


def compare(
    study: str, comparison: Comparison, entries: Sequence[Entry], comparability: Comparability
) -> Check:
    table, column, kind = comparison.table, comparison.column, comparison.kind
    assert column.tolerance
    printed = [column.printed[column.project(key)].value for key in comparison.rows]
    values = [entry.value for entry in entries]
    reference = 1.0 if kind == "rank" else _quantity(kind, printed, printed)
    whole = not any(map(undefined, values)) and len(comparability.hardware) <= 1
    measured = _quantity(kind, values, printed) if whole else math.nan
    if stopped := obstacle([(column, entry) for entry in entries], comparability):
        verdict, reason = stopped
    elif undefined(measured):
        verdict, reason = Verdict.FAIL, f"the {kind} is undefined"
    else:
        passed, reason = _judge(comparison, measured, reference)
        verdict = Verdict.PASS if passed else Verdict.FAIL
    rules = column.tolerance.model_dump(exclude_defaults=True)
    return Check(
        study=study,
        verdict=verdict,
        reason=with_remarks(reason, comparability, [column]),
        table=table.name,
        key={} if kind == "rank" else table.key_of(column, comparison.rows[0]),
        column=column.name,
        reference=reference,
        measured=None if undefined(measured) else measured,
        tolerance={name: rule for name, rule in rules.items() if (name == "rank") == (kind == "rank")},
    )
