"""What `repro.load()` returns: a study's stored results, with its tables and verdicts."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from repro.analysis.plans import all_runs, matching_plans, open_plans
from repro.analysis.sql.database import Database, QueryResult
from repro.analysis.sql.statement import Statement
from repro.analysis.sql.views import VIEWS, Views
from repro.analysis.tables.comparability import Comparability, Evidence, overridden_params, read_meterings
from repro.analysis.tables.compute import TableValues, measured_tables, printed_tables, put_rows
from repro.analysis.tables.lineage import ClaimSchema, Comparison, claims_database, trace
from repro.analysis.tables.records import records
from repro.analysis.verdicts.checks import Check, Verdict, allowance, compare
from repro.analysis.verdicts.claims import judge, rounding_range, stated_margin
from repro.errors import InputError
from repro.store.attempts import Attempt, counted_attempts
from repro.study.bundled import published_folder
from repro.study.plan import Plan
from repro.study.tables import Margin
from repro.study.values import nearest

ARTIFACTS = "artifacts/runs"

Location = str | os.PathLike[str]
Overrides = Mapping[str, Any] | Sequence[str] | None


class Results:
    """The stored results of one study, with its tables and verdicts.

    Files are read when they are first needed, and once. Load the study again to see later runs.

        study = repro.load("fama2025", published=True)
        study.table("table1").to_pandas()
        [check for check in study.verify() if check.verdict == "fail"]
    """

    def __init__(self, plan: Plan, root: Path) -> None:
        self.plan, self.root = plan, root
        self.lineage = trace(plan)
        self._database, self._claims_database = Database(), claims_database(plan)

    @cached_property
    def attempts(self) -> dict[str, Attempt]:
        return counted_attempts(self.root, self.plan)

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

    def table(self, name: str) -> pa.Table:
        """One of the study's tables, with the columns that `repro tables --format csv` gives."""
        if name not in self.lineage.tables:
            raise InputError(f"There is no table '{name}'. {nearest(name, self.lineage.tables)}")
        return pa.Table.from_pylist(records(self.measured[name]))

    def query(self, sql: str) -> QueryResult:
        return self.select(sql)

    def arrow(self, sql: str) -> pa.Table:
        return self._database.select_arrow(self._prepare(sql))

    def select(self, sql: str) -> QueryResult:
        """What `query` gives, as rows of Python values."""
        return self._database.select(self._prepare(sql))

    def _prepare(self, sql: str) -> Statement:
        tables = {name.lower(): name for name in self.lineage.tables if name.lower() not in VIEWS}
        statement = self._database.parse(sql, "query", [*VIEWS, *tables])
        for sheet in [self.measured[tables[name]] for name in statement.relations if name in tables]:
            put_rows(self._database, sheet.table, sheet.rows)
        self._views.open_to(statement, self.attempts)
        return statement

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


def load(
    spec: Location | None = None,
    *,
    artifacts: Location | None = None,
    published: bool = False,
    overrides: Overrides = None,
    smoke: bool = False,
    plugins: Location | Sequence[Location] | None = None,
) -> Results:
    """The results of a study, given its file or a bundled study's name. Nothing is trained.

    The options are those of the commands; `overrides` is `--set`, as `{"epochs": 5}` or `["epochs=5"]`.
    With no study, the views hold every stored run, and there are no tables. Bad input raises
    `repro.errors.InputError`.

        study = repro.load("study.yaml", artifacts="runs")
        study.query("SELECT method, avg(accuracy) FROM results GROUP BY ALL").to_pandas()
    """
    if spec is None:
        if overrides or smoke or plugins:
            raise InputError("--set, --smoke and --plugin need a study. Without one, all runs are read.")
        root = results_folder(artifacts, published)
        return Results(all_runs(root), root)
    (results,) = load_all(
        spec, artifacts=artifacts, published=published, overrides=overrides, smoke=smoke, plugins=plugins
    )
    return results


def load_all(
    spec: Location | None = None,
    *,
    artifacts: Location | None = None,
    published: bool = False,
    overrides: Overrides = None,
    smoke: bool = False,
    plugins: Location | Sequence[Location] | None = None,
    only: Sequence[str] | None = None,
) -> list[Results]:
    """The named study or, with none, each stored variant of each study that has a cell in `only`."""
    root = results_folder(artifacts, published)
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={json.dumps(value, default=os.fspath)}" for key, value in overrides.items()]
    elif isinstance(overrides, str):
        overrides = [overrides]
    if isinstance(plugins, str | os.PathLike):
        plugins = [plugins]
    name = None if spec is None else os.fspath(spec)
    plans = open_plans(name, root, list(overrides or ()), smoke, [Path(path) for path in plugins or ()])
    return [Results(plan, root) for plan in matching_plans(plans, only or ())]


def results_folder(artifacts: Location | None, published: bool) -> Path:
    """The published results, or else `artifacts`, REPRO_ARTIFACTS or the usual folder, in that order."""
    if not published:
        return Path(artifacts or os.environ.get("REPRO_ARTIFACTS") or ARTIFACTS).expanduser()
    if artifacts is not None and results_folder(artifacts, False) != results_folder(None, False):
        raise InputError("--published and --artifacts name two results folders. Give one of them.")
    return published_folder()
