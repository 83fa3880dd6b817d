"""Writing a finished cell's model in the format that a file's extension names."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from repro.deploy.extras import require_onnx
from repro.deploy.parts import Parts, default_classifier, named_classifier, read_parts, write_safetensors
from repro.errors import InputError
from repro.files import atomic
from repro.store.attempts import Attempt, metric_rows
from repro.store.evaluations import StoredEvaluation, accuracy_in_words, evaluation_of
from repro.study.plan import Cell
from repro.study.registry import Registry

if TYPE_CHECKING:
    import onnx

    from repro.data.dataset import Dataset

log = logging.getLogger(__name__)

FORMATS = (".safetensors", ".onnx")


def check_out(out: Path, int8: bool) -> None:
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file, such as model.onnx or backbone.safetensors.")
    if out.suffix.lower() not in FORMATS:
        raise InputError(
            f"--out {out}: the extension names the format. Use .onnx for a whole model, "
            "or .safetensors for its weights."
        )
    if int8 and out.suffix.lower() != ".onnx":
        raise InputError("--int8 quantises a whole model, so it needs --out MODEL.onnx.")


def export_model(
    attempt: Attempt,
    cell: Cell,
    digests: Mapping[str, str],
    out: Path,
    evaluation: str | None,
    load_registry: Callable[[], Registry],
    int8_data: Callable[[Cell, int], "Dataset"] | None = None,
) -> list[Path]:
    """Export a cell, with the classifier of an evaluation. Returns the files written.

    With `int8_data`, which loads a cell's data set at an image size, the model is quantised and scored again.
    """
    check_out(out, bool(int8_data))
    if out.suffix.lower() == ".safetensors":
        chosen = named_classifier(attempt, cell, digests, evaluation) if evaluation else None
        return write_safetensors(read_parts(attempt, chosen), out)

    require_onnx("onnx", "onnxscript", *(["onnxruntime"] if int8_data else []))
    if evaluation:
        chosen = named_classifier(attempt, cell, digests, evaluation)
    else:
        evaluation, chosen = default_classifier(attempt, cell, digests)
        log.info("The classifier is %s.", f"'{evaluation}'" if evaluation else "the method's own")
    parts, registry = read_parts(attempt, chosen), load_registry()
    model = onnx_of(parts, cell, registry)
    if int8_data:
        from repro.deploy.int8 import quantised
        from repro.training.selection import select, select_whole

        dataset = int8_data(cell.on(chosen.dataset), int(parts.metadata["side"]))
        selection = (select_whole if chosen.dataset else select)(dataset, registry.settings(cell.settings))
        model, scores = quantised(model, dataset, selection)
        stored = evaluation_of(attempt, cell, evaluation, digests) if evaluation else None
        log.info("In int8 it has %s.", accuracy_in_words(metric_rows(scores)))
        if isinstance(stored, StoredEvaluation):
            log.info("Before, it had %s.", accuracy_in_words(stored.metrics))
    with atomic(out) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return [out]


def onnx_of(parts: Parts, cell: Cell, registry: Registry) -> "onnx.ModelProto":
    if not registry.knows(cell.settings["method"], cell.settings["backbone"]):
        raise InputError(
            f"{cell.name} was trained with a plugin, whose code ONNX needs. Give it with --plugin."
        )
    from repro.deploy.onnx_model import to_onnx  # imports torch

    return to_onnx(parts, registry)
