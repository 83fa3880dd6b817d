"""What `status` says of each cell: its stored state, and whether it is running or left to the published."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.english import listed
from repro.execution.locks import is_locked
from repro.store.attempts import Attempt
from repro.store.cells import StoredCells
from repro.store.evaluations import Missing, needs_scoring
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


def published_results(plan: Plan, root: Path) -> dict[str, Attempt]:
    """The published results that spare the user a cell, by its id. She has none of her own for it.

    An exclusive cell is not spared, since energy is compared only within one machine. Nor is one that lacks
    a number which the study asks for, since published cells have no weights to compute it from.
    """
    stored = StoredCells(plan, root, published_folder())
    return {
        name: attempt
        for name, state in stored.states.items()
        if (attempt := state.trained)
        and stored.is_published(name)
        and not (stored.cells[name].exclusive or stored.stale_metrics(name))
        and not any(
            isinstance(e, Missing) and e.state != "impossible" for e in stored.evaluations(name).values()
        )
    }


def cell_states(
    plan: Plan, cells: Sequence[Cell], root: Path, with_published: bool = False
) -> list[CellStatus]:
    stored = StoredCells(plan, root)
    published = published_results(plan, root) if with_published else {}
    statuses = []
    for cell in cells:
        state = stored.states[cell.id]
        if is_locked(root, cell.id):
            status = _running(cell, state.unfinished) if state.unfinished else CellStatus(cell, "running")
        elif result := published.get(cell.id):
            status = CellStatus(cell, result.status, result.epochs_done, result.accuracy, "Published.", True)
        elif result := state.trained:
            status = _trained(cell, result, stored)
        elif last := state.unfinished or state.result:
            status = CellStatus(cell, state.status, last.epochs_done, reason=last.reason)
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
    return CellStatus(cell, state, result.epochs_done, result.accuracy, reason)
