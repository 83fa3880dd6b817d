"""The way in: a study's tables and verdicts, computed from a results folder."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from repro.analysis.sql.database import Database, QueryResult
from repro.analysis.sql.views import VIEWS, Views
from repro.analysis.tables.comparability import Comparability, Evidence, overridden_params, read_meterings
from repro.analysis.tables.compute import TableValues, measured_tables, printed_tables, put_rows
from repro.analysis.tables.lineage import ClaimSchema, Comparison, claims_database, trace
from repro.analysis.verdicts.checks import Check, Verdict, allowance, compare
from repro.analysis.verdicts.claims import judge, rounding_range, stated_margin
from repro.store.attempts import Attempt, counted_attempts
from repro.study.plan import Plan
from repro.study.tables import Margin


class Results:
    """Nothing is read from `root` until it is needed, and `audit` never needs it."""

    def __init__(self, plan: Plan, root: Path) -> None:
        self.plan, self._root = plan, root
        self.lineage = trace(plan)
        self._database, self._claims_database = Database(), claims_database(plan)

    @cached_property
    def attempts(self) -> dict[str, Attempt]:
        return counted_attempts(self._root, self.plan)

    @cached_property
    def _views(self) -> Views:
        return Views(self._database, self.plan, self.attempts)

    @cached_property
    def _evidence(self) -> Evidence:
        columns = [c for table in self.lineage.tables.values() for c in table.columns.values() if c.energy]
        self._views.load(
            "energy", (cell for c in columns for cells in c.cells_by_key.values() for cell in cells)
        )
        return Evidence(self.plan, self.attempts, read_meterings(self._database))

    @cached_property
    def measured(self) -> dict[str, TableValues]:
        return measured_tables(self.lineage, self._database, self._views, self._evidence)

    @cached_property
    def printed(self) -> dict[str, TableValues]:
        """The reference files, and the tables that can be derived from them alone."""
        return printed_tables(self.lineage, self._claims_database)

    def listed(self, name: str, selected: Collection[str] | None = None) -> bool:
        """Whether to show a table unasked. One of optional experiments must be selected, or have results."""
        table = self.lineage.tables[name]
        optional = {key for key, experiment in self.plan.study.experiments.items() if experiment.optional}
        own = [
            cell.id for cell in self.plan.cells if cell.id in table.cells and optional >= {*cell.experiments}
        ]
        wanted = any(cell in (self.attempts if selected is None else selected) for cell in own)
        return not table.declared.hidden and (wanted or not own)

    def verify(self, only: Sequence[str] = ()) -> list[Check]:
        """With `--only` filters: the values that a selected cell feeds, and what the selection can settle."""
        selected = {cell.id for cell in self.plan.select(only)} if only else None
        rows = {name: sheet.by_key() for name, sheet in self.measured.items()}
        checks = []
        for comparison in self.lineage.comparisons():
            column, cells = comparison.column, comparison.cells
            if selected is None or self._is_about(comparison, selected):
                entries = [rows[comparison.table.name][key].entries[column.name] for key in comparison.rows]
                comparability = self._evidence.comparability(
                    cells, cells if column.energy else (), column.params
                )
                checks.append(compare(self.plan.heading, comparison, entries, comparability))
        for claim in self.lineage.claims.values():
            if claim.verifiable and (selected is None or claim.cells <= selected):
                checks.append(self._verify_claim(claim))
        return checks

    def audit(self) -> list[Check]:
        return [self._audit_claim(claim) for claim in self.lineage.claims.values()]

    def query(self, sql: str, place: str = "query") -> QueryResult:
        """Ad hoc SQL over the views, with every cell of the study in them, and over its measured tables."""
        tables = {name.lower(): name for name in self.lineage.tables if name.lower() not in VIEWS}
        statement = self._database.parse(sql, place, [*VIEWS, *tables])
        for sheet in [self.measured[tables[name]] for name in statement.relations if name in tables]:
            put_rows(self._database, sheet.table, sheet.rows)
        self._views.open_to(statement, self.attempts)
        return self._database.select(statement)

    def _is_about(self, comparison: Comparison, selected: set[str]) -> bool:
        if comparison.kind == "rank":
            return comparison.cells <= selected
        own, *anchor = map(comparison.column.cells, comparison.rows)
        within_reach = all(cells & selected or cells <= self.attempts.keys() for cells in anchor)
        return bool(own & selected) and within_reach

    def _verify_claim(self, claim: ClaimSchema) -> Check:
        metered = {
            cell
            for e in claim.excerpts
            for c in e.columns
            if c.energy
            for key in e.rows
            for cell in c.cells(key)
        }
        comparability = self._evidence.comparability(claim.cells, metered, claim.params)
        declared = claim.declared
        margin = None if declared.claimed is None else declared.tolerance or stated_margin(declared)
        check = judge(self.plan.heading, claim, self.measured, comparability, margin, self._claims_database)
        audit = self._audit_claim(claim)
        # SQL that gives no answer is the study's fault, and no contradiction in the paper.
        unanswered = audit.verdict == Verdict.FAIL and audit.measured is None
        return replace(check, audit=Verdict.NOT_RUN if unanswered else audit.verdict)

    def _audit_claim(self, claim: ClaimSchema) -> Check:
        declared, database = claim.declared, self._claims_database
        params = claim.params.union(*(column.params for column in claim.columns if not column.printed))
        comparability = Comparability(objections=overridden_params(self.plan, params))
        margin = None if declared.claimed is None else stated_margin(declared)
        check = judge(self.plan.heading, claim, self.printed, comparability, margin, database)
        if (
            margin is None
            or declared.claimed is None
            or check.measured is None
            or check.verdict != Verdict.FAIL
        ):
            return check
        if declared.about or isinstance(check.measured, int):  # a count has no rounding
            return check
        down, up = rounding_range(claim, self.printed, database)
        slack = down if check.measured > declared.claimed else up
        margin = Margin(abs=allowance(margin, declared.claimed) + slack)
        return judge(self.plan.heading, claim, self.printed, comparability, margin, database)
