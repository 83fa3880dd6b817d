"""A study resolved into its cells. It needs no other file, so it is also the stored snapshot."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from repro.errors import InputError
from repro.study.model import Study
from repro.study.registry import PluginRecord, Registry
from repro.study.values import Strict, matches, nearest, show


class Cell(Strict):
    id: str
    """A readable name and a hash of the settings. It is also the cell's folder."""
    settings: dict[str, Any]
    """Every setting, resolved. `dataset` is a name, even for a folder of images."""
    folder: str | None = None
    """The folder of images, as the study writes it."""
    experiments: tuple[str, ...]
    exclusive: bool
    overrides: dict[str, Any] = {}
    """The settings in which `--set` or `--smoke` made this cell differ from the study's own."""

    def subjects(self) -> dict[str, str]:
        """For each digest that an attempt records, the name of the thing that it is a digest of."""
        method, backbone = self.settings["method"], self.settings["backbone"]
        return {
            "data_digest": f"folder:{self.folder}" if self.folder else f"data:{self.settings['dataset']}",
            "method_revision": f"method:{method}",
            "plugin_digest": f"plugin:{method}/{backbone}",
        }


class Plan(Strict):
    study: Study
    """With SQL files read in, and each table's `from` filled."""
    path: str
    """The study file."""
    references: dict[str, str]
    """The text of each table's reference file."""
    places: dict[str, str]
    """`file:line` for `tables.NAME`, `claims.NAME`, `figures.NAME` and `advice`."""
    cells: tuple[Cell, ...]
    smoke: bool = False
    overrides: dict[str, Any] = {}
    plugins: PluginRecord = PluginRecord()
    digests: dict[str, str] = {}
    """What `run` last found each subject's digest to be."""
    origin: str = ""
    """Tells apart study files of one name. Empty for a bundled study."""
    source: str = Field(default="", exclude=True)
    """Words for the heading, where a namesake is shown too."""

    @property
    def heading(self) -> str:
        """The study's name, with the options that select this variant."""
        options = [f"--set {key}={show(value)}" for key, value in self.overrides.items()]
        source = f" ({self.source})" if self.source else ""
        return " ".join([self.study.name, *["--smoke"] * self.smoke, *options]) + source

    def dataset(self, cell: Cell) -> str | Path:
        if cell.folder:
            return Path(self.path).parent / os.path.expanduser(cell.folder)  # noqa: PTH111
        return str(cell.settings["dataset"])

    def with_code_digests(self, cells: Iterable[Cell], registry: Registry) -> Self:
        """With the revisions and plugin digests that these cells would be trained with now."""
        digests = dict(self.digests)
        for cell in {(c.settings["method"], c.settings["backbone"]): c for c in cells}.values():
            method, subjects = cell.settings["method"], cell.subjects()
            digests[subjects["method_revision"]] = str(registry.methods[method].revision)
            digests[subjects["plugin_digest"]] = registry.plugin_digest(method, cell.settings["backbone"])
        return self.model_copy(update={"digests": digests})

    def select(self, only: Sequence[str] = ()) -> list[Cell]:
        """The cells that `--only` filters leave. Optional experiments must be asked for by name."""
        filters = [_split(text) for text in only]
        cells = list(self.cells)
        if not any(key == "experiment" for key, _ in filters):
            wanted = {name for name, experiment in self.study.experiments.items() if not experiment.optional}
            cells = [cell for cell in cells if wanted.intersection(cell.experiments)]
        for key, typed in filters:
            known = {show(value): value for cell in self.cells for value in _values(cell, key)}
            if not known:
                keys = {"experiment", "cell_id", *(name for cell in self.cells for name in cell.settings)}
                raise InputError(f"--only: unknown key '{key}'. {nearest(key, keys)}")
            for text in typed:
                if not any(matches(value, text) for value in known.values()):
                    raise InputError(f"--only: no cell has {key}={text}. {nearest(text, known)}")
            cells = [c for c in cells if any(matches(v, text) for v in _values(c, key) for text in typed)]
        if not cells:
            raise InputError(
                f"No cell of {self.study.name} is selected. Repeats of --only narrow the choice, "
                "and an optional experiment needs --only experiment=NAME."
            )
        return cells


def _split(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    if not values.strip():
        raise InputError(f"--only takes KEY=VALUE[,VALUE], not '{text}'.")
    return key.strip(), [values] if values.startswith("[") else values.split(",")


def _values(cell: Cell, key: str) -> Sequence[Any]:
    if key == "experiment":
        return cell.experiments
    if key == "cell_id":
        return [cell.id]
    return [cell.settings[key]] if key in cell.settings else []
