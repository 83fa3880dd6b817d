"""Writing a finished cell's model in the format that a file's extension names."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from repro.deploy.extras import require_onnx
from repro.deploy.parts import default_classifier, named_classifier, read_parts, write_safetensors
from repro.errors import InputError
from repro.store.attempts import Attempt
from repro.study.plan import Cell
from repro.study.registry import Registry

log = logging.getLogger(__name__)

FORMATS = (".safetensors", ".onnx")


def check_out(out: Path) -> None:
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file, such as model.onnx or backbone.safetensors.")
    if out.suffix.lower() not in FORMATS:
        raise InputError(
            f"--out {out}: the extension names the format. Use .onnx for a whole model, "
            "or .safetensors for its weights."
        )


def export_model(
    attempt: Attempt,
    cell: Cell,
    digests: Mapping[str, str],
    out: Path,
    evaluation: str | None = None,
    load_registry: Callable[[], Registry] = Registry,
) -> list[Path]:
    """Export a cell, with the classifier of an evaluation. Returns the files written."""
    check_out(out)
    chosen = named_classifier(attempt, cell, digests, evaluation) if evaluation else None
    if out.suffix.lower() == ".safetensors":
        return write_safetensors(read_parts(attempt, chosen), out)

    require_onnx("onnx", "onnxscript")
    if chosen is None:
        name, chosen = default_classifier(attempt, cell, digests)
        log.info("The classifier is %s.", name)
    parts, registry = read_parts(attempt, chosen), load_registry()
    if not registry.knows(cell.settings["method"], cell.settings["backbone"]):
        raise InputError(
            f"{cell.id} was trained with a plugin, whose code ONNX needs. Give it with --plugin."
        )
    from repro.deploy.onnx_model import write_onnx  # imports torch

    write_onnx(parts, registry, out)
    return [out]
