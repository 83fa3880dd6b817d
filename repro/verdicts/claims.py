"""Judging a claim on filled tables, be they measured or printed."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from repro.study.plan import Plan
from repro.study.tables import Claim, Margin
from repro.tables.assessment import overridden_params
from repro.tables.database import Database, plain
from repro.tables.evidence import Problem, Status
from repro.tables.inputs import Inputs, Lookup
from repro.tables.lineage import ClaimSchema
from repro.tables.seeds import CONFIDENCE, Interval, noise_of_draws
from repro.tables.values import undefined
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

ABOUT = 0.10
NO_ROW = Problem(Status.NOT_RUN, "no row matches its `where`")


def stated_margin(claim: Claim) -> Margin | None:
    """What the wording of a claimed number allows: half of the last digit, or 10% for "about"."""
    if claim.claimed is None:
        return None
    if claim.about:
        return Margin(rel=ABOUT)
    written = -int(Decimal(repr(claim.claimed)).normalize().as_tuple().exponent)
    return Margin(abs=0.5 * 10.0 ** -(max(written, 0) if claim.digits is None else claim.digits))


def redrawn(claim: ClaimSchema, inputs: Inputs) -> list[Any]:
    """A claim's answer on each draw of its values, or None where it gives none."""
    answers = inputs.redraw(claim.statement, only="holds" if claim.declared.claimed is None else "value")
    return [plain(rows[0][0]) if len(rows) == 1 and not undefined(rows[0][0]) else None for rows in answers]


def _decide(
    measured: Any,
    claimed: float | None,
    margin: Margin | None,
    draws: Sequence[Any],
    interval: Interval | None,
) -> tuple[Verdict, str]:
    """`draws` is empty where the seeds show no noise."""
    if claimed is None or margin is None:
        holds, reason = bool(measured), "holds" if measured else "does not hold"
        firm = draws.count(holds) >= CONFIDENCE * len(draws)
    else:
        allowed = allowance(margin, claimed)
        holds, reason = within(measured, claimed, allowed), gap(measured, claimed, margin)
        agreeing = sum(answer is not None and within(answer, claimed, allowed) for answer in draws)
        firm = agreeing >= CONFIDENCE * len(draws) if holds else not reaches(interval, claimed, allowed)
    if not firm:
        return Verdict.INCONCLUSIVE, f"{reason}, but only within the seeds' noise"
    return Verdict.PASS if holds else Verdict.FAIL, reason


def judge(plan: Plan, claim: ClaimSchema, database: Database, tables: Lookup, margin: Margin | None) -> Check:
    """`margin` is None for a claim that gives `holds`."""
    claimed, inputs = claim.declared.claimed, Inputs(database, claim.selections, tables)
    column = "holds" if claimed is None else "value"
    no_rows = [NO_ROW for selection in claim.selections if not selection.columns]
    evidence = inputs.evidence.with_problems(*no_rows, *overridden_params(plan, claim.params))
    rows: list[dict[str, Any]] = []
    if not (evidence.withholds or any(undefined(entry.value) for entry in inputs.entries)):
        found = database.select(claim.statement, inputs.sources())
        rows = [dict(zip(map(str.lower, found.columns), map(plain, row), strict=True)) for row in found.rows]
    answer = rows[0] if len(rows) == 1 else {}
    measured = None if undefined(answer.get(column)) else answer[column]
    interval, seeds = None, None if measured is None else inputs.seeds
    if stopped := unjudged(evidence):
        verdict, reason = stopped
    elif evidence.lone_seed:
        verdict, reason = Verdict.INCONCLUSIVE, "one seed does not show the noise, so it needs a second"
    elif measured is None:
        verdict = Verdict.FAIL
        reason = f"the SQL gives no `{column}`" if answer else f"the SQL gives {len(rows)} rows, not one"
    else:
        draws = redrawn(claim, inputs)
        if draws and claimed is not None:
            interval = noise_of_draws(np.array(draws, dtype=float), seeds or 1).interval
        verdict, reason = _decide(measured, claimed, margin, draws, interval)
    if verdict == Verdict.PASS and evidence.diverged_score:
        verdict, reason = Verdict.NOT_COMPARABLE, AGAINST_DIVERGED
    if detail := answer.get("detail"):
        reason += f" ({detail})"
    return Check(
        study=plan.heading,
        verdict=verdict,
        reason=with_remarks(reason, evidence, (c for c, _ in claim.needed), seeds, inputs.identical_seeds),
        claim=claim.name,
        column=column,
        reference=True if claimed is None else claimed,
        measured=measured,
        tolerance=margin.model_dump(exclude_none=True) if margin else None,
        text=claim.declared.text,
        section=claim.declared.section,
        seeds=seeds,
        interval=interval,
        cells=evidence.cells,
        kind="claims",
        diverged=evidence.diverged_score,
    )
