"""A command's energy, divided among its epochs by the moments at which it reported them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

from repro.energy.usage import Usage

MAX_EPOCHS = 100_000  # a script that counts further means steps by `epoch`


@dataclass
class Window:
    epochs: list[float]  # those that were reported in it; none for what follows the last
    usage: Usage
    shared: frozenset[str]  # the components that other cells used meanwhile

    def rows(self, epoch: int, phase: str, warmup: bool, share: float = 1) -> list[dict[str, Any]]:
        """Rows of `energy`, for an epoch that has this share of the window."""
        rows = []
        for reading in self.usage.readings:
            row: dict[str, Any] = asdict(reading) | {"epoch": epoch, "phase": phase, "warmup": warmup}
            row["shared"] |= reading.component in self.shared
            if share < 1:
                note = "its share of the time between two reports"
                row["note"] = f"{reading.note}; {note}" if reading.note else note
                row["seconds"] *= share
                row["joules"] = reading.joules and reading.joules * share
            rows.append(row)
        return rows


class Windows:
    """The consecutive windows of one command. Their rows add up to all that it used."""

    def __init__(self, shared_components: Callable[[], frozenset[str]]):
        self._shared_components, self._shared = shared_components, shared_components()
        self.all: list[Window] = []

    def add(self, epochs: Sequence[float], usage: Usage) -> None:
        """Add the window that has just ended, with the epochs that were reported in it."""
        at_start, self._shared = self._shared, self._shared_components()
        shared = at_start | self._shared
        if self.all and epochs and set(epochs) == set(self.all[-1].epochs[-1:]):  # the same epoch again
            self.all[-1].usage += usage
            self.all[-1].shared |= shared
        else:
            self.all.append(Window(list(epochs), usage, shared))

    def total(self) -> Usage:
        first, *others = (window.usage for window in self.all)
        return sum(others, first)

    def why_undivided(self) -> str | None:
        """Why the reports say nothing of what an epoch costs. One that goes back names the best epoch."""
        epochs = [epoch for window in self.all for epoch in window.epochs]
        if max(epochs, default=0) > MAX_EPOCHS:
            return f"it counts more than {MAX_EPOCHS:,} epochs"
        moves = [later > earlier for earlier, later in pairwise(epochs) if later != earlier]
        if (False, True) in pairwise(moves):
            return (
                "it counts its epochs again for another stage. Give `epoch` only in the stage to be metered"
            )
        return None

    def rows(self) -> list[dict[str, Any]]:
        """Rows of `energy`. Epoch 3 lasts from the report of epoch 2 to that of epoch 3.

        An epoch is marked as warm-up, and so is no steady one, if it has any of the first window, which
        holds the script's start, or if the script ended in the middle of it.
        """
        if self.why_undivided() or not self.all[0].epochs:
            shared = frozenset().union(*(window.shared for window in self.all))
            return Window([], self.total(), shared).rows(0, "train", warmup=True)
        first, last = max(self.all[0].epochs), max(max(w.epochs, default=0) for w in self.all)
        rows, start = [], -1.0 if self.all[0].epochs[0] == 0 else 0.0
        for window in self.all:
            if (end := max(window.epochs, default=start)) <= start:
                rows += window.rows(math.ceil(start), "eval", warmup=False)
                continue
            for epoch in range(math.floor(start) + 1, math.ceil(end) + 1):
                share = (min(epoch, end) - max(epoch - 1, start)) / (end - start)
                rows += window.rows(epoch, "train", not math.ceil(first) < epoch <= last, share)
            start = end
        return _one_for_each_epoch(rows)


def _one_for_each_epoch(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    joined: dict[tuple[int, str, str], dict[str, Any]] = {}
    for row in rows:
        if (into := joined.setdefault((row["epoch"], row["phase"], row["component"]), row)) is not row:
            into["seconds"] += row["seconds"]
            into["joules"] = (
                None if None in (into["joules"], row["joules"]) else into["joules"] + row["joules"]
            )
            into["shared"] |= row["shared"]
            into["short"] |= row["short"]
            into["measured"] &= row["measured"]
    return list(joined.values())
