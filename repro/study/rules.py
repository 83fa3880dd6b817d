"""Refusing a rule that can never take effect, in the study as written: without `--set` or `--smoke`."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from repro.study.cells import TrainedCells
from repro.study.command_cells import named_keys
from repro.study.layers import Layer, Layers, layer_of
from repro.study.source import Location
from repro.study.values import matches, nearest, show


def check_rules(layers: Layers, trained: TrainedCells, settings: set[str]) -> None:
    """`settings` are the keys that a method has. Any other key is a command's."""
    if not layers.study.rules:
        return
    known: defaultdict[str, dict[str, Any]] = defaultdict(dict)  # each key's values, by how they are shown
    offered: set[Location] = set()
    effective: set[Location] = set()
    overridden: set[Location] = set()
    for name, point in _points(layers):
        experiment, given = layers.study.experiments[name], layers.defaults() | point
        unruled = {k: v for k, (v, _) in given.items()} if experiment.command else trained.unruled(given)
        for key, value in unruled.items():
            known[key][show(value)] = value
        entries = [entry for layer in layers.rules(unruled) for entry in layer.items()]
        merged = given | dict(entries) | point
        read = named_keys(experiment) if experiment.command else trained.model(merged).model_fields
        for key, (_, location) in entries:
            offered.add(location)
            if key in read:
                (effective if merged[key][1] == location else overridden).add(location)

    for index, rule in enumerate(layers.study.rules):
        at = ("rules", index)
        for key, values in rule.when.items():
            absent = [one for one in values if not any(matches(v, one) for v in known[key].values())]
            for value in absent:
                # Beside a value that cells have, a setting's other values need only be spelt right.
                if key in settings:
                    trained.check_value(key, value, (*at, "when", key))
                if key not in settings or absent == values:
                    message = f"no cell has {key}={show(value)}. {nearest(show(value), known[key])}"
                    raise layers.error((*at, "when", key), f"{message} A `when` does not see what rules set.")
        if not rule.set:
            raise layers.error((*at, "set"), "this rule sets nothing.")
        for key, (value, location) in layer_of(rule.set, *at, "set").items():
            if key in settings and location not in effective:
                trained.check_value(key, value, location)
            if location not in offered:
                raise layers.error((*at, "when"), "no cell meets all of this rule's conditions.")
            if location in overridden - effective:
                raise layers.error(
                    location,
                    f"this '{key}' never takes effect: in every cell that the rule matches, a later rule or "
                    "the experiment's `set` or `grid` overrides it.",
                )
    layers.offered |= offered
    layers.used |= effective


def _points(layers: Layers) -> Iterator[tuple[str, Layer]]:
    """Each experiment's points. Only the method and what a `when` names can change what a rule does."""
    deciding = {"method", *(key for rule in layers.study.rules for key in rule.when)}
    for name, experiment in layers.study.experiments.items():
        grid = {key: values if key in deciding else values[:1] for key, values in experiment.grid.items()}
        for values in itertools.product(*grid.values()):
            point = experiment.set | dict(zip(grid, values, strict=True))
            yield name, layer_of(point, "experiments", name)
