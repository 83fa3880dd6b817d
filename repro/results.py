"""What `repro.load()` returns: a study's stored results, with its tables and verdicts."""

import json
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from repro.english import count, listed
from repro.errors import InputError
from repro.store.attempts import Attempt
from repro.store.cells import StoredCells
from repro.store.plans import all_runs, matching_plans, open_plans
from repro.study.bundled import published_folder
from repro.study.plan import Plan
from repro.study.values import nearest
from repro.tables.comparability import Evidence
from repro.tables.compute import TableValues, printed_tables, put_rows
from repro.tables.database import QueryResult
from repro.tables.lineage import ClaimSchema, Comparison, claims_database, trace
from repro.tables.measured import MeasuredTables
from repro.tables.records import records
from repro.tables.statement import Statement
from repro.tables.views import VIEWS, put_progress
from repro.verdicts.audit import audit_claim
from repro.verdicts.checks import Check, Verdict, compare, mark_repeats
from repro.verdicts.claims import judge, stated_margin

log = logging.getLogger(__name__)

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
        self._claims_database = claims_database(plan)
        self._audited: dict[str, Check] = {}

    def __repr__(self) -> str:
        return f"<Results of {self.plan.heading} in {self.root}>"

    def query(self, sql: str) -> pa.Table:
        """One SELECT over the views, with every finished cell in them, and over the study's tables.

        study.query("SELECT method, avg(accuracy) FROM results GROUP BY ALL").to_pandas()
        """
        self.warn_of_stale_results()
        return self._tables.database.select_arrow(self._prepare(sql))

    def table(self, name: str) -> pa.Table:
        """One of the study's tables, with the columns that `repro tables --format csv` gives.

        study.table("table1").select(["method", "accuracy", "accuracy_printed"])
        """
        if name not in self.lineage.tables:
            raise InputError(f"There is no table '{name}'. {nearest(name, self.lineage.tables)}")
        return pa.Table.from_pylist(records(self._tables[name]))

    def verify(self, only: str | Sequence[str] = ()) -> list[Check]:
        """A verdict for each printed value and each claim, on what was measured.

        With filters, it judges the values that a selected cell feeds, and what the selection can settle.

            study.verify(only="method=simclr")
        """
        filters = [only] if isinstance(only, str) else only
        selected = {cell.id for cell in self.plan.select(filters)} if filters else None
        comparisons = [
            c for c in self.lineage.comparisons() if selected is None or self._is_about(c, selected)
        ]
        rows = {
            name: self._tables[name].by_key() for name in dict.fromkeys(c.table.name for c in comparisons)
        }
        judged = []
        for comparison in comparisons:
            entries = [
                rows[comparison.table.name][key].entries[comparison.column.name] for key in comparison.rows
            ]
            comparability = self.evidence.comparability(comparison.needs)
            judged.append((comparison, compare(self.plan.heading, comparison, entries, comparability)))
        claims = [c for c in self.lineage.verified_claims() if selected is None or c.needs.cells <= selected]
        return [*mark_repeats(judged), *map(self._verify_claim, claims)]

    def audit(self) -> list[Check]:
        """A verdict for each claim, on the paper's own printed tables. It reads no results.

        [check.claim for check in repro.load("pereira2025").audit() if check.verdict == "fail"]
        """
        return list(map(self._audit_claim, self.lineage.claims))

    def unchecked(self) -> list[str]:
        """Sentences that account for each printed value and claim that `verify` does not judge."""
        return self.lineage.unchecked()

    @cached_property
    def stored(self) -> StoredCells:
        return StoredCells(self.plan, self.root)

    @cached_property
    def attempts(self) -> dict[str, Attempt]:
        """The attempt that counts for each finished cell, by its id."""
        return self.stored.attempts

    @cached_property
    def _tables(self) -> MeasuredTables:
        return MeasuredTables(self.lineage, self.stored)

    @cached_property
    def measured(self) -> dict[str, TableValues]:
        return {name: self._tables[name] for name in self.lineage.tables}

    @cached_property
    def printed(self) -> dict[str, TableValues]:
        return printed_tables(self.lineage, self._claims_database)

    def listed(self, name: str, selected: Collection[str] | None = None) -> bool:
        """Whether to show a table unasked. One of optional experiments must be selected, or have results."""
        table = self.lineage.tables[name]
        optional = {key for key, experiment in self.plan.study.experiments.items() if experiment.optional}
        cells = [cell for cell in self.plan.cells if cell.id in table.cells]
        own = {cell.id for cell in cells if optional.issuperset(cell.experiments)}
        wanted = not own.isdisjoint({*self.attempts, *self.stored.stale} if selected is None else selected)
        usual = not optional.issuperset(table.declared.from_ or ())
        return not table.declared.hidden and (wanted or usual or not own)

    @property
    def evidence(self) -> Evidence:
        """Decides whether any set of the study's cells can be compared."""
        return self._tables.evidence

    def select(self, sql: str) -> QueryResult:
        """What `query` gives, as rows of Python values."""
        return self._tables.database.select(self._prepare(sql))

    def warn_of_stale_results(self) -> None:
        """Say what the answer to a query cannot: that cells are left out of it, or that numbers are old."""
        if cells := len(self.stored.stale):
            log.warning("The views leave out %s. See `repro status`.", count(cells, "stale cell"))
        stale = list(filter(None, map(self.stored.stale_metrics, self.attempts)))
        if metrics := sorted(set().union(*stale)):
            log.warning(
                "The stored %s of %s %s stale. See the column `stale_metrics` of `results`.",
                listed(map(repr, metrics)),
                count(len(stale), "cell"),
                "is" if len(metrics) == 1 else "are",
            )

    def _prepare(self, sql: str) -> Statement:
        database = self._tables.database
        tables = {name.lower(): name for name in self.lineage.tables if name.lower() not in VIEWS}
        statement = database.parse(sql, "query", [*VIEWS, "progress", *tables])
        for values in [self._tables[tables[name]] for name in statement.relations if name in tables]:
            put_rows(database, values.table, values.rows)
        self._tables.views.open_to(statement, self.attempts)
        if "progress" in statement.relations and "progress" not in tables:
            put_progress(database, self.stored)
        return statement

    def _is_about(self, comparison: Comparison, selected: set[str]) -> bool:
        if comparison.kind == "rank":
            return comparison.needs.cells <= selected
        own, *anchor = map(comparison.column.cells, comparison.rows)
        within_reach = all(
            cells & selected or cells <= {*self.attempts, *self.stored.stale} for cells in anchor
        )
        return bool(own & selected) and within_reach

    def _verify_claim(self, claim: ClaimSchema) -> Check:
        tables = {excerpt.table.name: self._tables[excerpt.table.name] for excerpt in claim.excerpts}
        comparability, declared = self.evidence.comparability(claim.needs), claim.declared
        margin = None if declared.claimed is None else declared.tolerance or stated_margin(declared)
        check = judge(self.plan.heading, claim, tables, comparability, margin, self._claims_database)
        audit = self._audit_claim(claim.name)
        # SQL that gives no answer is the study's fault, and no contradiction in the paper.
        unanswered = audit.verdict == Verdict.FAIL and audit.measured is None
        return replace(check, audit=Verdict.NOT_RUN if unanswered else audit.verdict)

    def _audit_claim(self, name: str) -> Check:
        if name not in self._audited:
            claim = self.lineage.claims[name]
            self._audited[name] = audit_claim(self.plan, claim, self.printed, self._claims_database)
        return self._audited[name]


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
        if overrides or smoke:
            raise InputError("Overrides and smoke need a study. Without one, all runs are read.")
        root = results_folder(artifacts, published)
        return Results(all_runs(root, _paths(plugins)), root)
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
    name = None if spec is None else os.fspath(spec)
    plans = open_plans(name, root, list(overrides or ()), smoke, _paths(plugins))
    return [Results(plan, root) for plan in matching_plans(plans, only or ())]


def _paths(given: Location | Sequence[Location] | None) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given or ()]


def results_folder(artifacts: Location | None, published: bool) -> Path:
    """The published results, or else `artifacts`, REPRO_ARTIFACTS or the usual folder, in that order."""
    if not published:
        return Path(artifacts or os.environ.get("REPRO_ARTIFACTS") or ARTIFACTS).expanduser()
    if artifacts is not None and results_folder(artifacts, False) != results_folder(None, False):
        raise InputError("--published and --artifacts name two results folders. Give one of them.")
    return published_folder()
