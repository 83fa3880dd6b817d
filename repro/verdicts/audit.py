"""Judging a claim on the paper's own printed tables, with an allowance for their rounding."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from repro.study.tables import Margin
from repro.tables.inputs import Inputs
from repro.tables.lineage import ClaimSchema, Lineage
from repro.tables.printed import PrintedTables, PrintedValue
from repro.tables.schema import Selection
from repro.verdicts.checks import Check, Verdict, allowance
from repro.verdicts.claims import judge, redrawn, stated_margin


def audit_claim(lineage: Lineage, claim: ClaimSchema, printed: PrintedTables) -> Check:
    declared, margin = claim.declared, stated_margin(claim.declared)
    check = judge(lineage.plan, claim, printed.database, printed.get, margin)
    # A count has no rounding, and "about" already allows for it.
    if check.verdict == Verdict.FAIL and margin and isinstance(check.measured, float) and not declared.about:
        assert declared.claimed is not None
        direction = 1 if check.measured < declared.claimed else -1
        slack = _rounding(lineage, claim, printed, check.measured, direction)
        margin = Margin(abs=allowance(margin, declared.claimed) + slack)
        check = judge(lineage.plan, claim, printed.database, printed.get, margin)
    if declared.observation and check.measured is not None:
        return replace(check, verdict=Verdict.OBSERVATION)
    return check


def _rounding(
    lineage: Lineage, claim: ClaimSchema, printed: PrintedTables, value: float, direction: int
) -> float:
    """How far a claim's value can move up (1) or down (-1) as each printed value moves within its last digit.

    The moves are taken one at a time and added, which is exact to first order.
    """
    rounded = PrintedTables(
        lineage.plan, lineage.tables, printed.database, dict.fromkeys(_behind(claim.selections))
    )
    answers = redrawn(claim, Inputs(printed.database, claim.selections, rounded.get))
    moves = [0.0 if answer is None else direction * (answer - value) for answer in answers]
    return sum(max(0.0, *moves[index : index + 2]) for index in range(0, len(moves), 2))


def _behind(selections: Iterable[Selection]) -> Iterator[PrintedValue]:
    for selection in selections:
        if selection.table.declared.reference:
            yield from ((column, column.project(key)) for column, key in selection.needed)
        else:
            for column in dict.fromkeys(column for column, _ in selection.needed):
                yield from _behind(column.selections)
