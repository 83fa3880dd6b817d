"""The cells that run a command. Their keys are the study's own, and not settings of a method."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from repro.study.cells import slug
from repro.study.commands import check_free_key, check_inputs, filled, placeholders
from repro.study.digests import digest_of
from repro.study.layers import Layer, Layers, layer_of
from repro.study.plan import Cell
from repro.study.values import nearest, show


def command_id(study: str, command: Sequence[str], settings: dict[str, Any]) -> str:
    """The study's name counts, since two studies mean different scripts by `train.py`."""
    words = "-".join(slug(f"{key} {show(value)}") for key, value in sorted(settings.items()))
    digest = digest_of([unicodedata.normalize("NFC", study), command, sorted(settings.items())])[:12]
    return "-".join(filter(None, [slug(study), words[:60].rstrip("-"), digest]))


@dataclass
class CommandCells:
    """Makes the cells of the experiments that have a command."""

    layers: Layers

    @cached_property
    def keys(self) -> dict[str, list[Any]]:
        """Each key of those experiments, with the values that it has before any rule applies."""
        keys: dict[str, list[Any]] = {}
        defaults = self.layers.study.defaults
        for experiment in self.layers.study.experiments.values():
            named = placeholders(experiment.command + experiment.inputs)
            values = {key: [defaults[key]] if key in defaults else [] for key in named}
            values |= {key: [value] for key, value in experiment.set.items()} | experiment.grid
            for key in values if experiment.command else ():
                keys.setdefault(key, []).extend(values[key])
        return keys

    def cell(self, point: Layer, name: str, only_seed: bool) -> Cell:
        experiment, at = self.layers.study.experiments[name], ("experiments", name)
        named = set(placeholders(experiment.command + experiment.inputs))
        for key, values in experiment.grid.items():
            if len(values) > 1 and key not in placeholders(experiment.command):
                message = (
                    f'the command never names "{{{key}}}", so each value of {key} would run the same thing.'
                )
                raise self.layers.error((*at, "grid", key), message)
        typed = self.layers.command_line()
        if self.layers.smoke:
            if experiment.smoke is None:
                raise self.layers.error(
                    at,
                    f"--smoke cannot shrink a command. Give '{name}' its values, as `smoke: {{epochs: 1}}`.",
                )
            typed = layer_of(experiment.smoke, *at, "smoke") | typed
        for key in (experiment.smoke or {}).keys() - named:
            raise self.layers.error(
                (*at, "smoke", key), f"the command never names {{{key}}}. {nearest(key, named)}"
            )
        declared = settings = self._settings(point, named)
        self.layers.offered |= {location for _, location in typed.values()}
        if typed := {key: entry for key, entry in typed.items() if key in named}:
            settings = self._settings(point | typed, named)
        try:
            command, inputs = filled(experiment.command, settings), filled(experiment.inputs, settings)
            check_inputs(command, inputs, Path(self.layers.source.name).parent)
        except ValueError as error:
            raise self.layers.error((*at, "command"), str(error)) from None
        return Cell(
            id=command_id(self.layers.study.name, command, settings),
            settings=settings,
            experiments=(name,),
            exclusive=experiment.exclusive,
            overrides={
                k: v for k, v in settings.items() if v != declared.get(k) or (only_seed and k == "seed")
            },
            command=command,
            inputs=inputs,
        )

    def _settings(self, point: Layer, named: set[str]) -> dict[str, Any]:
        """A command's own keys, and those of the defaults and rules that it names."""
        defaults = self.layers.defaults()
        unruled = {key: value for key, (value, _) in (defaults | point).items()}
        merged: Layer = {}
        for layer in [defaults, *self.layers.rules(unruled), point]:
            for key, (value, location) in layer.items():
                self.layers.offered.add(location)
                if key in named or layer is point:
                    self.layers.used.add(location)
                    merged[key] = value, location
                    try:
                        check_free_key(key, value)
                    except ValueError as error:
                        raise self.layers.error(location, str(error)) from None
        return {key: value for key, (value, _) in merged.items()}
