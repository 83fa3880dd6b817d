"""A finished cell's weights, split into the backbone and its adapter. Needs no torch."""

from pathlib import Path

import safetensors
import safetensors.numpy

from repro.errors import InputError
from repro.files import atomic
from repro.store.attempts import WEIGHTS, Attempt
from repro.store.parquet import DamagedError


def export_weights(attempt: Attempt, out: Path) -> list[Path]:
    """Write the backbone under its plain model's names and, if it has an adapter, that beside it."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file, such as backbone.safetensors.")
    stored = attempt.folder / WEIGHTS
    if not stored.exists():
        raise InputError(f"{attempt.cell_id} kept no weights. Train it with --rerun --set keep_weights=true.")
    try:
        tensors = safetensors.numpy.load(stored.read_bytes())
    except safetensors.SafetensorError as error:
        raise DamagedError(stored, error) from error
    metadata = {"format": "pt", "cell_id": attempt.cell_id, "settings": attempt.settings}
    written = []
    for prefix, path in (("backbone.", out), ("adapter.", out.with_suffix(f".adapter{out.suffix}"))):
        if part := {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}:
            with atomic(path) as scratch:
                scratch.write_bytes(safetensors.numpy.save(part, metadata))
            written.append(path)
    return written
