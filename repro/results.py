"""What `repro.load()` returns: a study's stored results, with its tables and verdicts."""

import json
import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from repro.english import count, listed
from repro.errors import InputError
from repro.processes import in_parallel
from repro.store.attempts import Attempt
from repro.store.cells import StoredCells
from repro.store.index import Index
from repro.store.plans import Opened, all_runs, announced, matching_plans, plan_openers, warn_once
from repro.study.bundled import published_folder
from repro.study.plan import Plan
from repro.study.values import nearest, show
from repro.tables.database import Database, QueryResult, Sources
from repro.tables.energy import summarise
from repro.tables.lineage import Lineage, trace
from repro.tables.measured import MeasuredTables
from repro.tables.names import VIEWS
from repro.tables.printed import PrintedTables
from repro.tables.records import records
from repro.tables.statement import Statement
from repro.tables.values import TableValues
from repro.verdicts.audit import audit_claim
from repro.verdicts.checks import Check
from repro.verdicts.readings import Alternative, check_alternatives
from repro.verdicts.verification import Verification

log = logging.getLogger(__name__)

ARTIFACTS = "artifacts/runs"

Location = str | os.PathLike[str]
Answer = TypeVar("Answer")
Overrides = Mapping[str, Any] | Sequence[str] | None


class Results:
    """The stored results of one study, with its tables and verdicts.

    Files are read when they are first needed, and once. Load the study again to see later runs.

        study = repro.load("fama2025", published=True)
        study.table("table1").to_pandas()
        [check for check in study.verify() if check.verdict == "fail"]
    """

    def __init__(
        self, plan: Plan, root: Path, with_published: bool = False, lineage: Lineage | None = None
    ) -> None:
        self.plan, self.root, self.with_published = plan, root, with_published
        self.lineage = lineage or trace(plan)
        check_alternatives(plan)

    def __repr__(self) -> str:
        return f"<Results of {self.plan.heading} in {self.root}>"

    def query(self, sql: str) -> pa.Table:
        """One SELECT over the views, with every finished cell in them, and over the study's tables.

        study.query("SELECT method, avg(accuracy) FROM results GROUP BY ALL").to_pandas()
        """
        self.warn_of_stale_results()
        return self.tables.database.select_arrow(*self._prepare(sql))

    def table(self, name: str) -> pa.Table:
        """One of the study's tables, with the columns that `repro tables --format csv` gives.

        study.table("table1").select(["method", "accuracy", "accuracy_printed"])
        """
        if name not in self.lineage.tables:
            raise InputError(f"There is no table '{name}'. {nearest(name, self.lineage.tables)}")
        rows, table = records(self.tables.get(name)), self.lineage.tables[name]
        for key in (
            key for key in table.keys if table.types[key] == "VARCHAR"
        ):  # a grid may mix numbers and words
            for row in rows:
                row[key] = None if row[key] is None else show(row[key])
        return pa.Table.from_pylist(rows)

    def verify(self, only: str | Sequence[str] = ()) -> list[Check]:
        """A verdict for each printed value and each claim, on what was measured.

        With filters, it judges the values that a selected cell feeds, and what the selection can settle.

            study.verify(only="method=simclr")
        """
        filters = [only] if isinstance(only, str) else only
        return self._verification.checks({cell.id for cell in self.plan.select(filters)} if filters else None)

    def alternatives(self) -> list[Alternative]:
        """What each other reading of the paper does to the printed values that were measured both ways."""
        return self._verification.alternatives

    def audit(self) -> list[Check]:
        """A verdict for each claim, on the paper's own printed tables. It reads no results.

        [check.claim for check in repro.load("pereira2025").audit() if check.verdict == "fail"]
        """
        return list(map(self._audit, self.lineage.claims))

    def unchecked(self) -> list[str]:
        """Sentences that account for each printed value and claim that `verify` does not judge."""
        return self.lineage.unchecked()

    @cached_property
    def notices(self) -> list[str]:
        """Sentences on what could not be checked against today's files, and on results that do not count."""
        return [*self.plan.notices, *self._other_data()]

    def _other_data(self) -> list[str]:
        if not (cells := self.stored.on_other_data):
            return []
        subject = (
            f"{cells[0]} also has"
            if len(cells) == 1
            else f"{count(len(cells), 'cell')}, such as {cells[0]}, also have"
        )
        return [
            f"In {self.plan.study.name}, {subject} a result on other images or inputs, which is not counted."
        ]

    @cached_property
    def stored(self) -> StoredCells:
        return StoredCells(self.plan, self.root, published_folder() if self.with_published else None)

    @property
    def attempts(self) -> dict[str, Attempt]:
        """The attempt that counts for each finished cell, by its id."""
        return self.stored.attempts

    @cached_property
    def tables(self) -> MeasuredTables:
        return MeasuredTables(self.lineage, self.stored)

    @cached_property
    def printed_tables(self) -> PrintedTables:
        return PrintedTables(self.plan, self.lineage.tables, Database(self.plan.study.params))

    @cached_property
    def _audit(self) -> Callable[[str], Check]:
        return cache(lambda name: audit_claim(self.lineage, self.lineage.claims[name], self.printed_tables))

    @cached_property
    def _verification(self) -> Verification:
        return Verification(self.tables, self.stored, self._audit)

    def shown(self, name: str) -> TableValues:
        """A table's measured values or, if no experiment is behind it, the printed ones."""
        return (self.tables if self.lineage.tables[name].cells else self.printed_tables).get(name)

    def listed(self, name: str, selected: Collection[str] | None = None) -> bool:
        """Whether to show a table unasked. One of optional experiments must be selected, or have results."""
        table = self.lineage.tables[name]
        optional = {key for key, experiment in self.plan.study.experiments.items() if experiment.optional}
        cells = [cell for cell in self.plan.cells if cell.id in table.cells]
        own = {cell.id for cell in cells if optional.issuperset(cell.experiments)}
        wanted = not own.isdisjoint({*self.attempts, *self.stored.stale} if selected is None else selected)
        usual = not optional.issuperset(table.declared.from_ or ())
        return not table.declared.hidden and (wanted or usual or not own)

    def select(self, sql: str) -> QueryResult:
        """What `query` gives, as rows of Python values."""
        return self.tables.database.select(*self._prepare(sql))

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

    def _prepare(self, sql: str) -> tuple[Statement, Sources]:
        database, views = self.tables.database, self.tables.views
        tables = {name.lower(): name for name in self.lineage.tables}
        statement = database.parse(sql, "query", [*VIEWS, "progress", *tables])
        sources = {"progress": views.progress()} if "progress" in statement.relations else {}
        for name in statement.relations & tables.keys():
            values = self.shown(tables[name])
            rows = [
                dict(zip(values.table.keys, row.key, strict=True))
                | {n: e.value for n, e in row.entries.items()}
                for row in values.rows
                if not (row.entries and all(entry.evidence.awaited for entry in row.entries.values()))
            ]
            sources[name] = f"FROM {database.put(f'query of {name}', values.table.types, rows)}"
        # Filling a table uses the views too, so theirs are made last.
        return statement, sources | views.sources(statement, self.attempts)


