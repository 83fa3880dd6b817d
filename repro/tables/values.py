"""A table filled in: its rows and values."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from repro.tables.evidence import Evidence, Problem, Status
from repro.tables.schema import ColumnSchema, Key, TableSchema
from repro.tables.seeds import Interval, Noise, mean, noise_of_mean

NO_CELL = Problem(Status.NOT_RUN, "the study has no cell for a row that it needs")


def undefined(value: Any) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))


@dataclass(frozen=True)
class Entry:
    """One value of a table, with all that is known of how far it can be trusted."""

    value: Any
    """None if a problem withholds it."""
    evidence: Evidence
    cells: frozenset[str] = frozenset()
    """Those that give it. Its evidence may cover more, such as the losers of `best_of`."""
    seeds: int | None = None
    """How many seeds it rests on. None for a printed value, or where there is no value."""
    noise: Noise | None = None
    by_seed: Mapping[Any, Any] = field(default_factory=dict)
    """What each seed alone gives, if it is their mean."""

    @property
    def interval(self) -> Interval | None:
        """Its 95% confidence interval, where its seeds differ."""
        return self.noise.interval if self.noise else None

    @property
    def identical_seeds(self) -> bool:
        return len(self.by_seed) > 1 and not self.noise

    @property
    def blank(self) -> bool:
        """The study plans no cell for it."""
        return NO_CELL in self.evidence.own_problems and not self.evidence.cells


BLANK = Entry(None, Evidence(own_problems=(NO_CELL,)))


def agreed(value: Any, seeds: Collection[Any], evidence: Evidence, cells: frozenset[str]) -> Entry:
    """A value that every seed gives. That shows nothing of their noise, so they are reported as one."""
    return Entry(value, evidence, cells, 1, None, dict.fromkeys(seeds, value))


def mean_of_seeds(by_seed: Mapping[Any, float], evidence: Evidence, cells: frozenset[str]) -> Entry:
    values = list(by_seed.values())
    if noise := noise_of_mean(values, cells):
        return Entry(mean(values), evidence, cells, len(values), noise, by_seed)
    return agreed(values[0], by_seed, evidence, cells)


@dataclass(frozen=True)
class Row:
    key: Key
    entries: dict[str, Entry]


@dataclass(frozen=True)
class TableValues:
    table: TableSchema
    rows: Sequence[Row]
    """Every planned or printed row, run or not. SQL that is only drawn may have several to a key."""
    energy: frozenset[str] = frozenset()
    """The columns that follow the rules for energy."""

    @cached_property
    def by_key(self) -> dict[Key, Row]:
        return {row.key: row for row in self.rows}

    def is_energy(self, column: ColumnSchema) -> bool:
        return column.name in self.energy
