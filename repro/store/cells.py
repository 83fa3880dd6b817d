"""What a results folder holds for each of a study's cells."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

from repro.store.attempts import Attempt, read_attempts
from repro.store.counted import current_digests, latest_finished
from repro.store.evaluations import Missing, StoredEvaluation, evaluations_of
from repro.study.plan import Plan

# Most of the time goes into decoding many small Parquet files, which other threads need not wait for.
READERS = 4


class StoredCells:
    """The attempts and evaluations of a study that count, and the cells that are stale, by cell id.

    With no folder, no cell has run.
    """

    def __init__(self, plan: Plan, root: Path | None = None) -> None:
        self.plan = plan
        self.cells = {cell.id: cell for cell in plan.cells}
        self._history: dict[str, list[Attempt]] = {cell: [] for cell in self.cells}
        if root:
            with ThreadPoolExecutor(READERS) as pool:
                self._history = dict(
                    zip(self.cells, pool.map(partial(read_attempts, root), self.cells), strict=True)
                )
        self._digests = current_digests(plan, self._history)
        self.attempts: dict[str, Attempt] = {
            cell.id: attempt
            for cell in plan.cells
            if (attempt := latest_finished(self._history[cell.id], cell, self._digests))
        }
        self._evaluations: dict[str, dict[str, StoredEvaluation | Missing]] = {}

    @cached_property
    def stale(self) -> dict[str, list[str]]:
        """For each cell that finished only before something changed, what has changed."""
        changes = {}
        for cell in self.plan.cells:
            finished = [attempt for attempt in self._history[cell.id] if attempt.finished]
            if finished and cell.id not in self.attempts:
                outdated = cell.outdated(vars(finished[-1]), self._digests)
                changes[cell.id] = outdated or ["its validation images have changed"]
        return changes

    @cached_property
    def unfinished(self) -> dict[str, Attempt]:
        """For each cell that has begun with today's data and code but not finished, its latest attempt."""
        return {
            cell.id: attempt
            for cell in self.plan.cells
            for attempt in self._history[cell.id]
            if cell.id not in self.attempts and attempt.agrees(cell, self._digests)
        }

    @cached_property
    def stale_metrics(self) -> dict[str, frozenset[str]]:
        """For each finished cell that has any, the final numbers that must be computed again."""
        return {
            cell: metrics
            for cell, attempt in self.attempts.items()
            if (metrics := attempt.stale_in(self.cells[cell], self._digests))
        }

    def evaluations(self, cell: str) -> dict[str, StoredEvaluation | Missing]:
        """Each evaluation of a finished cell, or why there is none."""
        if cell not in self._evaluations:
            self._evaluations[cell] = evaluations_of(self.attempts[cell], self.cells[cell], self._digests)
        return self._evaluations[cell]
