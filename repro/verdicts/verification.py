"""All of a study's verdicts on what was measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from repro.store.cells import StoredCells
from repro.tables.lineage import ClaimSchema, Comparison, required
from repro.tables.measured import MeasuredTables
from repro.verdicts.checks import Check, Verdict
from repro.verdicts.claims import judge, stated_margin
from repro.verdicts.comparisons import compare, mark_repeats
from repro.verdicts.readings import Alternative, compared, excused, reads, unless_rolled_again

Planned = Comparison | ClaimSchema


class Verification:
    """The checks on one attempt of each cell. `audit` gives a claim's verdict on the printed tables."""

    def __init__(self, tables: MeasuredTables, stored: StoredCells, audit: Callable[[str], Check]) -> None:
        self._tables, self._lineage, self._stored, self._audit = tables, tables.lineage, stored, audit
        self._comparisons = list(self._lineage.comparisons())
        self._choices = [
            (inferred, name, stand_ins)
            for inferred in self._lineage.plan.study.inferred
            for name, stand_ins in inferred.otherwise.items()
        ]
        self._otherwise: dict[int, MeasuredTables] = {}
        self._alternatives: dict[int, Alternative] = {}

    def checks(self, selected: set[str] | None = None) -> list[Check]:
        """Of the values that a selected cell feeds, and the claims and ranks that the selection settles."""
        values = [(c, check) for c, check in self._values if selected is None or self._is_about(c, selected)]
        claims = [c for c in self._lineage.verified_claims() if selected is None or required(c) <= selected]
        checks = self._with_alternatives(
            [*values, *((claim, self._judge(claim, self._tables)) for claim in claims)]
        )
        if earliest := self._stored.earliest():
            again = Verification(MeasuredTables(self._lineage, earliest), earliest, self._audit)
            planned: list[Planned] = [*(comparison for comparison, _ in values), *claims]
            others = again._with_alternatives([(one, again._judge(one, again._tables)) for one in planned])
            checks = list(map(unless_rolled_again, checks, others))
        return checks

    @property
    def alternatives(self) -> list[Alternative]:
        return list(map(self._alternative, range(len(self._choices))))

    @cached_property
    def _values(self) -> list[tuple[Comparison, Check]]:
        checks = mark_repeats(
            (comparison, self._judge(comparison, self._tables)) for comparison in self._comparisons
        )
        return list(zip(self._comparisons, checks, strict=True))

    def _judge(self, planned: Planned, tables: MeasuredTables) -> Check:
        plan = self._lineage.plan
        if isinstance(planned, Comparison):
            return compare(plan.heading, planned, tables.get(planned.table.name, [planned.column.name]))
        check = judge(
            plan,
            planned,
            tables.database,
            tables.get,
            planned.declared.tolerance or stated_margin(planned.declared),
        )
        audit = self._audit(planned.name)
        # SQL that gives no answer is the study's fault, and no contradiction in the paper.
        unanswered = audit.verdict == Verdict.FAIL and audit.measured is None
        return replace(check, audit=Verdict.NOT_RUN if unanswered else audit.verdict)

    def _under(self, number: int, planned: Planned) -> Check:
        stand_ins: Mapping[str, str] = self._choices[number][2]
        if number not in self._otherwise:
            self._otherwise[number] = MeasuredTables(self._lineage, self._stored, stand_ins)
        return self._judge(planned, self._otherwise[number])

    def _alternative(self, number: int) -> Alternative:
        if number not in self._alternatives:
            inferred, name, stand_ins = self._choices[number]
            judged = [
                (c, check) for c, check in self._values if check.miss is not None and reads(c, stand_ins)
            ]
            pairs = [(check, self._under(number, comparison)) for comparison, check in judged]
            self._alternatives[number] = compared(inferred.setting, inferred.value, name, pairs)
        return self._alternatives[number]

    def _with_alternatives(self, judged: Sequence[tuple[Planned, Check]]) -> list[Check]:
        """Each alternative is tried alone, on each check that fails."""
        checks = []
        for planned, check in judged:
            others = [
                excused(check, self._under(number, planned), self._alternative(number))
                for number, (_, _, stand_ins) in enumerate(self._choices)
                if check.verdict == Verdict.FAIL and reads(planned, stand_ins)
            ]
            checks.append(
                min(others, key=lambda other: (not other.alternative, other == check), default=check)
            )
        return checks

    def _is_about(self, comparison: Comparison, selected: set[str]) -> bool:
        """A ratio is left out if its anchor is neither selected nor run."""
        if comparison.kind == "rank":
            return required(comparison) <= selected
        column, (own, *anchor), stored = comparison.column, comparison.rows, self._stored
        tried = stored.attempts.keys() | stored.stale.keys()
        reachable = all(column.cells(key) & selected or column.required(key) <= tried for key in anchor)
        return bool(column.cells(own) & selected) and reachable
