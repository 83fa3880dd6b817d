"""A study resolved into its cells. It needs no other file, so it is also the stored snapshot."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag

from repro.errors import InputError
from repro.redaction import without_home
from repro.study.datasets import Folder, dataset_name
from repro.study.digests import digest_of, exists, files_digest
from repro.study.evaluations import Evaluation
from repro.study.metrics import Metric
from repro.study.model import Study
from repro.study.registry import PluginRecord, Registry, with_weights
from repro.study.values import Strict, matches, nearest, show

# Subjects whose names are paths, and so may mean other files in another study.
LOCAL = ("folder:", "inputs:", "file:", "validation:folder:")


class Cell(Strict):
    """A cell that trains a network. One that runs a command is a `ScriptCell`."""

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
    layout: dict[str, str] = {}
    """The other keys of a `dataset` that is not built in, such as its split folders."""
    evaluations: dict[str, Evaluation] = {}
    """The further ways in which its network is scored. They are no part of its hash."""
    command: tuple[str, ...] = ()
    """If it runs a script: the arguments, filled in. `settings` then has only the study's own keys."""
    inputs: tuple[str, ...] = ()
    """The files that the command reads, as the study writes them."""
    metrics: dict[str, Metric] = {}
    """Where the command's numbers are. They are no part of its hash."""

    @property
    def name(self) -> str:
        """What messages call it: its id, but without a method that never runs."""
        if self.command or self.settings["epochs"]:
            return self.id
        dataset, _method, rest = self.id.split("-", 2)
        return f"{dataset}-{self.route}-{rest}"

    @property
    def route(self) -> str:
        """How its network gets its weights: by its method or, with no epochs, pretrained or untrained."""
        if self.settings["epochs"]:
            return str(self.settings["method"])
        return "pretrained" if self.weights or self.settings.get("pretrained") else "untrained"

    @property
    def network(self) -> tuple[str, str] | None:
        """Its method and backbone."""
        return self.settings["method"], self.settings["backbone"]

    @property
    def weights(self) -> str | None:
        """The file of first weights, as the study writes it."""
        return self.settings.get("weights")

    @property
    def has_own_images(self) -> bool:
        """Whether its data set is not built in."""
        return bool(self.folder or self.layout)

    def on(self, dataset: str | Folder | None) -> Self:
        """With another data set, if one is given, as by an evaluation."""
        if dataset is None:
            return self
        keys = {} if isinstance(dataset, str) else dataset.model_dump(exclude={"name"}, exclude_none=True)
        update = {key: keys.pop(key, None) for key in ("folder", "unlabelled")}
        settings = self.settings | {"dataset": dataset_name(dataset)}
        return self.model_copy(update=update | {"layout": keys, "settings": settings})

    def on_each_dataset(self) -> list[Self]:
        """The cell, and then the same on each data set that its evaluations name."""
        return [self, *(self.on(one.dataset) for one in self.evaluations.values() if one.dataset)]

    def dataset(self, study_folder: Path) -> str | Folder:
        """The name of its built-in data set, or else where its images are."""
        if not self.has_own_images:
            return str(self.settings["dataset"])
        keys = {"folder": self.folder, "unlabelled": self.unlabelled, **self.layout}
        return Folder.model_validate(keys).within(study_folder)

    def subjects(self) -> dict[str, str]:
        """For each digest that an attempt records, the name of the thing that it is a digest of."""
        method, backbone = self.settings["method"], self.settings["backbone"]
        data = f"folder:{self.folder}" if self.folder else f"data:{self.settings['dataset']}"
        parts = [data, self.unlabelled, self.layout and show(self.layout)]
        return {
            "data_digest": " + ".join(map(str, filter(None, parts))),
            "method_revision": f"method:{method}",
            "plugin_digest": f"plugin:{method}/{backbone}" + (f" + {self.weights}" if self.weights else ""),
        }

    def outdated(self, recorded: Mapping[str, Any], digests: Mapping[str, str]) -> list[str]:
        """What has changed since an attempt recorded these digests, as in "its images have changed"."""
        changes = {
            "data_digest": "its images have changed",
            "method_revision": "its method has been revised",
            "plugin_digest": f"its {'plugin or weights file' if self.weights else 'plugin'} has changed",
        }
        return [
            changes[name]
            for name, subject in self.subjects().items()
            if recorded[name] != digests.get(subject)
        ]

    def code_digests(self, digests: Mapping[str, str], registry: Registry) -> dict[str, str | None]:
        """Those of its digests that need no images, given the digests of its files. None if unknown."""
        method, backbone = self.settings["method"], self.settings["backbone"]
        found = {"method_revision": registry.revision(method)}
        weights = digests.get(f"file:{self.weights}")
        if registry.has_files_of(method, backbone) and (weights or not self.weights):
            found["plugin_digest"] = with_weights(registry.plugin_digest(method, backbone), weights)
        return found


