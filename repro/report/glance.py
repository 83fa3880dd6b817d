"""The verdict at a glance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from repro.analysis.results import Results
from repro.analysis.verdicts.checks import Check, Verdict
from repro.report.chart import counted


@dataclass(frozen=True)
class Glance:
    verdict: Verdict
    headline: str
    counts: Counter[Verdict]
    parts: list[tuple[str, str, Counter[Verdict]]]
    """The anchor, title and verdicts of each checked table, and of the claims."""
    set_aside: int
    """Claims that the paper's own tables contradict, which decide nothing."""
    finished: int
    planned: int
    diverged: int
    assumes: bool


def _headline(counts: Counter[Verdict], finished: int) -> tuple[Verdict, str]:
    total, passed = counts.total(), counts[Verdict.PASS]
    checks = counted(total, "check")
    if counts[Verdict.FAIL]:
        return Verdict.FAIL, f"{counts[Verdict.FAIL]} of {checks} failed"
    if not finished:
        return Verdict.NOT_RUN, "Nothing has been run"
    if not total:
        return Verdict.NOT_RUN, "No checks: the study has no reference or claim to judge"
    if passed == total:
        return Verdict.PASS, f"All {checks} passed" if total > 1 else "The one check passed"
    verdict = Verdict.NOT_COMPARABLE if counts[Verdict.NOT_COMPARABLE] else Verdict.NOT_RUN
    if not passed:
        return verdict, f"Incomplete: no verdict on {'any of ' * (total > 1)}the {checks}"
    return verdict, f"Incomplete: {passed} of {checks} passed, and none failed"


def glance(results: Results, checks: Sequence[Check]) -> Glance:
    plan, attempts = results.plan, results.attempts
    deciding = [check for check in checks if check.decides]
    parts = []
    for name in dict.fromkeys(check.table for check in deciding):
        verdicts = Counter(check.verdict for check in deciding if check.table == name)
        title = "Claims" if name is None else plan.study.tables[name].title or name
        parts.append(("claims" if name is None else f"table-{name}", title, verdicts))
    wanted = {name for name, experiment in plan.study.experiments.items() if not experiment.optional}
    counts = Counter(check.verdict for check in deciding)
    return Glance(
        *_headline(counts, len(attempts)),
        counts=counts,
        parts=parts,
        set_aside=len(checks) - len(deciding),
        finished=len(attempts),
        planned=sum(cell.id in attempts or not wanted.isdisjoint(cell.experiments) for cell in plan.cells),
        diverged=sum(attempt.status == "diverged" for attempt in attempts.values()),
        assumes=any(c.assumes for table in plan.study.tables.values() for c in table.columns.values()),
    )
