"""Which of a cell's attempts counts: the last to finish with the current digests."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from repro.store.attempts import Attempt, read_attempts
from repro.study.plan import LOCAL, Cell, Plan


def latest_finished(attempts: Iterable[Attempt], cell: Cell, digests: Mapping[str, str]) -> Attempt | None:
    agreeing = [attempt for attempt in attempts if attempt.finished and attempt.agrees(cell, digests)]
    return agreeing[-1] if agreeing else None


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


def counted_attempts(root: Path, plan: Plan) -> dict[str, Attempt]:
    """For each finished cell, the attempt that counts: the last to finish with the current digests."""
    history = {cell.id: read_attempts(root, cell.id) for cell in plan.cells}
    digests = current_digests(plan, history)
    return {
        cell.id: attempt
        for cell in plan.cells
        if (attempt := latest_finished(history[cell.id], cell, digests))
    }
