"""Encoders that need more than a name: timm's networks, and any backbone that starts from trained weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from repro.errors import InputError
from repro.study.backbones import BACKBONES, timm_name
from repro.study.settings import NORMALISATION, Settings
from repro.study.values import nearest
from repro.training import weights_file
from repro.training.backbones import Encoder

HUB_FILE = "model.safetensors"
IMAGENET_SIZE = 224


def configuration(backbone: str) -> Any:
    """timm's description of the network: its normalisation, its input size and where its weights are."""
    try:
        import timm
    except ImportError as error:
        raise InputError(f"The backbone {backbone} needs timm: pip install 'edge-ssl-repro[timm]'") from error
    name = str(timm_name(backbone))
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        hint = nearest(architecture, timm.list_models())
        hint = hint if hint.startswith("Did") else "timm.list_models() gives the names."
        raise InputError(f"timm {timm.__version__} has no model called '{architecture}'. {hint}")
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        tags = [known.partition(".")[2] for known in timm.list_pretrained(f"{architecture}.*")]
        raise InputError(f"timm has no weights '{tag}' for {architecture}. {nearest(tag, tags)}") from error


def fetch(backbone: str, pretrained: bool) -> Path | None:
    """Check that timm has the network. If `pretrained`, return its weights in Hugging Face's cache."""
    repository = configuration(backbone).hf_hub_id
    if not pretrained:
        return None
    if not repository:
        raise InputError(f"timm has no weights for {backbone} on Hugging Face. Give a file as `weights`.")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The cached file comes first, so that no cell waits for the network and all start from the same weights.
    if isinstance(cached := try_to_load_from_cache(repository, HUB_FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, HUB_FILE))
    except Exception as error:  # the client's errors share no base class
        raise InputError(
            f"The weights of {backbone} could not be downloaded: {str(error).strip().splitlines()[0]} "
            f"Without a network, copy {HUB_FILE} from https://huggingface.co/{repository} "
            "and give it as `weights`."
        ) from error


def resolved(settings: Settings) -> Settings:
    """The settings with the network's own image size and normalisation, where the study leaves those open.

    Our own export records them, and timm knows its networks'.
    """
    open_keys = [*(NORMALISATION if settings.takes_own_normalisation else ())]
    open_keys += [] if settings.image_size else ["image_size"]
    if not open_keys:
        return settings
    built_in = BACKBONES.get(settings.backbone)
    for_imagenet = built_in and built_in.library == "torchvision" and not built_in.cifar_stem
    own: dict[str, Any] = {"image_size": IMAGENET_SIZE} if for_imagenet else {}
    if timm_name(settings.backbone):
        timms = configuration(settings.backbone)
        own = {
            "image_size": timms.input_size[-1],
            "pixel_mean": tuple(timms.mean),
            "pixel_std": tuple(timms.std),
        }
    if settings.weights:
        own |= weights_file.exported(Path(settings.weights))
    if not settings.image_size and "image_size" not in own:
        raise InputError(
            f"{settings.weights} does not say what size of image it was trained on. Set image_size."
        )
    return settings.model_copy(update={key: own[key] for key in open_keys if key in own})


def timm_encoder(settings: Settings, load_weights: bool) -> Encoder:
    """The network without its classifier, at its own width."""
    path = None
    if load_weights:
        path = Path(settings.weights) if settings.weights else fetch(settings.backbone, settings.pretrained)
    if path is None:
        return Encoder(_create(settings), settings.image_size, own_width=True)
    tensors, digest = weights_file.read(path)
    if settings.weights:
        with torch.random.fork_rng(devices=[]):
            _, tensors = _own_tensors(tensors, _create(settings), settings)
    # Loaded by timm, which also resamples a transformer's position embedding to the image size.
    overlay = {"state_dict": tensors, "custom_load": False}
    with _loading(path, settings):
        network = _create(settings, pretrained=True, pretrained_cfg_overlay=overlay)
    encoder = Encoder(network, settings.image_size, own_width=True)
    encoder.weights_digest = digest
    return encoder


def load_first_weights(encoder: Encoder, settings: Settings) -> None:
    """Fill a built-in or a plugin's backbone from the file that `weights` names."""
    path = Path(str(settings.weights))
    tensors, encoder.weights_digest = weights_file.read(path)
    prefix, own = _own_tensors(tensors, encoder.backbone, settings)
    with _loading(path, settings):
        encoder.backbone.load_state_dict(own, strict=False)
    if not isinstance(encoder.adapter, nn.Linear):
        return
    adapter = weights_file.under(prefix.removesuffix("backbone.") + "adapter.", tensors)
    if cell_id := weights_file.exported(path).get("cell_id"):
        beside = path.with_suffix(f".adapter{path.suffix}")
        if not beside.exists() or weights_file.exported(beside).get("cell_id") != cell_id:
            raise InputError(f"{path} needs the {beside.name} that was exported with it, in the same folder.")
        adapter, _ = weights_file.read(beside)
    if adapter.keys() == {"weight", "bias"}:
        with _loading(path, settings):
            encoder.adapter.load_state_dict(adapter)
    else:  # of all new adapters, this changes the angles between the features least
        nn.init.orthogonal_(encoder.adapter.weight)
        nn.init.zeros_(encoder.adapter.bias)


def _own_tensors(
    tensors: Mapping[str, Tensor], network: nn.Module, settings: Settings
) -> tuple[str, dict[str, Tensor]]:
    """The prefix under which a file has the network, and those tensors without it."""
    problem = f"{settings.weights} does not hold weights of {settings.backbone}"
    prefix = weights_file.find_prefix(tensors, network, settings.weights_prefix, problem)
    return prefix, weights_file.without_heads(weights_file.under(prefix, tensors), network, problem)


@contextmanager
def _loading(path: Path, settings: Settings) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, KeyError) as error:
        cause = " ".join(line.strip() for line in str(error).splitlines()[:2])
        raise InputError(f"{path} does not hold weights of {settings.backbone}. {cause}") from error


def _create(settings: Settings, **options: Any) -> nn.Module:
    fixed_size = configuration(settings.backbone).fixed_input_size
    import timm

    name = str(timm_name(settings.backbone))
    if not fixed_size:
        return timm.create_model(name, num_classes=0, **options)
    try:
        try:  # for the small views of multi-crop, which not every transformer can take
            return timm.create_model(
                name, num_classes=0, img_size=settings.image_size, dynamic_img_size=True, **options
            )
        except TypeError:
            return timm.create_model(name, num_classes=0, img_size=settings.image_size, **options)
    except (AssertionError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(
            f"{settings.backbone} cannot be built for images of {settings.image_size} pixels: {error}"
        ) from error
