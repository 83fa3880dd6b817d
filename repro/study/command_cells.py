"""The cells that run a command. Their keys are the study's own, and not settings of a method."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro.redaction import without_home
from repro.study.cells import slug
from repro.study.commands import OUTPUT, check_free_key, check_inputs, filled, placeholders
from repro.study.digests import digest_of
from repro.study.layers import Layer, Layers, layer_of
from repro.study.metrics import Metric
from repro.study.model import Experiment
from repro.study.plan import ScriptCell
from repro.study.values import nearest, show


def command_id(study: str, command: Sequence[str], settings: dict[str, Any], cwd: str) -> str:
    """The study's name counts, since two studies mean different scripts by `train.py`.

    A study that is renamed finds its cells again through `store.snapshots.located`.
    """
    words = "-".join(slug(f"{key} {show(value)}") for key, value in sorted(settings.items()))
    identity = [unicodedata.normalize("NFC", study), command, sorted(settings.items()), *filter(None, [cwd])]
    return "-".join(
        filter(None, [slug(study), words[:60].rstrip("-"), digest_of(without_home(identity))[:12]])
    )


def named_keys(experiment: Experiment) -> list[str]:
    return placeholders((*experiment.command, experiment.cwd, *experiment.inputs))


def _filled_metric(metric: Metric, values: dict[str, Any]) -> Metric:
    where = dict(zip(metric.where, filled(map(show, metric.where.values()), values), strict=True))
    return metric.model_copy(
        update={"file": metric.file and filled([metric.file], values)[0], "where": where}
    )


@dataclass
class CommandCells:
    """Makes the cells of the experiments that have a command."""

    layers: Layers

    @property
    def keys(self) -> set[str]:
        """The keys of those experiments."""
        scripts = [experiment for experiment in self.layers.study.experiments.values() if experiment.command]
        return {key for one in scripts for key in (*named_keys(one), *one.set, *one.grid)}

    def cell(self, point: Layer, name: str, only_seed: bool) -> ScriptCell:
        experiment, at = self.layers.study.experiments[name], ("experiments", name)
        named = set(named_keys(experiment))
        for key, values in experiment.grid.items():
            if len(values) > 1 and key not in placeholders((*experiment.command, experiment.cwd)):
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
        known = {"output": OUTPUT} | settings  # the folder is known only once there is an attempt
        try:
            command, inputs = filled(experiment.command, known), filled(experiment.inputs, settings)
            cwd = experiment.cwd and os.path.normpath(filled([experiment.cwd], settings)[0])
            check_inputs(inputs, Path(self.layers.source.name).parent)
            metrics = {key: _filled_metric(metric, known) for key, metric in experiment.metrics.items()}
        except ValueError as error:
            raise self.layers.error((*at, "command"), str(error)) from None
        changed = {k: v for k, v in settings.items() if v != declared.get(k) or (only_seed and k == "seed")}
        return ScriptCell(
            id=command_id(self.layers.study.name, command, without_home(settings), cwd),
            settings=without_home(settings),
            experiments=(name,),
            exclusive=experiment.exclusive,
            overrides=without_home(changed),
            command=command,
            cwd=cwd,
            inputs=inputs,
            metrics=metrics,
            has_output="output" in named - settings.keys(),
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
