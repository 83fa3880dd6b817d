"""Checkpoints: whole epochs, with the rows recorded so far."""

import io
import json
import pickle
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from repro.files import atomic
from repro.store import format1
from repro.store.parquet import FORMAT_VERSION, check_version


class DamagedCheckpointError(Exception):
    pass


@dataclass
class History:
    epochs: list[dict[str, Any]] = field(default_factory=list)
    energy: list[dict[str, Any]] = field(default_factory=list)

    def copy(self) -> "History":
        return History(list(self.epochs), list(self.energy))


class Checkpoint:
    """The state as the last whole epoch left it, so that a stop need not wait for this epoch's end."""

    def __init__(self, path: Path, state: dict[str, Tensor]):
        self.path, self.live = path, state
        self.held = {name: tensor.clone() for name, tensor in state.items()}
        self.history = History()
        self.epochs_on_disk = 0

    @property
    def held_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.held.values())

    def hold(self, history: History) -> None:
        torch._foreach_copy_(list(self.held.values()), list(self.live.values()))
        self.history = history.copy()

    def write(self) -> None:
        if len(self.history.epochs) == self.epochs_on_disk:
            return
        content = {
            "format_version": FORMAT_VERSION,
            "state": self.held,
            "history": json.dumps(vars(self.history)),
        }
        buffer = io.BytesIO()  # torch's own writer reports a full disk without saying so
        torch.save(content, buffer)
        with atomic(self.path) as scratch:
            scratch.write_bytes(buffer.getvalue())  # after an error, getbuffer() crashes Python 3.12.1's GC
        self.epochs_on_disk = len(self.history.epochs)

    def resume(self) -> History:
        """Put the stored state into the live tensors, in place, since a CUDA graph holds their addresses."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                if archive.testzip():  # torch.load checks no checksum
                    raise zipfile.BadZipFile("a checksum is wrong")
            content = torch.load(self.path, map_location="cpu", weights_only=True)
            check_version(content["format_version"], self.path)
            stored = [content["state"][name] for name in self.live]
            history = History(**json.loads(content["history"]))
            history.energy = list(map(format1.with_hardware, history.energy))
        except (
            zipfile.BadZipFile,
            pickle.UnpicklingError,
            EOFError,
            KeyError,
            RuntimeError,
            ValueError,
        ) as error:
            raise DamagedCheckpointError(f"{self.path} is damaged ({error})") from error
        for tensor, saved in zip(self.live.values(), stored, strict=True):
            tensor.copy_(saved)
        self.hold(history)
        self.epochs_on_disk = len(history.epochs)
        return history
