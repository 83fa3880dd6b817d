"""Which of a cell's attempts counts."""

from pathlib import Path

from repro.store.attempts import Attempt
from repro.store.cells import StoredCells, current_digests
from repro.study.plan import Plan

__all__ = ["counted_attempts", "current_digests"]


def counted_attempts(root: Path, plan: Plan) -> dict[str, Attempt]:
    return StoredCells(plan, root).attempts
