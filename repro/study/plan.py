"""A study resolved into its cells. It needs no other file, so it is also the stored snapshot."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from repro.errors import InputError
from repro.study.digests import digest_of, exists, files_digest
from repro.study.evaluations import Evaluation
from repro.study.model import Study
from repro.study.registry import PluginRecord, Registry, with_weights
from repro.study.values import Strict, matches, nearest, show

# Subjects whose names are paths, and so may mean other files in another study.
LOCAL = ("folder:", "inputs:", "file:", "validation:folder:")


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
    unlabelled: str | None = None
    """The folder of unlabelled images, as the study writes it."""
    evaluations: dict[str, Evaluation] = {}
    """The further ways in which its network is scored. They are no part of its hash."""
    command: tuple[str, ...] = ()
    """If it runs a script: the arguments, filled in. `settings` then has only the study's own keys."""
    inputs: tuple[str, ...] = ()
    """The files that the command reads, as the study writes them."""

    @property
    def weights(self) -> str | None:
        """The file of first weights, as the study writes it."""
        return None if self.command else self.settings.get("weights")

    def subjects(self) -> dict[str, str]:
        """For each digest that an attempt records, the name of the thing that it is a digest of."""
        if self.command:
            return {
                "data_digest": f"inputs:{json.dumps(sorted(self.inputs), ensure_ascii=False)}",
                "method_revision": "command:revision",
                "plugin_digest": "command:plugin",
            }
        method, backbone = self.settings["method"], self.settings["backbone"]
        data = f"folder:{self.folder}" if self.folder else f"data:{self.settings['dataset']}"
        return {
            "data_digest": f"{data} + {self.unlabelled}" if self.unlabelled else data,
            "method_revision": f"method:{method}",
            "plugin_digest": f"plugin:{method}/{backbone}" + (f" + {self.weights}" if self.weights else ""),
        }

    def outdated(self, recorded: Mapping[str, Any], digests: Mapping[str, str]) -> list[str]:
        """What has changed since an attempt recorded these digests, as in "its images have changed"."""
        changes = {
            "data_digest": "its inputs have changed" if self.command else "its images have changed",
            "method_revision": "its method has been revised",
            "plugin_digest": f"its {'plugin or weights file' if self.weights else 'plugin'} has changed",
        }
        return [
            changes[name]
            for name, subject in self.subjects().items()
            if recorded[name] != digests.get(subject)
        ]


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
    location: str = ""
    """How to find the study file from the results folder. See `store.locations`."""
    notices: tuple[str, ...] = Field(default=(), exclude=True)
    """What a reading command could not check against today's files, in sentences."""
    source: str = Field(default="", exclude=True)
    """Words for the heading, where a namesake is shown too."""

    @property
    def heading(self) -> str:
        """The study's name, with the options that select this variant."""
        words = [self.study.name, "--smoke"] if self.smoke else [self.study.name]
        words += [f"--set {key}={show(value)}" for key, value in self.overrides.items()]
        return " ".join([*words, f"({self.source})"] if self.source else words)

    @property
    def folder(self) -> Path:
        """The study file's folder. Its paths start there, and its commands run there."""
        return Path(self.path).parent

    def beside(self, name: str) -> Path:
        return self.folder / os.path.expanduser(name)  # noqa: PTH111

    def dataset(self, cell: Cell) -> str | Path:
        return self.beside(cell.folder) if cell.folder else str(cell.settings["dataset"])

    def unlabelled(self, cell: Cell) -> Path | None:
        return self.beside(cell.unlabelled) if cell.unlabelled else None

    def weights(self, cell: Cell) -> Path | None:
        return self.beside(cell.weights) if cell.weights else None

    def missing_files(self, cells: Iterable[Cell]) -> list[str]:
        """The inputs and weights files that these cells declare, and that are not there."""
        return [name for name in declared_files(cells) if not exists(self.folder, name)]

    def check_files(self, cells: Iterable[Cell]) -> None:
        for name in self.missing_files(cells):
            raise InputError(
                f"{self.path} names the file {name}, which is not there. Paths start at the study's folder."
            )

    def with_code_digests(self, cells: Iterable[Cell], registry: Registry, *, files: bool = True) -> Self:
        """With today's digests of these cells' methods, plugins, weights and inputs: all but their images.

        What cannot be found keeps the digest that it has. `files` is false where the study's folder is
        not known.
        """
        cells = list({tuple(cell.subjects().values()): cell for cell in cells}.values())
        digests = dict(self.digests)
        for name in declared_files(cells) if files else ():
            if digest := files_digest(self.folder, name):
                digests[f"file:{name}"] = digest
        for cell in cells:
            found = _of_command(cell, digests) if cell.command else _of_training(cell, digests, registry)
            subjects = cell.subjects()
            digests |= {subjects[name]: digest for name, digest in found.items() if digest is not None}
        return self.model_copy(update={"digests": digests})

    def digests_of(self, cell: Cell) -> dict[str, str]:
        """Those of its digests that decide which of a cell's attempts count."""
        subjects = cell.subjects().values()
        wanted = {*subjects, *(f"validation:{subject}" for subject in subjects)}
        return {key: digest for key, digest in self.digests.items() if key in wanted}

    def select(self, only: Sequence[str] = ()) -> list[Cell]:
        """The cells that `--only` filters leave. Optional experiments must be asked for by name."""
        if not self.cells:
            raise InputError(
                f"{self.study.name} has no experiments, so it has no cells. `repro audit` checks its claims."
            )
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


def declared_files(cells: Iterable[Cell]) -> list[str]:
    """The inputs and weights files of these cells, as the study writes them."""
    return list(dict.fromkeys(name for cell in cells for name in (*cell.inputs, cell.weights) if name))


def inputs_digest(digests: Mapping[str, str | None]) -> str | None:
    """A command's data digest, from the digest of each of its inputs. None if one is missing."""
    return None if None in digests.values() else digest_of(sorted(digests.items()))


def _of_command(cell: Cell, digests: Mapping[str, str]) -> dict[str, str | None]:
    data = inputs_digest({name: digests.get(f"file:{name}") for name in cell.inputs})
    return {"data_digest": data, "method_revision": "1", "plugin_digest": ""}


def _of_training(cell: Cell, digests: Mapping[str, str], registry: Registry) -> dict[str, str | None]:
    method, backbone = cell.settings["method"], cell.settings["backbone"]
    found = {"method_revision": registry.revision(method)}
    weights = digests.get(f"file:{cell.weights}")
    if registry.has_files_of(method, backbone) and (weights or not cell.weights):
        found["plugin_digest"] = with_weights(registry.plugin_digest(method, backbone), weights)
    return found


def _split(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    if not values.strip():
        raise InputError(f"--only takes KEY=VALUE[,VALUE], not '{text}'.")
    return key.strip(), [values] if values.startswith(("[", "{")) else values.split(",")


def _values(cell: Cell, key: str) -> Sequence[Any]:
    if key == "experiment":
        return cell.experiments
    if key == "cell_id":
        return [cell.id]
    return [cell.settings[key]] if key in cell.settings else []
