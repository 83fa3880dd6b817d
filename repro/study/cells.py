"""The cells that train a network: resolving their settings, and naming each by a hash of them."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from repro.study.backbones import is_builtin
from repro.study.datasets import Folder, dataset_name
from repro.study.layers import COMMAND_LINE, Layer, Layers, UnknownNameError, layer_of
from repro.study.plan import Cell
from repro.study.problems import first_problem
from repro.study.registry import Registry
from repro.study.settings import NORMALISATION, Settings
from repro.study.source import Location
from repro.study.values import fold, nearest, percent, show


def slug(text: str) -> str:
    """Text made safe for a file name on any system."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9_]+", "_", plain.lower()).strip("_")[:24] or "x"


def cell_ids(settings: Settings) -> Callable[[int], str]:
    """Gives the id of the cell that has these settings and a seed."""
    name = dataset_name(settings.dataset)
    identity = settings.identity() | {"dataset": name if isinstance(settings.dataset, str) else [name]}
    # Read back with every number as a float, so that 1 and 1.0 hash alike.
    canonical = json.loads(json.dumps(identity), parse_int=float)
    words = "-".join(map(slug, (name, settings.method, settings.backbone)))
    prefix = f"{words}-{settings.fraction * 100:g}pct-{settings.epochs}ep"

    before, after = json.dumps(canonical | {"seed": "\0"}, sort_keys=True).split(r'"seed": "\u0000"', 1)

    def cell_id(seed: int) -> str:
        text = f'{before}"seed": {float(seed)}{after}'
        return f"{prefix}-s{seed}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    return cell_id


