"""A check and its verdict, and the checks of a table's printed values."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repro.errors import Exit
from repro.study.tables import Margin
from repro.tables.comparability import Comparability, describe_meters
from repro.tables.compute import Entry, undefined
from repro.tables.lineage import Comparison
from repro.tables.schema import ColumnSchema
from repro.verdicts.seeds import central_interval, draw, is_noisy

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
    return abs(measured - reference) <= allowed + ROUNDING * max(abs(reference), allowed)


def allowance(margin: Margin, reference: float) -> float:
    return margin.abs if margin.abs is not None else (margin.rel or 0.0) * abs(reference)


def gap(measured: float, reference: float, margin: Margin) -> str:
    if within(measured, reference, 0):
        return "equal"
    if margin.rel is not None and reference:
        return f"off by {(measured - reference) / abs(reference):+.1%}, {margin.rel * 100:g}% allowed"
    return f"off by {measured - reference:+.4g}, {allowance(margin, reference):.4g} allowed"


def reaches(interval: tuple[float, float] | None, reference: float, allowed: float) -> bool:
    """Whether some value in an interval is within the tolerance."""
    return interval is not None and within(min(max(reference, interval[0]), interval[1]), reference, allowed)


def obstacle(
    entries: Sequence[tuple[ColumnSchema, Entry]], comparability: Comparability
) -> tuple[Verdict, str] | None:
    """What stops values from being judged, if anything. `comparability` is of all their cells together."""
    every = [comparability, *(entry.comparability for _, entry in entries)]
    if stale := next((one.stale for one in every if one.stale), None):
        return Verdict.STALE, stale
    if missing := next((one.missing for one in every if one.missing), None):
        return Verdict.NOT_RUN, missing
    if objections := dict.fromkeys(text for one in every for text in one.objections):
        return Verdict.NOT_COMPARABLE, "; ".join(objections)
    for column, entry in entries:
        if entry.fault:
            return Verdict.FAIL, entry.fault
        if undefined(entry.value):
            return Verdict.FAIL, f"'{column.name}' is {'missing' if entry.value is None else entry.value}"
    return None


def with_remarks(
    reason: str, comparability: Comparability, columns: Iterable[ColumnSchema], seeds: int | None
) -> str:
    parts = [reason]
    if seeds == 1:
        parts.append("one seed")
    parts += comparability.remarks
    if comparability.sources:
        parts.append(describe_meters(comparability.hardware, comparability.sources))
        parts += dict.fromkeys(f"assumes {c.declared.assumes}" for c in columns if c.declared.assumes)
    return "; ".join(parts)


def rank_correlation(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Spearman's, along the first axis, with ties at their mean rank. NaN if either side is constant.

    SciPy has this, but importing `scipy.stats` would take longer than all the rest of `verify`.
    """

    def centred_ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.array([np.sign(value - values).sum(axis=0) for value in values])

    one, other = (centred_ranks(np.asarray(values, dtype=float)) for values in (first, second))
    with np.errstate(invalid="ignore"):
        return np.asarray(other @ one / np.sqrt((one**2).sum(axis=0) * (other**2).sum()))


def _quantity(kind: str, values: ArrayLike, printed: Sequence[float]) -> NDArray[np.float64]:
    """What a comparison judges, given a value or a row of draws for each of its rows."""
    numbers = np.asarray(values, dtype=float)
    if kind == "rank":
        return rank_correlation(numbers, printed)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(numbers[0] / numbers[1] if kind == "ratio" else numbers[0])


def _judge(
    comparison: Comparison, measured: float, reference: float, interval: tuple[float, float] | None
) -> tuple[Verdict, str]:
    column, tolerance = comparison.column, comparison.column.tolerance
    assert tolerance
    if comparison.kind == "rank":
        assert tolerance.rank is not None
        allowed, reason = 1 - tolerance.rank, f"rank correlation, at least {tolerance.rank:g} needed"
    elif tolerance.digits is not None:
        printed = column.printed[column.project(comparison.rows[0])]
        digits = printed.decimals if tolerance.digits is True else tolerance.digits
        reference, allowed = round(reference, digits), 0.5 * 10.0**-digits
        word = "equal" if within(measured, reference, allowed) else "different"
        reason = f"{word} to the nearest {10.0**-digits:g}"
    else:
        prefix = "as a ratio to the anchor row: " if comparison.kind == "ratio" else ""
        allowed, reason = allowance(tolerance, reference), prefix + gap(measured, reference, tolerance)
    if within(measured, reference, allowed):
        return Verdict.PASS, reason
    if reaches(interval, reference, allowed):
        return Verdict.INCONCLUSIVE, f"{reason}; the miss is within the seeds' noise"
    return Verdict.FAIL, reason


def compare(
    study: str, comparison: Comparison, entries: Sequence[Entry], comparability: Comparability
) -> Check:
    """Judge a printed value, a ratio or a column's ranks. `entries` has a value for each of its rows."""
    table, column, kind = comparison.table, comparison.column, comparison.kind
    assert column.tolerance
    printed = [column.printed[column.project(key)].value for key in comparison.rows]
    values = [entry.value for entry in entries]
    reference = 1.0 if kind == "rank" else float(_quantity(kind, printed, printed))
    measured, interval = math.nan, None
    if not any(map(undefined, values)) and len(comparability.hardware) <= 1:
        measured = values[0] if kind == "value" else float(_quantity(kind, values, printed))
        if kind == "value":
            interval = entries[0].interval
        elif any(entry.interval and is_noisy(entry) for entry in entries):
            interval = central_interval(_quantity(kind, draw(entries), printed))
    if stopped := obstacle([(column, entry) for entry in entries], comparability):
        verdict, reason = stopped
    elif undefined(measured):
        verdict, reason = Verdict.FAIL, f"the {kind} is undefined"
    else:
        verdict, reason = _judge(comparison, measured, reference, interval)
    if verdict == Verdict.PASS and comparability.against_diverged:
        verdict, reason = Verdict.NOT_COMPARABLE, AGAINST_DIVERGED
    rules = column.tolerance.model_dump(exclude_defaults=True)
    seeds = (
        None if undefined(measured) else min((entry.seeds for entry in entries if entry.seeds), default=None)
    )
    return Check(
        study=study,
        verdict=verdict,
        reason=with_remarks(reason, comparability, [column], seeds),
        table=table.name,
        key={} if kind == "rank" else table.key_of(column, comparison.rows[0]),
        column=column.name,
        reference=reference,
        measured=None if undefined(measured) else measured,
        tolerance={name: rule for name, rule in rules.items() if (name == "rank") == (kind == "rank")},
        seeds=seeds,
        interval=interval,
        cells=comparison.needs.cells,
        kind=column.kind,
    )


def mark_repeats(judged: Iterable[tuple[Comparison, Check]]) -> list[Check]:
    """Mark the checks of values that an earlier table prints too, where both have the same verdict."""
    earlier: dict[tuple[Any, ...], list[tuple[str, float, int]]] = {}
    checks = []
    for comparison, check in judged:
        column, table = comparison.column, comparison.table.name
        printed = column.printed[column.project(comparison.rows[0])]
        same = earlier.setdefault(
            (comparison.kind, column.name, check.cells, check.measured, check.verdict), []
        )
        # One table may round what the other prints in full.
        repeats = bool(check.cells) and any(
            other != table and within(printed.value, value, 0.5 * 10.0 ** -min(decimals, printed.decimals))
            for other, value, decimals in same
        )
        same.append((table, printed.value, printed.decimals))
        checks.append(replace(check, repeats=repeats))
    return checks
