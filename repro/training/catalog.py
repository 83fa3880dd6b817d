"""From a cell's settings to its network."""

from importlib import import_module

from torch import nn

from repro.errors import InputError
from repro.study import methods
from repro.study.backbones import timm_name
from repro.study.registry import Registry
from repro.study.settings import Settings
from repro.training import pretrained
from repro.training.backbones import BACKBONES, Encoder, described
from repro.training.methods.base import Method
from repro.training.methods.stock import adopt_stock_modules
from repro.training.randomness import seed_network


def _implementation(name: str) -> type[Method]:
    """A built-in method is the class that takes its settings, in the file of its name."""
    members = vars(import_module(f"repro.training.methods.{name}")).values()
    return next(member for member in members if getattr(member, "Options", None) is methods.METHODS[name])


METHODS = {name: _implementation(name) for name in methods.METHODS}


def build_method(
    settings: Settings, classes: int, registry: Registry | None = None, *, load_weights: bool = True
) -> Method:
    """A cell's network, before training. Its `options` hold the size and normalisation of its images.

    Without `load_weights`, a pretrained backbone is left random, and nothing is downloaded or read.
    """
    registry = registry or Registry()
    plugin = registry.method_plugins.get(settings.method)
    kind = (plugin.METHODS if plugin else METHODS)[settings.method]
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise InputError(f"The method '{settings.method}' must be a subclass of repro.plugin.Method.")
    # The backbone is built first, so that one seed gives every method the same first backbone.
    seed_network(settings.seed, epoch=0)
    settings = pretrained.resolved(settings)
    if timm_name(settings.backbone):
        encoder = pretrained.timm_encoder(settings, load_weights)
    else:
        encoder = Encoder(_backbone(settings.backbone, registry), settings.image_size)
        if settings.weights and load_weights:
            pretrained.load_first_weights(encoder, settings)
    method = kind(encoder, settings, classes)
    adopt_stock_modules(method)
    return method


def _backbone(name: str, registry: Registry) -> nn.Module:
    plugin = registry.backbone_plugins.get(name)
    build = (plugin.BACKBONES if plugin else BACKBONES)[name]
    rule = f"BACKBONES['{name}'] must be a function that returns a new nn.Module"
    if isinstance(build, nn.Module) or not callable(build):
        raise InputError(f"{rule}, but it is {described(build)}.")
    backbone = build()
    if not isinstance(backbone, nn.Module):
        raise InputError(f"{rule}, but it returned {described(backbone)}.")
    return backbone
