"""A finished cell's whole network on disk: the evaluated encoder in one file, and the rest in another."""

import json
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from repro.data.dataset import Dataset
from repro.files import atomic
from repro.store.attempts import HEADS, WEIGHTS
from repro.store.parquet import DamagedError
from repro.training.methods.base import Method


def write_tensors(path: Path, tensors: Mapping[str, Tensor], dataset: Dataset | None = None) -> None:
    """With the data set's classes and what its images were read as, a file can stand for a classifier."""
    metadata = None
    if dataset:
        side, depth = dataset.train.images.shape[1], dataset.bit_depth
        metadata = {"classes": json.dumps(dataset.classes), "side": str(side), "bit_depth": str(depth)}
        metadata |= {"fourth_channel": dataset.fourth_channel} if dataset.fourth_channel else {}
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(copies, metadata))


def _load_tensors(path: Path, into: Mapping[str, Tensor]) -> None:
    """Copy a file's tensors into live ones of the same names and shapes."""
    try:
        stored = safetensors.torch.load(path.read_bytes())
        for name, tensor in into.items():
            tensor.detach().copy_(stored[name])
    except (OSError, safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise DamagedError(path, error) from error


def _heads(method: Method) -> dict[str, Tensor]:
    evaluated = {id(tensor) for tensor in method.evaluated().state_dict(keep_vars=True).values()}
    return {name: t for name, t in method.state_dict(keep_vars=True).items() if id(t) not in evaluated}


def save_network(method: Method, dataset: Dataset, folder: Path) -> None:
    write_tensors(folder / WEIGHTS, method.evaluated().state_dict())
    write_tensors(folder / HEADS, _heads(method), dataset)


def load_network(method: Method, folder: Path) -> None:
    """Restore a method from an attempt's folder. Format 1 kept no heads, so those then stay untrained."""
    _load_tensors(folder / WEIGHTS, method.evaluated().state_dict())
    if (folder / HEADS).exists():
        _load_tensors(folder / HEADS, _heads(method))
