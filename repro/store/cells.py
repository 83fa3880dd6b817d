"""Where each cell of a study stands, and which of its attempts counts."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from repro.store.attempts import CHECKPOINT, Attempt
from repro.store.evaluations import Missing, StoredEvaluation, evaluations_of
from repro.store.index import Index
from repro.store.spoiled import why_spoiled
from repro.study.plan import LOCAL, Cell, Plan


@dataclass(frozen=True)
class CellState:
    """What a cell's attempts come to. An attempt is current if its data, method and plugin are today's."""

    status: Literal["pending", "stale", "interrupted", "failed", "finished", "diverged"]
    """Only the last two leave nothing to train. A cell that is running now looks interrupted."""
    results: tuple[Attempt, ...] = ()
    """Its current attempts that finished, oldest first."""
    unfinished: Attempt | None = None
    """Its latest current attempt, if that did not finish."""
    changes: tuple[str, ...] = ()
    """If it has no result, what has changed since an attempt that is no longer current."""

    @property
    def result(self) -> Attempt | None:
        """The attempt that gives the cell's values, even while it is being trained again."""
        return self.results[-1] if self.results else None

    @property
    def trained(self) -> Attempt | None:
        """The result, unless the cell must be trained again."""
        return self.result if self.status in ("finished", "diverged") else None


def cell_state(cell: Cell, attempts: Sequence[Attempt], digests: Mapping[str, str]) -> CellState:
    """`attempts` are all of the cell's, oldest first."""
    current = [attempt for attempt in attempts if attempt.agrees(cell, digests)]
    results = tuple(attempt for attempt in current if attempt.finished)
    unfinished = current[-1] if current and not current[-1].finished else None
    changes: tuple[str, ...] = ()
    if not results and (outdated := [attempt for attempt in attempts if attempt not in current]):
        changes = tuple(cell.outdated(vars(outdated[-1]), digests)) or ("its validation images have changed",)
    if not current:
        return CellState("stale" if attempts else "pending", changes=changes)
    if results and not _must_train_again(cell, results[-1], unfinished):
        return CellState("diverged" if results[-1].status == "diverged" else "finished", results, unfinished)
    return CellState(
        "failed" if current[-1].status == "failed" else "interrupted", results, unfinished, changes
    )


def _must_train_again(cell: Cell, result: Attempt, unfinished: Attempt | None) -> bool:
    if cell.command:
        return False
    if unfinished and unfinished.started_at > result.updated_at and (unfinished.folder / CHECKPOINT).exists():
        return True  # a rerun was stopped
    # It diverged and stopped early, before an experiment came to need its energy.
    cut_short = result.status == "diverged" and result.epochs_done < cell.settings["epochs"]
    return cell.exclusive and cut_short and not result.stopped_by


def current_digests(plan: Plan, history: Mapping[str, Sequence[Attempt]]) -> dict[str, str]:
    """One digest for each subject: what `run` last saw for this study or, failing that, the newest stored.

    A folder gets no such fallback, since another study's folder may go by the same name.
    """
    stored = [(attempt, cell) for cell in plan.cells for attempt in history[cell.id]]
    newest = {
        subject: getattr(attempt, name)
        for attempt, cell in sorted(stored, key=lambda pair: (pair[0].finished, pair[0].updated_at))
        for name, subject in cell.subjects().items()
        if not subject.startswith(LOCAL)
    }
    return newest | plan.digests


class StoredCells:
    """What a results folder holds for each cell of a study, by the cell's id.

    With no folder, no cell has run. `published` is a second folder, whose attempts count as earlier ones.
    """

    def __init__(self, plan: Plan, root: Path | None = None, published: Path | None = None) -> None:
        self.plan, self._published = plan, published
        self.cells = {cell.id: cell for cell in plan.cells}
        indexes = self._indexes = [Index(folder) for folder in (published, root) if folder]
        found = [index.attempts(self.cells) for index in indexes]
        self.energy = {folder: summary for index in indexes for folder, summary in index.energy.items()}
        """What has been summed of each attempt's energy, by its folder."""
        self.history = {cell: [a for attempts in found for a in attempts[cell]] for cell in self.cells}
        self.digests = current_digests(plan, self.history)
        self.states = {cell.id: cell_state(cell, self.history[cell.id], self.digests) for cell in plan.cells}
        self.attempts = {cell: state.results[-1] for cell, state in self.states.items() if state.results}
        """The attempt that gives the values of each finished cell."""
        self._evaluations: dict[Path, dict[str, StoredEvaluation | Missing]] = {}
        self._latest: StoredCells | None = None

    def earliest(self) -> Self | None:
        """The same with each cell's earliest sound attempt, or None if that changes no cell."""
        attempts = dict(self.attempts)
        for cell, state in self.states.items():
            sound = (a for a in state.results[:-1] if not (self.cells[cell].exclusive and why_spoiled(a)))
            if first := next(sound, None):
                attempts[cell] = first
        if attempts == self.attempts:
            return None
        earliest = copy.copy(self)
        earliest.attempts, earliest._latest = attempts, self
        return earliest

    def is_published(self, cell: str) -> bool:
        """Whether a finished cell's values come from the second folder."""
        return bool(self._published and self.attempts[cell].folder.is_relative_to(self._published))

    @cached_property
    def stale(self) -> dict[str, tuple[str, ...]]:
        """For each cell that finished only before something changed, what has changed."""
        return {
            cell: state.changes
            for cell, state in self.states.items()
            if state.changes and any(attempt.finished for attempt in self.history[cell])
        }

    @property
    def unfinished(self) -> dict[str, Attempt]:
        """The latest attempt of each cell that has begun and has no result."""
        return {c: s.unfinished for c, s in self.states.items() if s.unfinished and not s.results}

    @cached_property
    def on_other_data(self) -> list[str]:
        """The cells that have a result, and also a finished attempt on other images or inputs."""
        return [
            cell
            for cell, attempt in self.attempts.items()
            if any(
                other.finished and other.data_digest != attempt.data_digest for other in self.history[cell]
            )
        ]

    def stale_metrics(self, cell: str) -> frozenset[str]:
        """The final numbers of a finished cell that must be computed again."""
        return self.attempts[cell].stale_in(self.cells[cell], self.digests)

    def evaluations(self, cell: str) -> dict[str, StoredEvaluation | Missing]:
        """Each evaluation of a finished cell, or why there is none."""
        found = self.evaluations_of(self.attempts[cell])
        if self._latest:  # a cell may have been trained again only to get these
            return self._latest.evaluations(cell) | {
                n: e for n, e in found.items() if isinstance(e, StoredEvaluation)
            }
        return found

    def evaluations_of(self, attempt: Attempt) -> dict[str, StoredEvaluation | Missing]:
        """Those of any finished attempt, whether or not it counts."""
        if attempt.folder not in self._evaluations:
            records = next(filter(None, (index.records(attempt) for index in self._indexes)), None)
            cell = self.cells[attempt.cell_id]
            self._evaluations[attempt.folder] = evaluations_of(attempt, cell, self.digests, records)
        return self._evaluations[attempt.folder]
