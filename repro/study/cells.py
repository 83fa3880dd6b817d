"""Expanding experiments into cells, and naming each by a hash of what it is."""

import hashlib
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from repro.errors import InputError
from repro.study.model import Study
from repro.study.plan import Cell
from repro.study.problems import first_problem
from repro.study.registry import Registry
from repro.study.settings import Folder, Settings
from repro.study.source import Location, Source
from repro.study.values import fold, matches, nearest, percent, show

MAX_CELLS = 100_000
COMMAND_LINE = ("--set",)

# Each setting's value as written, and where it was written.
Layer = dict[str, tuple[Any, Location]]


class UnknownNameError(InputError):
    """A setting, method or backbone that is not known, and that a plugin might bring."""


def slug(text: str) -> str:
    """Text made safe for a file name on any system."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9_]+", "_", plain.lower()).strip("_")[:24] or "x"


def dataset_name(dataset: str | Folder) -> str:
    if isinstance(dataset, str):
        return dataset
    return unicodedata.normalize("NFC", dataset.name or PurePath(dataset.folder).name or "images")


def cell_id(settings: Settings) -> str:
    name = dataset_name(settings.dataset)
    identity = settings.identity() | {"dataset": name if isinstance(settings.dataset, str) else [name]}
    # Read back with every number as a float, so that 1 and 1.0 hash alike.
    canonical = json.dumps(json.loads(json.dumps(identity), parse_int=float), sort_keys=True)
    digest = hashlib.sha256(canonical.encode()).hexdigest()[:12]
    words = "-".join(map(slug, (name, settings.method, settings.backbone)))
    return f"{words}-{settings.fraction * 100:g}pct-{settings.epochs}ep-s{settings.seed}-{digest}"


def _layer(values: dict[str, Any], *location: str | int) -> Layer:
    return {key: (value, (*location, key)) for key, value in values.items()}


@dataclass
class Expansion:
    study: Study
    source: Source
    registry: Registry
    overrides: dict[str, Any]
    smoke: bool
    offered: set[Location] = field(default_factory=set)
    used: set[Location] = field(default_factory=set)

    def cells(self) -> tuple[Cell, ...]:
        self._check_keys()
        cells: dict[str, Cell] = {}
        sources: dict[str, str | None] = {}
        for name, experiment in self.study.experiments.items():
            for point, only_seed in self._points(name):
                cell = self._cell(point, name, only_seed)
                dataset = cell.settings["dataset"]
                if sources.setdefault(dataset, cell.folder) != cell.folder:
                    message = f"two data sets are called '{dataset}'. Write {{folder: PATH, name: NAME}}."
                    raise self.source.error(("experiments", name), message)
                if twin := cells.get(cell.id):
                    keep_weights = twin.settings["keep_weights"] or cell.settings["keep_weights"]
                    merged = {
                        "settings": twin.settings | {"keep_weights": keep_weights},
                        "experiments": tuple(dict.fromkeys((*twin.experiments, name))),
                        "exclusive": twin.exclusive or experiment.exclusive,
                        "overrides": twin.overrides | cell.overrides,
                    }
                    cell = twin.model_copy(update=merged)
                cells[cell.id] = cell
        self._check_rules(list(sources))
        for location in sorted(self.offered - self.used, key=str):
            owners = [name for name, m in self.registry.methods.items() if location[-1] in m.model_fields]
            message = f"'{location[-1]}' is a setting of {', '.join(owners)}, which no cell here uses."
            raise self._error(location, message)
        return tuple(cells.values())

    def _error(self, location: Location, message: str) -> InputError:
        if tuple(location[:1]) == COMMAND_LINE:
            return InputError(f"--set: {message}")
        return self.source.error(location, message)

    def _check_keys(self) -> None:
        layers = [_layer(self.study.defaults, "defaults"), _layer(self.overrides, *COMMAND_LINE)]
        for index, rule in enumerate(self.study.rules):
            layers += [_layer(rule.when, "rules", index, "when"), _layer(rule.set, "rules", index, "set")]
        total = 0
        for name, experiment in self.study.experiments.items():
            layers += [_layer(getattr(experiment, p), "experiments", name, p) for p in ("set", "grid")]
            for key in experiment.set.keys() & experiment.grid.keys():
                raise self._error(("experiments", name, "grid", key), f"'{key}' is in both set and grid.")
            if (total := total + math.prod(map(len, experiment.grid.values()))) > MAX_CELLS:
                message = f"the study has {total:,} cells or more; the limit is {MAX_CELLS:,}."
                raise self._error(("experiments", name, "grid"), message)
        valid = self.registry.setting_names()
        for layer in layers:
            for key, (_, location) in layer.items():
                if key not in valid:
                    error = self._error(location, f"unknown key '{key}'. {nearest(key, valid)}")
                    raise UnknownNameError(error)

    def _check_rules(self, datasets: list[str]) -> None:
        """A misspelt condition would match no cell, and so drop its rule in silence."""
        names = {"method": list(self.registry.methods), "backbone": self.registry.backbones}
        for index, rule in enumerate(self.study.rules):
            entries = [("when", key, value) for key, values in rule.when.items() for value in values]
            for part, key, value in entries + [("set", *entry) for entry in rule.set.items()]:
                location = ("rules", index, part, key)
                if key in names:
                    self._check_name(key, value, names[key], location)
                elif (part, key) != ("when", "dataset") or not any(matches(d, value) for d in datasets):
                    self._check_value(key, value, location)

    def _check_value(self, key: str, value: Any, location: Location) -> None:
        model = next(model for model in self.registry.methods.values() if key in model.model_fields)
        try:
            model.model_validate({key: value})
        except ValidationError as error:
            inner, message = first_problem(error, model)
            if inner and inner[0] == key:
                raise self._error(location, message) from None

    def _check_name(self, key: str, value: Any, known: list[str], location: Location) -> None:
        if isinstance(value, list):
            raise self._error(
                location, f"{key} takes one value here. A list belongs in an experiment's grid."
            )
        if fold(value) not in known:
            message = (
                f"unknown {key} '{show(value)}'. {nearest(value, known)} Your own needs --plugin FILE.py."
            )
            raise UnknownNameError(self._error(location, message))

    def _table_keys(self) -> set[str]:
        return {key for table in self.study.tables.values() for key in table.keys}

    def _points(self, name: str) -> Iterator[tuple[Layer, bool]]:
        """Each point of an experiment's grid, and whether `--smoke` cut its other seeds."""
        experiment = self.study.experiments[name]
        grid = dict(experiment.grid)
        cut = self.smoke and len(grid.get("seed", ())) > 1 and "seed" not in self._table_keys()
        if cut:
            grid["seed"] = grid["seed"][:1]
        fixed = _layer(experiment.set, "experiments", name, "set")
        for values in itertools.product(*grid.values()):
            yield fixed | _layer(dict(zip(grid, values, strict=True)), "experiments", name, "grid"), cut

    def _cell(self, point: Layer, experiment: str, only_seed: bool) -> Cell:
        declared = settings = self._resolve(point, experiment)
        if self.overrides:
            settings = self._resolve(point | _layer(self.overrides, *COMMAND_LINE), experiment)
        if self.smoke:
            kept = self._table_keys() | self.overrides.keys()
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
        return Cell(
            id=cell_id(settings),
            settings=values,
            folder=settings.dataset.folder if isinstance(settings.dataset, Folder) else None,
            experiments=(experiment,),
            exclusive=self.study.experiments[experiment].exclusive,
            overrides=overrides,
        )

    def _resolve(self, point: Layer, experiment: str) -> Settings:
        layers = [_layer(self.study.defaults, "defaults")]
        unruled = self._unruled(layers[0] | point) if self.study.rules else {}
        for index, rule in enumerate(self.study.rules):
            if all(any(matches(unruled.get(k), v) for v in values) for k, values in rule.when.items()):
                layers.append(_layer(rule.set, "rules", index, "set"))
        layers.append(point)
        merged = {key: entry for layer in layers for key, entry in layer.items()}
        model = self._model(merged)
        for layer in layers:
            for key, (_, location) in layer.items():
                self.offered.add(location)
                if key in model.model_fields:
                    self.used.add(location)
        try:
            return model.model_validate({k: v for k, (v, _) in merged.items() if k in model.model_fields})
        except ValidationError as error:
            inner, message = first_problem(error, model)
            if inner and inner[0] in merged:
                raise self._error((*merged[str(inner[0])][1], *inner[1:]), message) from None
            raise self._error(
                ("experiments", experiment), f"in experiment '{experiment}', {message}"
            ) from None

    def _model(self, layer: Layer) -> type[Settings]:
        for key, known in (("method", self.registry.methods), ("backbone", self.registry.backbones)):
            if key in layer:
                self._check_name(key, layer[key][0], list(known), layer[key][1])
        method = layer["method"][0] if "method" in layer else Settings.model_fields["method"].default
        return self.registry.methods[fold(method)]

    def _unruled(self, layer: Layer) -> dict[str, Any]:
        """What a rule's `when` is compared with: the cell's settings before any rule applies."""
        values = {name: info.default for name, info in self._model(layer).model_fields.items()}
        values |= {key: percent(value) for key, (value, _) in layer.items()}
        if isinstance(folder := values["dataset"], dict):
            values["dataset"] = folder.get("name") or PurePath(str(folder.get("folder"))).name
        return values
