"""Configurations: the cells that differ only in their seed."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from repro.study.plan import Cell, Plan


class Configurations:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # A rule may give one seed a setting of its own, such as embeddings to store.
        by_seed = (key for rule in plan.study.rules if "seed" in rule.when for key in rule.set)
        self._ignored = dict.fromkeys(["seed", "keep_weights", *by_seed])
        self._names: dict[str, str] = {}

    def _of(self, cell: Cell) -> dict[str, Any]:
        if not cell.command:
            return cell.settings | self._ignored
        experiment = self._plan.study.experiments[cell.experiments[0]]
        return cell.settings | self._ignored | {"command": experiment.command, "cwd": experiment.cwd}

    def differing(self, cells: Sequence[Cell]) -> list[str]:
        """The settings that keep these cells from being one configuration."""
        first, *others = map(self._of, cells)
        unlike = [other for other in others if other != first]
        return list(
            {name: 0 for other in unlike for name in first | other if first.get(name) != other.get(name)}
        )

    def group(self, cells: Iterable[Cell]) -> list[list[Cell]]:
        """Each configuration's cells, in the order in which they come."""
        groups: dict[str, list[Cell]] = {}
        for cell in cells:
            if cell.id not in self._names:
                self._names[cell.id] = sys.intern(repr(sorted(self._of(cell).items())))
            groups.setdefault(self._names[cell.id], []).append(cell)
        return list(groups.values())
