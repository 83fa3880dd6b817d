"""A backbone's tensors from a file of first weights: our own export, or a checkpoint as people save them."""

import hashlib
import json
import logging
import zipfile
from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from repro.english import count, listed
from repro.errors import InputError
from repro.study.settings import NORMALISATION

log = logging.getLogger(__name__)

WRAPPERS = ("state_dict.", "model.")  # under which scripts save the trained weights, beside any average
HEADS = ("fc", "head", "classifier")


class _Skipped(list):
    """Stands for any class or function that a checkpoint names, such as argparse's, so that none is run."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _skipped_dictionary(*_: object) -> OrderedDict:
    """torch puts items into no other kind of dictionary."""
    return OrderedDict()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"The weights file {path} cannot be read: {error.strerror or error}.") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is damaged, or holds objects whose loading could run code. "
            "Save the network's state_dict() with safetensors or torch.save."
        ) from error


def _is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9).endswith(b"{")  # a length of eight bytes, then a JSON header


def exported(path: Path) -> dict[str, Any]:
    """What `repro export` recorded in a file: its cell's id, and the size and normalisation of its images."""
    with _reading(path):
        if not _is_safetensors(path):
            return {}
        with safetensors.safe_open(path, "pt") as file:
            about = file.metadata() or {}
        if "cell_id" not in about:
            return {}
        found = {"cell_id": about["cell_id"], "image_size": json.loads(about["settings"])["image_size"]}
        return found | {name: tuple(json.loads(about[name])) for name in about.keys() & NORMALISATION}


def read(path: Path) -> tuple[dict[str, Tensor], str]:
    """Every tensor of a safetensors or PyTorch file, and its SHA-256. No code in the file is run."""
    with _reading(path), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        if _is_safetensors(path):
            return safetensors.torch.load_file(path), digest
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        stand_ins = [(_skipped_dictionary if n.lower().endswith("dict") else _Skipped, n) for n in names]
        file.seek(0)
        with torch.serialization.safe_globals(stand_ins):  # type: ignore[arg-type]
            tensors = dict(_flattened(torch.load(file, map_location="cpu", weights_only=True)))
    if not tensors:
        raise InputError(f"{path} does not hold a state_dict(), which maps names to tensors.")
    return tensors, digest


def _flattened(content: object, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for name, value in content.items() if isinstance(content, Mapping) else ():
        if isinstance(value, Tensor):
            yield f"{prefix}{name}", value
        else:
            yield from _flattened(value, f"{prefix}{name}.")


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def find_prefix(tensors: Collection[str], network: nn.Module, named: str | None, problem: str) -> str:
    """What stands before each of the network's names in the file. `problem` begins any error."""
    needed = [name for name in network.state_dict() if not name.endswith("num_batches_tracked")]
    prefixes = {name[: end + 1] for name in tensors for end in range(len(name)) if name[end] == "."} | {""}
    if named is not None:
        prefixes = {f"{named.rstrip('.')}." if named else ""}
    missing = {
        prefix: [name for name in needed if prefix + name not in tensors] for prefix in sorted(prefixes)
    }
    if not (whole := [prefix for prefix in missing if not missing[prefix]]):
        fewest = min(missing.values(), key=len)
        raise InputError(f"{problem}: it lacks {count(len(fewest), 'tensor')}, such as {fewest[0]}.")
    whole = [prefix for prefix in whole if prefix in WRAPPERS] or whole
    if len(whole) > 1:
        names = listed(f"'{prefix.rstrip('.')}'" for prefix in whole)
        raise InputError(f"{problem} just once, but under {names}. Name one as `weights_prefix`.")
    return whole[0]


def without_heads(tensors: Mapping[str, Tensor], network: nn.Module, problem: str) -> dict[str, Tensor]:
    """The network's own tensors. Any other that lies within one of its parts is of another architecture."""
    known = network.state_dict().keys() | dict(network.named_buffers()).keys()
    named = getattr(network, "pretrained_cfg", {}).get("classifier") or ()  # timm's
    heads = [named] if isinstance(named, str) else list(named)
    heads += set(HEADS) - {name.partition(".")[0] for name in known}
    others = [name for name in tensors if name not in known]
    within = [name for name in others if hasattr(network, name.partition(".")[0])]
    if extra := [name for name in within if not name.startswith(tuple(f"{head}." for head in heads))]:
        raise InputError(f"{problem}: it has {count(len(extra), 'tensor')} too many, such as {extra[0]}.")
    if others:
        log.info("Left out of the first weights: %s.", listed(sorted({n.partition(".")[0] for n in others})))
    return {name: tensor for name, tensor in tensors.items() if name in known}
