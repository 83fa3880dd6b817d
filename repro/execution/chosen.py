"""The cells of a study that a command line chooses."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from repro.execution import preflight
from repro.execution.jobs import Job
from repro.execution.shards import shard_of
from repro.execution.states import spared_by_published
from repro.store.cells import StoredCells
from repro.store.snapshots import located, read_snapshots, with_stored_digests
from repro.study.bundled import find_study
from repro.study.load import load_with_plugins
from repro.study.plan import Cell, Plan
from repro.study.registry import Registry
from repro.tables.lineage import Lineage
from repro.validation import check_study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChosenCells:
    """The chosen cells of a study, with the folders and plugins that they need."""

    plan: Plan
    lineage: Lineage
    registry: Registry
    cells: Sequence[Cell]
    root: Path
    data_dir: Path
    plugins: Sequence[Path]
    only: Sequence[str]

    @classmethod
    def load(
        cls,
        spec: str,
        root: Path,
        data_dir: Path,
        only: Sequence[str] = (),
        overrides: Sequence[str] = (),
        smoke: bool = False,
        plugins: Sequence[Path] = (),
    ) -> Self:
        plan, registry = load_with_plugins(find_study(spec), overrides, smoke, plugins)
        plan = located(plan, root)
        lineage = check_study(plan)
        for unmatched_row in lineage.unmatched_rows():
            log.warning("%s", unmatched_row)
        cells = plan.select(only)
        preflight.check_known_sizes(cells, registry)
        return cls(plan, lineage, registry, cells, root, data_dir, plugins, only)

    def prepare(self, allow_commands: bool = False) -> tuple[Plan, list[Job]]:
        """Fetch and check the data. Returns the plan with the digests just seen, and a job for each cell."""
        return preflight.prepare_jobs(
            self.plan, self.cells, self.root, self.data_dir, self.plugins, self.registry, allow_commands
        )

    @cached_property
    def seed_ranks(self) -> dict[str, int]:
        """For each cell, how many seeds of its experiment come before its own."""
        seeds: dict[str, dict[str, int]] = defaultdict(dict)
        ranks = {}
        for cell in self.plan.cells:
            earlier = seeds[cell.experiments[0]]
            ranks[cell.id] = earlier.setdefault(repr(cell.settings.get("seed")), len(earlier))
        return ranks

    def in_shard(self, shard: str | None) -> Self:
        if shard is None:
            return self
        return replace(self, cells=shard_of(self.cells, shard, self.lineage.metered_cells()))

    def untrained(self, with_published: bool) -> list[Cell]:
        """The cells with no result, as far as can be told before the data is read."""
        plan = with_stored_digests(self.plan, read_snapshots(self.root))
        plan = plan.with_code_digests(plan.cells, self.registry)
        finished = set(StoredCells(plan, self.root).attempts)
        if with_published:
            finished |= spared_by_published(plan, self.root)
        return [cell for cell in self.cells if cell.id not in finished]
