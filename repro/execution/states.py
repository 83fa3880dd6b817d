"""Where each cell of a study stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.english import listed
from repro.execution.jobs import current_result
from repro.execution.locks import is_locked
from repro.store.attempts import Attempt, read_attempts
from repro.store.counted import current_digests
from repro.store.evaluations import needs_scoring
from repro.store.spoiled import why_spoiled
from repro.study.plan import Cell, Plan

FINISHED = ("finished", "diverged")


@dataclass(frozen=True)
class CellState:
    cell: Cell
    state: str  # finished | diverged | trained | running | interrupted | failed | stale | pending
    epochs_done: int = 0
    accuracy: float | None = None
    reason: str | None = None


def cell_states(plan: Plan, cells: Sequence[Cell], root: Path) -> list[CellState]:
    history = {cell.id: read_attempts(root, cell.id) for cell in plan.cells}
    digests = current_digests(plan, history)
    states = []
    for cell in cells:
        current = [attempt for attempt in history[cell.id] if attempt.agrees(cell, digests)]
        if is_locked(root, cell.id):
            unfinished = current and not current[-1].finished
            state = _state_so_far(cell, current[-1]) if unfinished else CellState(cell, "running")
        elif done := current_result(current, cell):
            state = _state_of_result(cell, done, digests)
        elif current:
            last = current[-1]
            name = "failed" if last.status == "failed" else "interrupted"
            state = CellState(cell, name, last.epochs_done, reason=last.reason)
        elif history[cell.id]:
            changes = cell.outdated(vars(history[cell.id][-1]), digests) or [
                "its validation images have changed"
            ]
            state = CellState(cell, "stale", reason=f"Since it ran, {listed(changes)}.")
        else:
            state = CellState(cell, "pending")
        states.append(state)
    return states


def _state_so_far(cell: Cell, attempt: Attempt) -> CellState:
    epochs = attempt.epochs_so_far().to_pylist()
    accuracy = next((row["accuracy"] for row in reversed(epochs) if row["accuracy"] is not None), None)
    loss = epochs[-1]["loss"] if epochs else None
    reason = None if loss is None else f"Its latest loss is {loss:.4g}."
    return CellState(cell, "running", max(len(epochs), attempt.epochs_done), accuracy, reason)


def _state_of_result(cell: Cell, result: Attempt, digests: Mapping[str, str]) -> CellState:
    state: str = result.status
    reason = result.reason
    if needs_scoring(result, cell, digests):
        state, reason = "trained", "The next run evaluates it, and trains nothing."
    elif cell.exclusive and not reason and (spoiled := why_spoiled(result)):
        reason = f"Its energy is spoiled: {spoiled}."
    return CellState(cell, state, result.epochs_done, result.accuracy, reason)
