"""The methods and backbones that a study may name: the built-in ones, and those of plugins."""

import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import BeforeValidator, create_model

from repro.errors import InputError
from repro.study.methods import METHODS
from repro.study.settings import NEUTRAL, RUN_ONLY, Settings
from repro.study.values import Strict, fold, percent

ENTRY_POINTS = "repro.plugins"
BACKBONES = (
    "resnet18",
    "resnet18_lightly",
    "resnet18_cifar",
    "squeezenet",
    "efficientnet_b0",
    "efficientnet_b1",
    "efficientnet_b2",
    "mobilenet",
)


class Option(Strict):
    default: Any = None
    neutral: bool = False
    run_only: bool = False


class PluginRecord(Strict):
    """What a snapshot keeps of its plugins, so that analysis can expand the study without running them."""

    methods: dict[str, dict[str, Option]] = {}
    backbones: tuple[str, ...] = ()


@dataclass
class Registry:
    methods: dict[str, type[Settings]] = field(default_factory=lambda: dict(METHODS))
    backbones: list[str] = field(default_factory=lambda: list(BACKBONES))
    method_plugins: dict[str, ModuleType] = field(default_factory=dict)
    backbone_plugins: dict[str, ModuleType] = field(default_factory=dict)
    plugin_code: dict[ModuleType, bytes] = field(default_factory=dict)  # as it was when loaded

    def knows(self, method: str, backbone: str) -> bool:
        return method in self.methods and backbone in self.backbones

    def has_code_for(self, method: str, backbone: str) -> bool:
        """Whether a cell uses plugins, and all of them are loaded and not merely recalled."""
        loaded = (method in self.method_plugins, backbone in self.backbone_plugins)
        return any(loaded) and (loaded[0] or method in METHODS) and (loaded[1] or backbone in BACKBONES)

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
            if name in self.methods or name in self.backbones:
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
        self.plugin_code[plugin] = Path(str(plugin.__file__)).read_bytes()
        self.backbones += backbones
        self.backbone_plugins |= dict.fromkeys(backbones, plugin)

    def plugin_digest(self, method: str, backbone: str) -> str:
        """A digest of the plugin files behind a cell. Empty if it uses none."""
        plugins = filter(None, (self.method_plugins.get(method), self.backbone_plugins.get(backbone)))
        code = b"".join(self.plugin_code[plugin] for plugin in plugins)
        return hashlib.sha256(code).hexdigest()[:16] if code else ""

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
        )

    def recall(self, record: PluginRecord) -> None:
        """Know a recorded plugin's names and defaults. Its cells can then be planned, but not trained."""
        self.backbones += [name for name in record.backbones if name not in self.backbones]
        for method, options in record.methods.items():
            if method not in self.methods:
                self.methods[method] = _recalled(method, options)


def _recalled(method: str, options: Mapping[str, Option]) -> type[Settings]:
    fields: dict[str, Any] = {}
    for name, option in options.items():
        common = Settings.model_fields.get(name)
        own = Any if isinstance(option.default, str) else Annotated[Any, BeforeValidator(percent)]
        kind: Any = common.rebuild_annotation() if common else own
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
        exec(compile(path.read_bytes(), path, "exec"), plugin.__dict__)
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
