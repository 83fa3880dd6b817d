"""timm's networks as backbones, with random weights, those that timm publishes, or those of a file."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from repro.english import count
from repro.errors import InputError
from repro.study.backbones import timm_name
from repro.study.settings import Settings
from repro.study.values import nearest
from repro.training.backbones import Encoder

HUB_FILE = "model.safetensors"
WRAPPERS = ("state_dict", "model")  # under which training scripts save the weights
PREFIXES = ("module.", "_orig_mod.", "backbone.")  # from DataParallel, torch.compile and `repro export`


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


def with_own_normalisation(settings: Settings) -> Settings:
    """The settings with the timm network's mean and deviation, unless the study has chosen others."""
    names = ("pixel_mean", "pixel_std")
    if any(getattr(settings, name) != Settings.model_fields[name].default for name in names):
        return settings
    own = configuration(settings.backbone)
    return settings.model_copy(update={"pixel_mean": tuple(own.mean), "pixel_std": tuple(own.std)})


def timm_encoder(settings: Settings, load_weights: bool) -> Encoder:
    """The network without its classifier, at its own width."""
    path = None
    if load_weights:
        path = Path(settings.weights) if settings.weights else fetch(settings.backbone, settings.pretrained)
    if path is None:
        return Encoder(_create(settings), settings.image_size, own_width=True)
    weights, digest = read_weights(path)
    problem = f"{path} does not hold weights of {settings.backbone}"
    # Loaded by timm, which also resamples a transformer's position embedding to the image size.
    overlay = {"state_dict": dict(weights), "custom_load": False}
    try:
        network = _create(settings, pretrained=True, pretrained_cfg_overlay=overlay)
    except (RuntimeError, KeyError) as error:
        cause = " ".join(line.strip() for line in str(error).splitlines()[:2])
        raise InputError(f"{problem}. {cause}") from error
    if settings.weights:
        _check_names(weights, network, problem)
    encoder = Encoder(network, settings.image_size, own_width=True)
    encoder.weights_digest = digest
    return encoder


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


def read_weights(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors of a safetensors or PyTorch file, and its SHA-256. No code in the file is run."""
    content: Any
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            is_safetensors = file.read(9).endswith(b"{")  # a length of eight bytes, then a JSON header
            file.seek(0)
            if is_safetensors:
                content = safetensors.torch.load_file(path)
            else:
                content = torch.load(file, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"The weights file {path} cannot be read: {error.strerror or error}.") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is damaged, or holds more than tensors, and loading other objects could run code. "
            "Save the network's state_dict() with safetensors or torch.save."
        ) from error
    for wrapper in WRAPPERS:
        if isinstance(content, Mapping) and isinstance(content.get(wrapper), Mapping):
            content = content[wrapper]
    is_state = isinstance(content, Mapping) and all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in content.items()
    )
    if not is_state or not content:
        raise InputError(f"{path} does not hold a state_dict(), which maps names to tensors.")
    for prefix in PREFIXES:
        if all(name.startswith(prefix) for name in content):
            content = {name.removeprefix(prefix): tensor for name, tensor in content.items()}
    return dict(content), digest


def _check_names(weights: Mapping[str, Tensor], network: Any, problem: str) -> None:
    """timm loads a network without a classifier leniently, and would leave what is missing random."""
    needed = network.state_dict()
    classifiers = network.pretrained_cfg.get("classifier") or ()
    heads = tuple(f"{name}." for name in ([classifiers] if isinstance(classifiers, str) else classifiers))
    known = needed.keys() | dict(network.named_buffers()).keys()
    if missing := [n for n in needed if n not in weights and not n.endswith("num_batches_tracked")]:
        raise InputError(f"{problem}: it lacks {count(len(missing), 'tensor')}, such as {missing[0]}.")
    if extra := [name for name in weights if name not in known and not name.startswith(heads)]:
        raise InputError(f"{problem}: it has {count(len(extra), 'tensor')} too many, such as {extra[0]}.")
