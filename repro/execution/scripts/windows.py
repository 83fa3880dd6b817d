"""A command's energy, divided at the moments when it reported an epoch."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from repro.energy.usage import Usage


@dataclass
class Window:
    epochs: list[int]  # those that ended in it; none for what follows the last
    usage: Usage
    shared: frozenset[str]  # the components that other cells used meanwhile

    def rows(self, epochs: Sequence[int], phase: str, warmup: bool) -> list[dict[str, Any]]:
        """Rows of `energy`, in which each of these epochs has an even share."""
        rows = []
        for reading in self.usage.readings:
            row: dict[str, Any] = asdict(reading) | {"phase": phase, "warmup": warmup}
            row["shared"] |= reading.component in self.shared
            if len(epochs) > 1:
                note = f"an even share of epochs {epochs[0]} to {epochs[-1]}, which were reported together"
                row["note"] = f"{reading.note}; {note}" if reading.note else note
                row["seconds"] /= len(epochs)
                row["joules"] = reading.joules and reading.joules / len(epochs)
            rows += [row | {"epoch": epoch} for epoch in epochs]
        return rows


class Windows:
    """The consecutive windows of one command. Their rows add up to all that it used."""

    def __init__(self, shared_components: Callable[[], frozenset[str]]):
        self._shared_components, self._shared = shared_components, shared_components()
        self.all: list[Window] = []

    def add(self, epochs: Sequence[int], usage: Usage) -> None:
        """Add the window that has just ended, with the epochs that were reported in it."""
        at_start, self._shared = self._shared, self._shared_components()
        shared = at_start | self._shared
        earlier = self.all[-1].epochs[-1] if self.all else None
        if list(epochs) == [earlier]:  # a further report of the same epoch
            self.all[-1].usage += usage
            self.all[-1].shared |= shared
        else:
            self.all.append(Window([epoch for epoch in epochs if epoch != earlier], usage, shared))

    def total(self) -> Usage:
        first, *others = (window.usage for window in self.all)
        return sum(others, first)

    def epoch_seconds(self) -> dict[int, float]:
        return {epoch: w.usage.seconds / len(w.epochs) for w in self.all for epoch in w.epochs}

    def rows(self) -> list[dict[str, Any]]:
        """Rows of `energy`. The first window holds the script's start-up, and so is a warm-up."""
        first = self.all[0]
        rows = first.rows(first.epochs or [0], "train", warmup=True)
        for earlier, window in zip(self.all, self.all[1:], strict=False):
            phase = "train" if window.epochs else "eval"
            rows += window.rows(window.epochs or earlier.epochs[-1:], phase, warmup=False)
        return rows
