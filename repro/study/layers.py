"""The layers that give a cell its settings: defaults, rules, a point of the grid and the command line."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from repro.errors import InputError
from repro.study.model import Study
from repro.study.source import Location, Source
from repro.study.values import matches

COMMAND_LINE = ("--set",)

# Each setting's value as written, and where it was written.
Layer = dict[str, tuple[Any, Location]]


class UnknownNameError(InputError):
    """A setting, method or backbone that is not known, and that a plugin might bring."""


def layer_of(values: dict[str, Any], *location: str | int) -> Layer:
    return {key: (value, (*location, key)) for key, value in values.items()}


@dataclass
class Layers:
    """A study's layers, with a tally of which entries reach a cell. One that reaches none is a mistake."""

    study: Study
    source: Source
    overrides: dict[str, Any]
    smoke: bool
    offered: set[Location] = field(default_factory=set)
    used: set[Location] = field(default_factory=set)

    def defaults(self) -> Layer:
        return layer_of(self.study.defaults, "defaults")

    def command_line(self) -> Layer:
        return layer_of(self.overrides, *COMMAND_LINE)

    def rules(self, unruled: dict[str, Any]) -> list[Layer]:
        """What the rules that match these settings set."""
        return [
            layer_of(rule.set, "rules", index, "set")
            for index, rule in enumerate(self.study.rules)
            if all(any(matches(unruled.get(k), v) for v in values) for k, values in rule.when.items())
        ]

    def points(self, name: str) -> Iterator[tuple[Layer, bool]]:
        """Each point of an experiment's grid, and whether `--smoke` cut its other seeds."""
        experiment = self.study.experiments[name]
        grid = dict(experiment.grid)
        cut = self.smoke and len(grid.get("seed", ())) > 1 and "seed" not in self.table_keys()
        if cut:
            grid["seed"] = grid["seed"][:1]
        fixed = layer_of(experiment.set, "experiments", name, "set")
        for values in itertools.product(*grid.values()):
            yield fixed | layer_of(dict(zip(grid, values, strict=True)), "experiments", name, "grid"), cut

    def table_keys(self) -> set[str]:
        return {key for table in self.study.tables.values() for key in table.keys}

    def error(self, location: Location, message: str) -> InputError:
        if tuple(location[:1]) == COMMAND_LINE:
            return InputError(f"--set: {message}")
        return self.source.error(location, message)
