"""The methods and backbones that a study may name: the built-in ones, and those of plugins."""

import hashlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, create_model

from repro.errors import InputError
from repro.study.backbones import BACKBONES, is_builtin
from repro.study.digests import code_digest, digest_of, files_digest
from repro.study.methods import METHODS
from repro.study.settings import NEUTRAL, RUN_ONLY, Settings
from repro.study.values import Strict, fold, percent

ENTRY_POINTS = "repro.plugins"


class Option(Strict):
    default: Any = None
    neutral: bool = False
    run_only: bool = False


class PluginFile(Strict):
    """Where a plugin is and what it was made of, so that a change is seen without running it."""

    path: str
    """Absolute, but a location in a snapshot, and a bare name once it is gone."""
    methods: tuple[str, ...]
    backbones: tuple[str, ...]
    code: str
    """The digest of its code."""
    files: dict[str, str]
    """The digest of each file that it declares in FILES."""

    def as_now(self) -> tuple[Self, list[str]]:
        """With today's digests, and the names of the files that are gone, which keep theirs."""
        path = Path(self.path)
        if not path.is_absolute() or not os.access(path, os.R_OK):
            return self, [f"the plugin {path.name}"]
        found = {name: files_digest(path.parent, name) for name in self.files}
        files = {name: digest or self.files[name] for name, digest in found.items()}
        now = self.model_copy(update={"code": code_digest(path.read_bytes()), "files": files})
        return now, [name for name, digest in found.items() if not digest]


class PluginRecord(Strict):
    """What a snapshot keeps of its plugins, so that analysis can expand the study without running them."""

    methods: dict[str, dict[str, Option]] = {}
    backbones: tuple[str, ...] = ()
    files: tuple[PluginFile, ...] = ()
    revisions_from: dict[str, str] = {}
    """For a method whose options inherit their revision, the built-in method that it comes from."""


def with_weights(plugin_digest: str, weights_digest: str | None) -> str:
    """What an attempt records as its `plugin_digest`."""
    return digest_of([plugin_digest, weights_digest]) if weights_digest else plugin_digest


@dataclass
class Registry:
    methods: dict[str, type[Settings]] = field(default_factory=lambda: dict(METHODS))
    backbones: list[str] = field(default_factory=lambda: list(BACKBONES))
    method_plugins: dict[str, ModuleType] = field(default_factory=dict)
    backbone_plugins: dict[str, ModuleType] = field(default_factory=dict)
    loaded: int = 0  # how many plugins were run
    files: list[PluginFile] = field(default_factory=list)  # of the loaded plugins, then of recalled ones
    revisions_from: dict[str, str] = field(default_factory=dict)

    def knows(self, method: str, backbone: str) -> bool:
        return method in self.methods and (is_builtin(backbone) or backbone in self.backbones)

    def files_of(self, method: str, backbone: str) -> list[PluginFile]:
        """The plugin files behind a method and a backbone, as far as they are known."""
        of_method = [file for file in self.files if method in file.methods]
        of_backbone = [file for file in self.files if backbone in file.backbones]
        return of_method[:1] + of_backbone[:1]

    def has_files_of(self, method: str, backbone: str) -> bool:
        """False for a plugin that was recalled from a snapshot of format 1, which has only its names."""
        return len(self.files_of(method, backbone)) == (method not in METHODS) + (not is_builtin(backbone))

    def revision(self, method: str) -> str | None:
        """A method's revision. None where only a plugin's code could tell."""
        if method in METHODS or method in self.method_plugins:
            return str(self.methods[method].revision)
        base = METHODS.get(self.revisions_from.get(method, ""))
        return str(base.revision) if base else None

    def refresh(self) -> dict[str, list[str]]:
        """Read the recalled plugins' files again. Returns, by each one's path, what is gone of it."""
        gone = {}
        for index, file in list(enumerate(self.files))[self.loaded :]:
            self.files[index], gone[file.path] = file.as_now()
        return gone

    def setting_names(self) -> set[str]:
        return {name for model in self.methods.values() for name in model.model_fields}

    def settings(self, values: Mapping[str, Any]) -> Settings:
        """A cell's settings as its method's model. The data set is left out: a cell has only its name."""
        known = {name: value for name, value in values.items() if name != "dataset"}
        return self.methods[values["method"]].model_validate(known)

    def add(self, plugin: ModuleType) -> None:
        methods, backbones = getattr(plugin, "METHODS", {}), getattr(plugin, "BACKBONES", {})
        if not methods and not backbones:
            raise InputError(f"{plugin.__file__} defines neither METHODS nor BACKBONES.")
        for name in (*methods, *backbones):
            if name in self.methods or name in self.backbones or name.startswith("timm/"):
                raise InputError(f"{plugin.__file__}: the name '{name}' is taken.")
            if name != fold(name):
                raise InputError(f"{plugin.__file__}: write the name '{name}' in lower case.")
        for name, method in methods.items():
            options = getattr(method, "Options", None)
            if not (isinstance(options, type) and issubclass(options, Settings)):
                raise InputError(
                    f"{plugin.__file__}: '{name}' must be a Method whose Options extend Settings."
                )
            self.methods[name], self.method_plugins[name] = options, plugin
            if base := _revision_from(options):
                self.revisions_from[name] = base
        path = Path(str(plugin.__file__))
        code = getattr(plugin, "__source__", None) or path.read_bytes()
        self.loaded += 1
        self.backbones += backbones
        self.backbone_plugins |= dict.fromkeys(backbones, plugin)
        self.files.append(
            PluginFile(
                path=str(path.absolute()),
                methods=tuple(methods),
                backbones=tuple(backbones),
                code=code_digest(code),
                files=_declared_files(plugin, path),
            )
        )

    def plugin_digest(self, method: str, backbone: str, weights: Path | None = None) -> str:
        """A digest of a cell's plugins, their declared files and its weights. Empty if it has none."""
        parts = [[file.code, *file.files.values()] for file in self.files_of(method, backbone)]
        weights_digest = files_digest(weights.parent, weights.name) if weights else None
        return with_weights(digest_of(parts) if parts else "", weights_digest)

    def record(self) -> PluginRecord:
        return PluginRecord(
            methods={
                method: {
                    name: Option(
                        default=None if info.is_required() else info.get_default(call_default_factory=True),
                        neutral=NEUTRAL in info.metadata,
                        run_only=RUN_ONLY in info.metadata,
                    )
                    for name, info in self.methods[method].model_fields.items()
                }
                for method in self.method_plugins
            },
            backbones=tuple(self.backbone_plugins),
            files=tuple(self.files[: self.loaded]),
            revisions_from={m: base for m, base in self.revisions_from.items() if m in self.method_plugins},
        )

    def recall(self, record: PluginRecord) -> None:
        """Know a recorded plugin's names and defaults. Its cells can then be planned, but not trained.

        A name that is known already keeps its meaning.
        """
        backbones = [name for name in record.backbones if name not in self.backbones]
        methods = [name for name in record.methods if name not in self.methods]
        self.backbones += backbones
        self.methods |= {name: _recalled(name, record.methods[name]) for name in methods}
        self.revisions_from |= {name: base for name, base in record.revisions_from.items() if name in methods}
        for file in record.files:
            new = {
                "methods": tuple(name for name in file.methods if name in methods),
                "backbones": tuple(name for name in file.backbones if name in backbones),
            }
            if any(new.values()):
                self.files.append(file.model_copy(update=new))