@dataclass
class TrainedCells:
    """Makes the cells of the experiments that have no command."""

    layers: Layers
    registry: Registry
    # For each entry of `label_fraction`, a semi-supervised method that it reaches, and another that takes it.
    semi_supervised: dict[Location, str] = field(default_factory=dict)
    others: dict[Location, str] = field(default_factory=dict)
    _first_seeds: dict[str, tuple[Cell, Callable[[int], str]]] = field(default_factory=dict)
    _checked_seeds: dict[str, int] = field(default_factory=dict)

    def cell(self, point: Layer, experiment: str, only_seed: bool) -> Cell:
        """A configuration is resolved once for all its seeds, unless a rule or an option may change them."""
        layers, (typed, _) = self.layers, point.get("seed", (None, ()))
        configuration = repr([experiment, *(value for key, (value, _) in point.items() if key != "seed")])
        plain = not (
            layers.overrides or layers.smoke or any("seed" in rule.when for rule in layers.study.rules)
        )
        if plain and configuration in self._first_seeds and repr(typed) in self._checked_seeds:
            (first, cell_id), seed = self._first_seeds[configuration], self._checked_seeds[repr(typed)]
            return first.model_copy(update={"id": cell_id(seed), "settings": first.settings | {"seed": seed}})
        cell, _ = self._first_seeds[configuration] = self._resolved_cell(point, experiment, only_seed)
        if typed is not None:
            self._checked_seeds[repr(typed)] = cell.settings["seed"]
        return cell

    def _resolved_cell(
        self, point: Layer, experiment: str, only_seed: bool
    ) -> tuple[Cell, Callable[[int], str]]:
        declared = settings = self._resolve(point, experiment)
        if self.layers.overrides:
            settings = self._resolve(point | self.layers.command_line(), experiment)
        if self.layers.smoke:
            kept = self.layers.table_keys() | self.layers.overrides.keys()
            limits = settings.smoke_limits()
            if "batch_size" in kept:  # the data must still fill as many batches
                limits["max_images"] *= math.ceil(settings.batch_size / limits["batch_size"])
            shrunk = {
                key: limit
                for key, limit in limits.items()
                if key not in kept and (getattr(settings, key) is None or getattr(settings, key) > limit)
            }
            settings = settings.model_copy(update=shrunk)
        values = settings.model_dump(mode="json") | {"dataset": dataset_name(settings.dataset)}
        overrides = {}
        if settings is not declared:
            before, after = declared.identity(), settings.identity()
            changed = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
            overrides = {k: v for k, v in values.items() if k in changed or (only_seed and k == "seed")}
        cell_id = cell_ids(settings)
        cell = Cell(
            id=cell_id(settings.seed),
            settings=values,
            experiments=(experiment,),
            exclusive=self.layers.study.experiments[experiment].exclusive,
            overrides=overrides,
            evaluations=self._evaluations(experiment, values),
        )
        return (cell if isinstance(settings.dataset, str) else cell.on(settings.dataset)), cell_id

    def _evaluations(self, experiment: str, settings: dict[str, Any]) -> dict[str, Any]:
        """Those that apply to a cell. One that reads a head is left off the cells that have none."""
        declared = layer_of(self.layers.study.evaluations, "evaluations")
        own = layer_of(
            self.layers.study.experiments[experiment].evaluations, "experiments", experiment, "evaluations"
        )
        self.layers.offered |= {location for _, location in own.values()}
        self.layers.used |= {declared[name][1] for name in own.keys() & declared.keys()}
        evaluations = {}
        for name, (evaluation, location) in (declared | own).items():
            if evaluation.applies_to(settings):
                self.layers.used.add(location)
                evaluations[name] = evaluation.shrunk() if self.layers.smoke else evaluation
            elif self.layers.overrides:  # the study is not at fault if --set took the head away
                self.layers.used.add(location)
        return evaluations

    def _resolve(self, point: Layer, experiment: str) -> Settings:
        layers = [self.layers.defaults()]
        unruled = self.unruled(layers[0] | point) if self.layers.study.rules else {}
        layers += [*self.layers.rules(unruled), point]
        merged = {key: entry for layer in layers for key, entry in layer.items()}
        model = self.model(merged)
        self._check_label_fraction(model, layers, merged)
        fields = model.model_fields
        for layer in layers:
            self.layers.offered.update([location for _, location in layer.values()])
            self.layers.used.update([location for key, (_, location) in layer.items() if key in fields])
        try:
            settings = model.model_validate({k: v for k, (v, _) in merged.items() if k in fields})
        except ValidationError as error:
            inner, message = first_problem(error, model)
            if inner and inner[0] in merged:
                raise self.layers.error((*merged[str(inner[0])][1], *inner[1:]), message) from None
            raise self.layers.error(
                ("experiments", experiment), f"in experiment '{experiment}', {message}"
            ) from None
        # Values that equal the defaults would not show that they were stated.
        if settings.takes_own_normalisation and merged.keys() & NORMALISATION:
            return settings.model_copy(update={"stated_normalisation": True})
        return settings

    def _check_label_fraction(self, model: type[Settings], layers: list[Layer], merged: Layer) -> None:
        """Beside CCSSL it may be meant for CCSSL alone, with baselines that keep all their labels."""
        places = [layer["label_fraction"][1] for layer in layers if "label_fraction" in layer]
        method = show(fold(merged["method"][0])) if "method" in merged else "simclr"
        if model.semi_supervised:
            self.semi_supervised |= dict.fromkeys(places, method)
        elif places and merged["label_fraction"][0] is not None:
            self.others[places[-1]] = method
        for place in places:
            rule = self.layers.study.rules[int(place[1])] if place[0] == "rules" else None
            named = place[0] == COMMAND_LINE[0] or (rule and "method" in rule.when)
            if not named and place in self.semi_supervised and place in self.others:
                semi, other = self.semi_supervised[place], self.others[place]
                raise self.layers.error(
                    place,
                    f"this label_fraction reaches both {semi} and {other}. Say which it is for: give {semi} "
                    "an experiment of its own, or set it in a rule whose `when` names the methods.",
                )

    def model(self, layer: Layer) -> type[Settings]:
        for key in ("method", "backbone"):
            if key in layer:
                self._check_name(key, *layer[key])
        method = layer["method"][0] if "method" in layer else Settings.model_fields["method"].default
        return self.registry.methods[fold(method)]

    def unruled(self, layer: Layer) -> dict[str, Any]:
        """What a rule's `when` is compared with: the cell's settings before any rule applies."""
        values = {name: info.default for name, info in self.model(layer).model_fields.items()}
        values |= {key: percent(value) for key, (value, _) in layer.items()}
        if isinstance(folder := values["dataset"], dict):
            with suppress(ValidationError):  # which is reported, with its place, once the rules have applied
                values["dataset"] = dataset_name(Folder.model_validate(folder))
        return values

    def check_value(self, key: str, value: Any, location: Location) -> None:
        if key in ("method", "backbone"):
            self._check_name(key, value, location)
        model = next((m for m in self.registry.methods.values() if key in m.model_fields), Settings)
        try:
            model.model_validate({key: value})
        except ValidationError as error:
            inner, message = first_problem(error, model)
            if inner and inner[0] == key:
                raise self.layers.error(location, message) from None

    def _check_name(self, key: str, value: Any, location: Location) -> None:
        if isinstance(value, list):
            raise self.layers.error(
                location, f"{key} takes one value here. A list belongs in an experiment's grid."
            )
        known = self.registry.backbones if key == "backbone" else list(self.registry.methods)
        if fold(value) not in known and not (key == "backbone" and is_builtin(show(fold(value)))):
            others = "One of timm's is written timm/NAME, and your" if key == "backbone" else "Your"
            message = (
                f"unknown {key} '{show(value)}'. {nearest(value, known)} {others} own needs --plugin FILE.py."
            )
            raise UnknownNameError(self.layers.error(location, message))
