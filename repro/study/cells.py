"""Expanding experiments into cells, and naming each by a hash of what it is."""

import hashlib
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from pydantic import ValidationError

from repro.errors import InputError
from repro.study.backbones import is_builtin
from repro.study.commands import check_free_key, check_inputs, filled, placeholders
from repro.study.digests import digest_of
from repro.study.evaluations import Kind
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


def command_id(study: str, command: Sequence[str], settings: dict[str, Any]) -> str:
    """The study's name counts, since two studies mean different scripts by `train.py`."""
    words = "-".join(slug(f"{key} {show(value)}") for key, value in sorted(settings.items()))
    digest = digest_of([study, command, sorted(settings.items())])[:12]
    return "-".join(filter(None, [slug(study), words[:60].rstrip("-"), digest]))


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
    free_values: dict[str, set[Any]] = field(default_factory=dict)

    def cells(self) -> tuple[Cell, ...]:
        self._check_keys()
        cells: dict[str, Cell] = {}
        sources: dict[str, tuple[str | None, str | None]] = {}
        for name, experiment in self.study.experiments.items():
            for point, only_seed in self._points(name):
                if experiment.command:
                    cell = self._command_cell(point, name, only_seed)
                else:
                    cell = self._cell(point, name, only_seed)
                    dataset, folders = cell.settings["dataset"], (cell.folder, cell.unlabelled)
                    if sources.setdefault(dataset, folders) != folders:
                        message = f"two data sets are called '{dataset}'. Write {{folder: PATH, name: NAME}}."
                        raise self.source.error(("experiments", name), message)
                cells[cell.id] = self._merged(cells[cell.id], cell) if cell.id in cells else cell
        self._check_rules(list(sources))
        for location in sorted(self.offered - self.used, key=str):
            raise self._error(location, self._unused(location))
        for cell in cells.values():
            for name, evaluation in cell.evaluations.items():
                if problem := evaluation.problem(cell.settings):
                    raise self._error(
                        self._declared_at(name, cell.experiments),
                        f"the evaluation '{name}' cannot score {cell.id}: {problem}",
                    )
        return tuple(cells.values())

    def _merged(self, first: Cell, cell: Cell) -> Cell:
        """A cell that two experiments share gets what either asks for."""
        for name in first.evaluations.keys() & cell.evaluations.keys():
            if first.evaluations[name] != cell.evaluations[name]:
                raise self._error(
                    self._declared_at(name, (*cell.experiments, *first.experiments)),
                    f"'{first.experiments[0]}' and '{cell.experiments[0]}' share a cell, but mean different "
                    f"things by the evaluation '{name}'. Give one of them another name.",
                )
        settings = dict(first.settings)
        if not cell.command:
            settings["keep_weights"] = first.settings["keep_weights"] or cell.settings["keep_weights"]
        merged = {
            "settings": settings,
            "experiments": tuple(dict.fromkeys((*first.experiments, *cell.experiments))),
            "exclusive": first.exclusive or cell.exclusive,
            "overrides": first.overrides | cell.overrides,
            "evaluations": first.evaluations | cell.evaluations,
            "inputs": tuple(dict.fromkeys((*first.inputs, *cell.inputs))),
        }
        return first.model_copy(update=merged)

    def _declared_at(self, evaluation: str, experiments: Sequence[str]) -> Location:
        for name in experiments:
            if evaluation in self.study.experiments[name].evaluations:
                return ("experiments", name, "evaluations", evaluation)
        return ("evaluations", evaluation)

    def _unused(self, location: Location) -> str:
        name = location[-1]
        if location[-2] == "evaluations" and len(location) in (2, 4):
            return (
                f"the evaluation '{name}' applies to no cell: none trains a network with the part it reads."
            )
        if not self.trains:
            return (
                f"no command names {{{name}}}, so '{name}' would change nothing. "
                "A key that only labels rows belongs in an experiment's `set`."
            )
        owners = [method for method, model in self.registry.methods.items() if name in model.model_fields]
        if not owners:
            return f"'{name}' reaches no cell here."
        return f"'{name}' is a setting of {', '.join(owners)}, which no cell here uses."

    @property
    def trains(self) -> bool:
        return any(not experiment.command for experiment in self.study.experiments.values())

    def free_keys(self) -> set[str]:
        """The keys of the experiments that run a command."""
        return {
            key
            for experiment in self.study.experiments.values()
            if experiment.command
            for key in (
                *experiment.set,
                *experiment.grid,
                *placeholders(experiment.command + experiment.inputs),
            )
        }

    def _error(self, location: Location, message: str) -> InputError:
        if tuple(location[:1]) == COMMAND_LINE:
            return InputError(f"--set: {message}")
        return self.source.error(location, message)

    def _check_keys(self) -> None:
        layers = [_layer(self.study.defaults, "defaults"), _layer(self.overrides, *COMMAND_LINE)]
        for index, rule in enumerate(self.study.rules):
            layers += [_layer(rule.when, "rules", index, "when"), _layer(rule.set, "rules", index, "set")]
        shared = len(layers)
        total = 0
        for name, experiment in self.study.experiments.items():
            if not experiment.command:
                layers += [_layer(getattr(experiment, p), "experiments", name, p) for p in ("set", "grid")]
            for key in experiment.set.keys() & experiment.grid.keys():
                raise self._error(("experiments", name, "grid", key), f"'{key}' is in both set and grid.")
            if (total := total + math.prod(map(len, experiment.grid.values()))) > MAX_CELLS:
                message = f"the study has {total:,} cells or more; the limit is {MAX_CELLS:,}."
                raise self._error(("experiments", name, "grid"), message)
        settings = self.registry.setting_names() if self.trains else set()
        for index, layer in enumerate(layers):
            valid = settings | self.free_keys() if index < shared else settings
            for key, (_, location) in layer.items():
                if key in valid:
                    continue
                if self.trains:
                    error = self._error(location, f"unknown key '{key}'. {nearest(key, valid)}")
                    raise UnknownNameError(error)
                if not self.study.experiments:
                    raise self._error(location, f"'{key}' would change nothing: there are no experiments.")
                raise self._error(location, f"{self._unused(location)} {nearest(key, valid)}")
        self.offered |= {("evaluations", name) for name in self.study.evaluations}
        if self.smoke and not self.study.experiments:
            raise InputError(f"--smoke has nothing to shrink: {self.study.name} has no experiments.")

    def _check_rules(self, datasets: list[str]) -> None:
        """A misspelt condition would match no cell, and so drop its rule in silence."""
        for index, rule in enumerate(self.study.rules):
            entries = [("when", key, value) for key, values in rule.when.items() for value in values]
            for part, key, value in entries + [("set", *entry) for entry in rule.set.items()]:
                location = ("rules", index, part, key)
                if part == "when" and any(matches(seen, value) for seen in self.free_values.get(key, ())):
                    continue
                if key in self.free_values and (not self.trains or key not in self.registry.setting_names()):
                    if part == "when":
                        known = nearest(show(value), map(show, self.free_values[key]))
                        raise self._error(location, f"no cell has {key}={show(value)}. {known}")
                elif key in ("method", "backbone"):
                    self._check_name(key, value, location)
                elif (part, key) != ("when", "dataset") or not any(matches(d, value) for d in datasets):
                    self._check_value(key, value, location)

    def _check_value(self, key: str, value: Any, location: Location) -> None:
        model = next((m for m in self.registry.methods.values() if key in m.model_fields), Settings)
        try:
            model.model_validate({key: value})
        except ValidationError as error:
            inner, message = first_problem(error, model)
            if inner and inner[0] == key:
                raise self._error(location, message) from None

    def _check_name(self, key: str, value: Any, location: Location) -> None:
        if isinstance(value, list):
            raise self._error(
                location, f"{key} takes one value here. A list belongs in an experiment's grid."
            )
        known = self.registry.backbones if key == "backbone" else list(self.registry.methods)
        if fold(value) not in known and not (key == "backbone" and is_builtin(show(fold(value)))):
            others = "One of timm's is written timm/NAME, and your" if key == "backbone" else "Your"
            message = (
                f"unknown {key} '{show(value)}'. {nearest(value, known)} {others} own needs --plugin FILE.py."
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
            unlabelled=settings.dataset.unlabelled if isinstance(settings.dataset, Folder) else None,
            evaluations=self._evaluations(experiment, values),
        )

    def _evaluations(self, experiment: str, settings: dict[str, Any]) -> dict[str, Any]:
        """Those that apply to a cell. One that reads a head is left off the cells that have none."""
        declared = _layer(self.study.evaluations, "evaluations")
        own = _layer(self.study.experiments[experiment].evaluations, "experiments", experiment, "evaluations")
        self.offered |= {location for _, location in own.values()}
        self.used |= {declared[name][1] for name in own.keys() & declared.keys()}
        evaluations: dict[str, Kind] = {}
        for name, (evaluation, location) in (declared | own).items():
            if evaluation.applies_to(settings):
                self.used.add(location)
                evaluations[name] = evaluation.shrunk() if self.smoke else evaluation
            elif self.overrides:  # the study is not at fault if --set took the head away
                self.used.add(location)
        return evaluations

    def _command_cell(self, point: Layer, name: str, only_seed: bool) -> Cell:
        experiment, at = self.study.experiments[name], ("experiments", name)
        named = set(placeholders(experiment.command + experiment.inputs))
        for key, values in experiment.grid.items():
            if len(values) > 1 and key not in placeholders(experiment.command):
                message = (
                    f'the command never names "{{{key}}}", so each value of {key} would run the same thing.'
                )
                raise self._error((*at, "grid", key), message)
        typed = _layer(self.overrides, *COMMAND_LINE)
        if self.smoke:
            if experiment.smoke is None:
                raise self._error(
                    at,
                    f"--smoke cannot shrink a command. Give '{name}' its values, as `smoke: {{epochs: 1}}`.",
                )
            typed = _layer(experiment.smoke, *at, "smoke") | typed
        for key in (experiment.smoke or {}).keys() - named:
            raise self._error(
                (*at, "smoke", key), f"the command never names {{{key}}}. {nearest(key, named)}"
            )
        declared = settings = self._free_settings(point, named)
        self.offered |= {location for _, location in typed.values()}
        if typed := {key: entry for key, entry in typed.items() if key in named}:
            settings = self._free_settings(point | typed, named)
        try:
            command, inputs = filled(experiment.command, settings), filled(experiment.inputs, settings)
            check_inputs(command, inputs, Path(self.source.name).parent)
        except ValueError as error:
            raise self._error((*at, "command"), str(error)) from None
        return Cell(
            id=command_id(self.study.name, command, settings),
            settings=settings,
            experiments=(name,),
            exclusive=experiment.exclusive,
            overrides={
                k: v for k, v in settings.items() if v != declared.get(k) or (only_seed and k == "seed")
            },
            command=command,
            inputs=inputs,
        )

    def _free_settings(self, point: Layer, named: set[str]) -> dict[str, Any]:
        """A command's own keys, and those of the defaults and rules that it names."""
        defaults = _layer(self.study.defaults, "defaults")
        unruled = {key: value for key, (value, _) in (defaults | point).items()}
        merged: Layer = {}
        for layer in [defaults, *self._rules(unruled), point]:
            for key, (value, location) in layer.items():
                self.offered.add(location)
                if key in named or layer is point:
                    self.used.add(location)
                    merged[key] = value, location
                    try:
                        check_free_key(key, value)
                    except ValueError as error:
                        raise self._error(location, str(error)) from None
                    self.free_values.setdefault(key, set()).add(value)
        return {key: value for key, (value, _) in merged.items()}

    def _rules(self, unruled: dict[str, Any]) -> list[Layer]:
        """What the rules that match these settings set."""
        return [
            _layer(rule.set, "rules", index, "set")
            for index, rule in enumerate(self.study.rules)
            if all(any(matches(unruled.get(k), v) for v in values) for k, values in rule.when.items())
        ]

    def _resolve(self, point: Layer, experiment: str) -> Settings:
        layers = [_layer(self.study.defaults, "defaults")]
        unruled = self._unruled(layers[0] | point) if self.study.rules else {}
        layers += [*self._rules(unruled), point]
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
        for key in ("method", "backbone"):
            if key in layer:
                self._check_name(key, *layer[key])
        method = layer["method"][0] if "method" in layer else Settings.model_fields["method"].default
        return self.registry.methods[fold(method)]

    def _unruled(self, layer: Layer) -> dict[str, Any]:
        """What a rule's `when` is compared with: the cell's settings before any rule applies."""
        values = {name: info.default for name, info in self._model(layer).model_fields.items()}
        values |= {key: percent(value) for key, (value, _) in layer.items()}
        if isinstance(folder := values["dataset"], dict):
            values["dataset"] = folder.get("name") or PurePath(str(folder.get("folder"))).name
        return values
