"""What a report opens with: the scorecard, and each miss with what may explain it."""

from collections.abc import Sequence
from dataclasses import dataclass

from repro.render.listing import (
    FINDINGS,
    HEADINGS,
    figure,
    finding,
    headline,
    open_choices,
    quantity,
    subject,
    verified_scorecard,
)
from repro.render.wording import brief, noise
from repro.results import Results
from repro.verdicts.checks import Check, Verdict
from repro.verdicts.scorecard import Scorecard, scorecard


@dataclass(frozen=True)
class Miss:
    verdict: Verdict
    subject: str
    numbers: str
    reason: str
    counted: bool = True


@dataclass(frozen=True)
class Overview:
    verdict: Verdict
    """The worst of them, which gives the box its colour."""
    headline: str
    card: Scorecard
    misses: dict[str, list[Miss]]
    """By what the study says may explain them, which is "" where it says nothing."""
    open_choices: list[str]
    finished: int
    planned: int
    """The cells that `run` and `status` take unasked."""
    optional: int
    """The finished cells of optional experiments."""
    diverged: int
    assumes: bool


def _miss(results: Results, check: Check) -> tuple[str | None, Miss]:
    study = results.plan.study
    if check.claim is not None:
        cause = study.claims[check.claim].if_missed
        if not check.decides:
            cause = f"The paper's own tables contradict this claim. {cause or ''}"
        return cause, Miss(
            check.verdict, str(check.text), finding(check, "measured"), brief(check.reason), check.decides
        )
    table, (theirs, ours) = results.lineage.tables[str(check.table)], HEADINGS[quantity(check)]
    numbers = f"{ours} {figure(check.measured) or 'unknown'}"
    if check.interval:
        numbers += f" {noise(check.seeds, check.interval)}"
    if quantity(check) != "rank":
        numbers = f"{theirs} {figure(check.reference)}, {numbers}"
    miss = Miss(check.verdict, f"{table.name}: {subject(study, check)}", numbers, brief(check.reason))
    return table.columns[str(check.column)].declared.if_missed, miss


def overview(results: Results, checks: Sequence[Check], audit: Sequence[Check]) -> Overview:
    """A study with no experiments has only its audit to count."""
    plan, attempts = results.plan, results.attempts
    card = verified_scorecard(results, checks) if plan.cells else scorecard(audit)
    misses: dict[str, list[Miss]] = {}
    for check in checks:
        if check.verdict in FINDINGS and not check.repeats:
            cause, miss = _miss(results, check)
            misses.setdefault(cause or "", []).append(miss)
    worst_first = (*FINDINGS, Verdict.STALE, Verdict.NOT_COMPARABLE, Verdict.NOT_RUN, Verdict.PASS)
    wanted = {name for name, experiment in plan.study.experiments.items() if not experiment.optional}
    planned = {cell.id for cell in plan.cells if not wanted.isdisjoint(cell.experiments)}
    unstarted = bool(plan.cells) and not attempts and not card.total[Verdict.STALE]
    return Overview(
        verdict=next((verdict for verdict in worst_first if card.total[verdict]), Verdict.NOT_RUN),
        headline="Nothing has been run" if unstarted else headline(card, audit=not plan.cells),
        card=card,
        misses=misses,
        open_choices=open_choices(checks),
        finished=len(planned & attempts.keys()),
        planned=len(planned),
        optional=len(attempts.keys() - planned),
        diverged=sum(attempts[cell].status == "diverged" for cell in planned & attempts.keys()),
        assumes=any(c.assumes for table in plan.study.tables.values() for c in table.columns.values()),
    )
