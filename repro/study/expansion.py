"""Expanding a study's experiments into cells, and refusing whatever in it would reach none."""

import math
from collections.abc import Sequence

from repro.errors import InputError
from repro.study.cells import TrainedCells
from repro.study.command_cells import CommandCells
from repro.study.layers import Layer, Layers, UnknownNameError, layer_of
from repro.study.plan import Cell
from repro.study.registry import Registry
from repro.study.rules import check_rules
from repro.study.source import Location
from repro.study.values import fold, nearest, show

MAX_CELLS = 100_000


class Expansion:
    def __init__(self, layers: Layers, registry: Registry) -> None:
        self.layers, self.study, self.registry = layers, layers.study, registry
        self.trained, self.commands = TrainedCells(layers, registry), CommandCells(layers)
        self.trains = any(not experiment.command for experiment in self.study.experiments.values())
        self.settings = registry.setting_names() if self.trains else set()

    def cells(self) -> tuple[Cell, ...]:
        self._check_keys()
        cells: dict[str, Cell] = {}
        sources: dict[str, object] = {}
        for name, experiment in self.study.experiments.items():
            for point, only_seed in self.layers.points(name):
                if experiment.command:
                    cell: Cell = self.commands.cell(point, name, only_seed)
                else:
                    cell = self.trained.cell(point, name, only_seed)
                    dataset, folders = cell.settings["dataset"], (cell.folder, cell.unlabelled, cell.layout)
                    if sources.setdefault(dataset, folders) != folders:
                        message = f"two data sets are called '{dataset}'. Write {{folder: PATH, name: NAME}}."
                        raise self.layers.error(("experiments", name), message)
                cells[cell.id] = self._merged(cells[cell.id], cell) if cell.id in cells else cell
        check_rules(self.layers, self.trained, self.settings)
        for location in sorted(self.layers.offered - self.layers.used, key=str):
            raise self.layers.error(location, self._unused(location))
        for cell in cells.values():
            for name, evaluation in cell.evaluations.items():
                if problem := evaluation.problem(cell.settings):
                    raise self.layers.error(
                        self._declared_at(name, cell.experiments),
                        f"the evaluation '{name}' cannot score {cell.name}: {problem}",
                    )
        return tuple(cells.values())

    def _merged(self, first: Cell, cell: Cell) -> Cell:
        """A cell that two experiments share gets what either asks for."""
        for name in first.evaluations.keys() & cell.evaluations.keys():
            if first.evaluations[name] != cell.evaluations[name]:
                raise self.layers.error(
                    self._declared_at(name, (*cell.experiments, *first.experiments)),
                    f"'{first.experiments[0]}' and '{cell.experiments[0]}' share a cell, but mean different "
                    f"things by the evaluation '{name}'. Give one of them another name.",
                )
        if first.command != cell.command or any(
            first.metrics.get(k, m) != m for k, m in cell.metrics.items()
        ):
            raise self.layers.error(
                ("experiments", cell.experiments[0]),
                f"the cell {cell.id} is planned twice, with other `metrics` or another home folder. Tell "
                "the two apart with a key in `set`.",
            )
        settings = dict(first.settings)
        if not cell.command:
            settings["keep_weights"] = first.settings["keep_weights"] or cell.settings["keep_weights"]
            if cell.settings["torch_compile"] is not None:
                settings["torch_compile"] = cell.settings["torch_compile"]
        merged = {
            "settings": settings,
            "experiments": tuple(dict.fromkeys((*first.experiments, *cell.experiments))),
            "exclusive": first.exclusive or cell.exclusive,
            "overrides": first.overrides | cell.overrides,
            "evaluations": first.evaluations | cell.evaluations,
            "metrics": first.metrics | cell.metrics,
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

    def _check_keys(self) -> None:
        layers = [self.layers.defaults(), self.layers.command_line()]
        for index, rule in enumerate(self.study.rules):
            layers += [layer_of(rule.when, "rules", index, "when"), layer_of(rule.set, "rules", index, "set")]
        shared = len(layers)
        total = 0
        for name, experiment in self.study.experiments.items():
            if not experiment.command:
                layers += [layer_of(getattr(experiment, p), "experiments", name, p) for p in ("set", "grid")]
            for key in experiment.set.keys() & experiment.grid.keys():
                raise self.layers.error(
                    ("experiments", name, "grid", key), f"'{key}' is in both set and grid."
                )
            if (total := total + math.prod(map(len, experiment.grid.values()))) > MAX_CELLS:
                message = f"the study has {total:,} cells or more; the limit is {MAX_CELLS:,}."
                raise self.layers.error(("experiments", name, "grid"), message)
        for index, layer in enumerate(layers):
            free = self.commands.keys if index < shared else set()
            for key, (_, location) in layer.items():
                if key in self.settings or key in free:
                    continue
                valid = free | self._settings_in_use(layers)
                if self.trains:
                    error = self.layers.error(location, f"unknown key '{key}'. {nearest(key, valid)}")
                    raise UnknownNameError(error)
                if not self.study.experiments:
                    raise self.layers.error(
                        location, f"'{key}' would change nothing: there are no experiments."
                    )
                raise self.layers.error(location, f"{self._unused(location)} {nearest(key, valid)}")
        self.layers.offered |= {("evaluations", name) for name in self.study.evaluations}
        if self.layers.smoke and not self.study.experiments:
            raise InputError(f"--smoke has nothing to shrink: {self.study.name} has no experiments.")

    def _settings_in_use(self, layers: list[Layer]) -> set[str]:
        """The settings of the methods that these layers name, or else of the default method."""
        typed = [layer["method"][0] for layer in layers if "method" in layer]
        names = {
            fold(show(one)) for value in typed for one in (value if isinstance(value, list) else [value])
        }
        models = [model for name, model in self.registry.methods.items() if name in names]
        return self.settings & {
            key for model in models or [self.trained.model({})] for key in model.model_fields
        }
