"""What `status` says of each cell: its stored state, and whether it is running or left to the published."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.english import listed
from repro.execution.locks import is_locked
from repro.store.attempts import Attempt
from repro.store.cells import StoredCells
from repro.store.evaluations import Missing, needs_scoring
from repro.store.numbers import numbers_of
from repro.store.spoiled import why_spoiled
from repro.study.bundled import published_folder
from repro.study.plan import Cell, Plan

FINISHED = ("finished", "diverged")


@dataclass(frozen=True)
class CellStatus:
    cell: Cell
    state: str  # one of the store's, or running, or trained where only evaluations are left
    epochs_done: int = 0
    accuracy: float | None = None
    reason: str | None = None
    published: bool = False


def _published(plan: Plan, root: Path) -> dict[str, tuple[Attempt, str | None]]:
    """The published result of each cell that the user has none for, and why they must run it all the same."""
    stored, found = StoredCells(plan, root, published_folder()), {}
    for name, state in stored.states.items():
        if state.trained and stored.is_published(name):
            missing = [e for e in stored.evaluations(name).values() if isinstance(e, Missing)]
            reason = None
            if stored.cells[name].exclusive:
                reason = "energy is compared only within one machine"
            elif stored.stale_metrics(name) or any(e.state != "impossible" for e in missing):
                reason = "with no weights to compute a missing number from"
            found[name] = state.trained, reason
    return found


def spared_by_published(plan: Plan, root: Path) -> set[str]:
    """The ids of the cells that `run --with-published` leaves out."""
    return {name for name, (_, must_run) in _published(plan, root).items() if not must_run}


def cell_states(
    plan: Plan, cells: Sequence[Cell], root: Path, with_published: bool = False
) -> list[CellStatus]:
    stored = StoredCells(plan, root)
    published = _published(plan, root) if with_published else {}
    statuses = []
    for cell in cells:
        state, (theirs, must_run) = stored.states[cell.id], published.get(cell.id, (None, None))
        if is_locked(root, cell.id):
            status = _running(cell, state.unfinished) if state.unfinished else CellStatus(cell, "running")
        elif theirs and not must_run:
            status = CellStatus(cell, theirs.status, theirs.epochs_done, theirs.accuracy, "Published.", True)
        elif result := state.trained:
            status = _trained(cell, result, stored)
        elif last := state.unfinished or state.result:
            status = CellStatus(cell, state.status, last.epochs_done, reason=last.reason)
        elif must_run:
            status = CellStatus(cell, state.status, reason=f"It is published, but {must_run}.")
        else:
            reason = f"Since it ran, {listed(state.changes)}." if state.changes else None
            status = CellStatus(cell, state.status, reason=reason)
        statuses.append(status)
    return statuses


def _running(cell: Cell, attempt: Attempt) -> CellStatus:
    epochs = attempt.epochs_so_far().to_pylist()
    accuracy = next((row["accuracy"] for row in reversed(epochs) if row["accuracy"] is not None), None)
    loss = epochs[-1]["loss"] if epochs else None
    reason = None if loss is None else f"Its latest loss is {loss:.4g}."
    return CellStatus(cell, "running", max(len(epochs), attempt.epochs_done), accuracy, reason)


def _trained(cell: Cell, result: Attempt, stored: StoredCells) -> CellStatus:
    state: str = result.status
    reason = result.reason
    if needs_scoring(result, cell, stored.digests):
        state, reason = "trained", "The next run evaluates it, and trains nothing."
    elif cell.exclusive and not reason and (spoiled := why_spoiled(result)):
        reason = f"Its energy is spoiled: {spoiled}."
    accuracy = numbers_of(result, cell).values.get("accuracy") if cell.command else result.accuracy
    return CellStatus(cell, state, result.epochs_done, accuracy, reason)