class ScriptCell(Cell):
    """A cell that runs a command. Which of its attempts read today's files is settled in `store.inputs`."""

    cwd: str = ""
    has_output: bool = False
    """Whether `{output}` in its command stands for the attempt's own folder."""

    @property
    def network(self) -> None:
        return None

    @property
    def weights(self) -> None:
        return None

    def subjects(self) -> dict[str, str]:
        return {
            "data_digest": f"inputs:{self.id}",
            "method_revision": "command:revision",
            "plugin_digest": "command:plugin",
        }

    def outdated(self, recorded: Mapping[str, Any], digests: Mapping[str, str]) -> list[str]:
        return ["its inputs have changed"] if super().outdated(recorded, digests) else []

    def code_digests(self, digests: Mapping[str, str], registry: Registry) -> dict[str, str | None]:
        return {"data_digest": self.inputs_digest(digests), "method_revision": "1", "plugin_digest": ""}

    def inputs_digest(self, digests: Mapping[str, str]) -> str | None:
        """One digest of all of `inputs`. None if one is missing."""
        found = {name: digests.get(f"file:{name}") for name in self.inputs}
        return None if None in found.values() else digest_of(sorted(found.items()))


def _kind(cell: Any) -> str:
    return "script" if (cell.get("command") if isinstance(cell, dict) else cell.command) else "trained"


AnyCell = Annotated[
    Annotated[Cell, Tag("trained")] | Annotated[ScriptCell, Tag("script")], Discriminator(_kind)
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
    companions: tuple[str, ...] = Field(default=(), exclude=True)
    """The SQL and reference files that the study names."""
    cells: tuple[AnyCell, ...]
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
        words += [f"--set {key}={show(value)}" for key, value in without_home(self.overrides).items()]
        return " ".join([*words, f"({self.source})"] if self.source else words)

    @property
    def folder(self) -> Path:
        """The study file's folder. Its paths start there."""
        return Path(self.path).parent

    @staticmethod
    def scripts(cells: Iterable[Cell]) -> list[ScriptCell]:
        return [cell for cell in cells if isinstance(cell, ScriptCell)]

    def beside(self, name: str) -> Path:
        return self.folder / os.path.expanduser(name)  # noqa: PTH111

    def weights(self, cell: Cell) -> Path | None:
        return self.beside(cell.weights) if cell.weights else None

    def missing_files(self, cells: Iterable[Cell]) -> list[str]:
        """The inputs and weights files that these cells declare, and that are not there."""
        return [name for name in declared_files(cells) if not exists(self.folder, name)]

    def check_files(self, cells: Sequence[Cell]) -> None:
        for cwd in {cell.cwd for cell in self.scripts(cells)}:
            if not self.beside(cwd).is_dir():
                raise InputError(f"{self.path} has `cwd: {cwd}`, which is no folder beside the study.")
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
            found = cell.code_digests(digests, registry)
            subjects = cell.subjects()
            digests |= {subjects[name]: digest for name, digest in found.items() if digest is not None}
        return self.model_copy(update={"digests": digests})

    def digests_of(self, cell: Cell) -> dict[str, str]:
        """Those of its digests that decide which of a cell's attempts count."""
        subjects = [subject for one in cell.on_each_dataset() for subject in one.subjects().values()]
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


def _split(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    if not values.strip():
        raise InputError(f"--only takes KEY=VALUE[,VALUE], not '{text}'.")
    return key.strip(), [values] if values.startswith(("[", "{")) else values.split(",")


def _values(cell: Cell, key: str) -> Sequence[Any]:
    if key == "experiment":
        return cell.experiments
    if key == "cell_id":
        return [cell.id, cell.name]
    return [cell.settings[key]] if key in cell.settings else []
