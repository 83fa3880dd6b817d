"""The checks of a table's printed values."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repro.tables.evidence import Evidence
from repro.tables.lineage import Comparison
from repro.tables.seeds import Noise, draws_of, noise_of_draws
from repro.tables.values import Entry, TableValues, undefined
from repro.verdicts.checks import (
    AGAINST_DIVERGED,
    Check,
    Verdict,
    allowance,
    gap,
    reaches,
    unjudged,
    with_remarks,
    within,
)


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


def _measure(
    kind: str, entries: Sequence[Entry], printed: Sequence[float], seeds: int
) -> tuple[float, Noise | None]:
    if kind == "value":
        return entries[0].value, entries[0].noise
    measured = float(_quantity(kind, [entry.value for entry in entries], printed))
    if not any(entry.noise for entry in entries):
        return measured, None
    return measured, noise_of_draws(
        _quantity(kind, draws_of([(e.value, e.noise) for e in entries]), printed), seeds
    )


def _rule(comparison: Comparison, measured: float, reference: float) -> tuple[float, float, str]:
    """What to compare with, how far from it a value may be, and how this one stands, in words."""
    column, tolerance = comparison.column, comparison.column.tolerance
    assert tolerance
    if comparison.kind == "rank":
        assert tolerance.rank is not None
        return reference, 1 - tolerance.rank, f"rank correlation, at least {tolerance.rank:g} needed"
    if tolerance.digits is not None:
        printed = column.printed[column.project(comparison.rows[0])]
        digits = printed.decimals if tolerance.digits is True else tolerance.digits
        reference, allowed = round(reference, digits), 0.5 * 10.0**-digits
        word = "equal" if within(measured, reference, allowed) else "different"
        return reference, allowed, f"{word} to the nearest {10.0**-digits:g}"
    prefix = "as a ratio to the anchor row: " if comparison.kind == "ratio" else ""
    return reference, allowance(tolerance, reference), prefix + gap(measured, reference, tolerance)


def _judge(
    measured: float, noise: Noise | None, reference: float, allowed: float, reason: str
) -> tuple[Verdict, str]:
    if not within(measured, reference, allowed):
        if noise and reaches(noise.interval, reference, allowed):
            return Verdict.INCONCLUSIVE, f"{reason}; the miss is within the seeds' noise"
        return Verdict.FAIL, reason
    if noise and not within(reference + noise.standard_error, reference, allowed):
        return (
            Verdict.INCONCLUSIVE,
            f"{reason}; its standard error, {noise.standard_error:.3g}, exceeds the tolerance",
        )
    return Verdict.PASS, reason


def compare(study: str, comparison: Comparison, values: TableValues) -> Check:
    """Judge a printed value, a ratio or a column's ranks."""
    table, column, kind = comparison.table, comparison.column, comparison.kind
    assert column.tolerance
    entries = [values.by_key[key].entries[column.name] for key in comparison.rows]
    evidence = Evidence.combined(entry.evidence for entry in entries)
    printed = [column.printed[column.project(key)].value for key in comparison.rows]
    reference = 1.0 if kind == "rank" else float(_quantity(kind, printed, printed))
    measured, noise, seeds, miss = math.nan, None, None, None
    if not (evidence.withholds or any(undefined(entry.value) for entry in entries)):
        seeds = min((entry.seeds for entry in entries if entry.seeds), default=None)
        measured, noise = _measure(kind, entries, printed, seeds or 1)
    if stopped := unjudged(evidence):
        verdict, reason = stopped
    elif evidence.lone_seed and any(entry.value is None for entry in entries):
        verdict, reason = Verdict.INCONCLUSIVE, "a deviation needs a second seed"
    elif undefined(measured):
        verdict, reason = Verdict.FAIL, f"the {kind} is undefined"
    else:
        target, allowed, reason = _rule(comparison, measured, reference)
        verdict, reason = _judge(measured, noise, target, allowed, reason)
        miss = None if kind == "rank" else abs(measured - target) / (allowed or 1)
    if verdict == Verdict.PASS and kind == "rank" and evidence.diverged_score:
        verdict, reason = Verdict.NOT_COMPARABLE, AGAINST_DIVERGED
    rules = column.tolerance.model_dump(exclude_defaults=True)
    return Check(
        study=study,
        verdict=verdict,
        reason=with_remarks(
            reason, evidence, [column], seeds, any(entry.identical_seeds for entry in entries)
        ),
        table=table.name,
        key={} if kind == "rank" else table.key_of(column, comparison.rows[0]),
        column=column.name,
        reference=reference,
        measured=None if undefined(measured) else measured,
        tolerance={name: rule for name, rule in rules.items() if (name == "rank") == (kind == "rank")},
        seeds=seeds,
        interval=noise.interval if noise else None,
        cells=evidence.cells,
        kind="energy" if values.is_energy(column) else column.kind,
        miss=miss,
        diverged=evidence.diverged_score,
    )


def mark_repeats(judged: Iterable[tuple[Comparison, Check]]) -> list[Check]:
    """Mark the checks of values that an earlier table prints too, where both have the same verdict."""
    earlier: dict[tuple[Any, ...], list[tuple[str, float, int]]] = {}
    checks = []
    for comparison, check in judged:
        column, table = comparison.column, comparison.table.name
        printed = column.printed[column.project(comparison.rows[0])]
        cells = frozenset().union(*map(column.cells, comparison.rows))
        same = earlier.setdefault((comparison.kind, column.name, cells, check.measured, check.verdict), [])
        # One table may round what the other prints in full.
        repeats = bool(cells) and any(
            other != table and within(printed.value, value, 0.5 * 10.0 ** -min(decimals, printed.decimals))
            for other, value, decimals in same
        )
        same.append((table, printed.value, printed.decimals))
        checks.append(replace(check, repeats=repeats))
    return checks