def write_index(root: Path) -> None:
    """Bring a results folder's index up to date. Only commands that add results call this."""
    index = Index(root)
    with suppress(InputError):  # a damaged file is named by the command that needs it
        index.write(lambda attempts: index.energy | summarise(Database(), attempts, index.energy))


def load(
    spec: Location | None = None,
    *,
    artifacts: Location | None = None,
    published: bool = False,
    with_published: bool = False,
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
        root = results_folder(artifacts, published, with_published)
        return Results(all_runs(root, _paths(plugins), with_published), root, with_published)
    (results,) = Studies(
        spec,
        artifacts=artifacts,
        published=published,
        with_published=with_published,
        overrides=overrides,
        smoke=smoke,
        plugins=plugins,
    ).load()
    return results


class Studies:
    """The named study or, with none, each stored variant of each study that has a cell in `only`."""

    def __init__(
        self,
        spec: Location | None = None,
        *,
        artifacts: Location | None = None,
        published: bool = False,
        with_published: bool = False,
        overrides: Overrides = None,
        smoke: bool = False,
        plugins: Location | Sequence[Location] | None = None,
        only: Sequence[str] | None = None,
    ) -> None:
        self.root = results_folder(artifacts, published, with_published)
        self._with_published, self._plugins, self._only = with_published, _paths(plugins), only or ()
        if isinstance(overrides, Mapping):
            overrides = [f"{key}={json.dumps(value, default=os.fspath)}" for key, value in overrides.items()]
        elif isinstance(overrides, str):
            overrides = [overrides]
        name = None if spec is None else os.fspath(spec)
        self._openers = plan_openers(name, self.root, overrides or (), smoke, self._plugins, with_published)

    def load(self) -> list[Results]:
        plans = announced([opener() for opener in self._openers], self._plugins)
        return [Results(plan, self.root, self._with_published) for plan in matching_plans(plans, self._only)]

    def map(self, work: Callable[[Results], Answer]) -> list[Answer]:
        """What `work` makes of each study, on a core of its own. The answers must be fit to pickle."""
        if self._only or self._plugins:  # these are checked against all the studies together
            return list(map(work, self.load()))

        def answer(opener: Callable[[], Opened]) -> tuple[Sequence[str], Answer]:
            plan, _ = opener()
            return plan.notices, work(Results(plan, self.root, self._with_published))

        answers = in_parallel(answer, self._openers)
        warn_once(notice for notices, _ in answers for notice in notices)
        return [one for _, one in answers]


def _paths(given: Location | Sequence[Location] | None) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given or ()]


def results_folder(artifacts: Location | None, published: bool, with_published: bool = False) -> Path:
    """The published results, or else `artifacts`, REPRO_ARTIFACTS or the usual folder, in that order."""
    if not published:
        return Path(artifacts or os.environ.get("REPRO_ARTIFACTS") or ARTIFACTS).expanduser()
    if with_published:
        raise InputError("--published reads the published results alone, so leave out --with-published.")
    if artifacts is not None and results_folder(artifacts, False) != results_folder(None, False):
        raise InputError("--published and --artifacts name two results folders. Give one of them.")
    return published_folder()