def _revision_from(options: type[Settings]) -> str | None:
    built_in = {model: name for name, model in METHODS.items()}
    for base in options.__mro__:
        if base in built_in:
            return built_in[base]
        if "revision" in vars(base):
            break
    return None


def _declared_files(plugin: ModuleType, path: Path) -> dict[str, str]:
    names = getattr(plugin, "FILES", ())
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | Path) for name in names):
        raise InputError(f"{path}: FILES must be a list of paths, such as ['weights.pt'].")
    digests = {}
    for name in names:
        # Relative even if it was made from __file__, so that it moves with the plugin.
        relative = os.path.relpath(path.parent / Path(name).expanduser(), path.parent)
        if not (digest := files_digest(path.parent, relative)):
            raise InputError(f"{path} names {name} in FILES, which is not there.")
        digests[relative] = digest
    return digests


def _recalled(method: str, options: Mapping[str, Option]) -> type[Settings]:
    fields: dict[str, Any] = {}
    for name, option in options.items():
        common = Settings.model_fields.get(name)
        own = Any if isinstance(option.default, str) else Annotated[Any, BeforeValidator(percent)]
        kind: Any = own
        if common:  # the plugin may have declared it again, with another mark
            checks = [one for one in common.metadata if one not in (NEUTRAL, RUN_ONLY)]
            kind = Annotated[common.annotation, *checks, None]
        mark = RUN_ONLY if option.run_only else NEUTRAL if option.neutral else None
        default = tuple(option.default) if isinstance(option.default, list) else option.default
        fields[name] = (Annotated[kind, mark], default)
    return create_model(method, __base__=Settings, **fields)


def _import_file(path: Path) -> ModuleType:
    name = f"repro_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"The plugin {path} is not a Python file.")
    plugin = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Compiled here, not through the loader's cache, so that the code that runs is the code digested.
        source = plugin.__dict__["__source__"] = path.read_bytes()
        exec(compile(source, path, "exec"), plugin.__dict__)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"{where}: the plugin raised {type(error).__name__}: {error}") from error
    return plugin


def load_registry(files: Iterable[Path] = (), *, installed: bool = True) -> Registry:
    """The built-in names, those of the given plugin files and, if asked, those of installed entry points."""
    registry = Registry()
    for entry in entry_points(group=ENTRY_POINTS) if installed else ():
        try:
            plugin = entry.load()
        except Exception as error:
            raise InputError(f"The installed plugin '{entry.name}' failed to load: {error}") from error
        registry.add(plugin)
    for path in dict.fromkeys(file.resolve() for file in files):
        registry.add(_import_file(path))
    return registry
