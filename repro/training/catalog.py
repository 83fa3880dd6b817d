"""From a cell's settings to its network."""

from repro.study.registry import Registry
from repro.study.settings import Settings
from repro.training.backbones import BACKBONES, Encoder
from repro.training.methods.barlow_twins import BarlowTwins
from repro.training.methods.base import Method
from repro.training.methods.byol import BYOL
from repro.training.methods.ccssl import CCSSL
from repro.training.methods.moco import MoCo
from repro.training.methods.simclr import SimCLR
from repro.training.methods.simsiam import SimSiam
from repro.training.methods.supcon import SupCon
from repro.training.methods.supervised import Supervised
from repro.training.randomness import seed_network

METHODS: dict[str, type[Method]] = {
    "simclr": SimCLR,
    "moco": MoCo,
    "simsiam": SimSiam,
    "barlow_twins": BarlowTwins,
    "byol": BYOL,
    "supervised": Supervised,
    "supcon": SupCon,
    "ccssl": CCSSL,
}


def build_method(settings: Settings, classes: int, registry: Registry | None = None) -> Method:
    """The backbone is built first, so that one seed gives every method the same first backbone."""
    registry = registry or Registry()
    method_plugin = registry.method_plugins.get(settings.method)
    backbone_plugin = registry.backbone_plugins.get(settings.backbone)
    methods = method_plugin.METHODS if method_plugin else METHODS
    backbones = backbone_plugin.BACKBONES if backbone_plugin else BACKBONES
    seed_network(settings.seed, epoch=0)
    encoder = Encoder(backbones[settings.backbone](), settings.image_size)
    return methods[settings.method](encoder, settings, classes)
