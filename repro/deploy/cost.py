"""What it costs to use a finished cell's model on one image."""

import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from repro.deploy.export import onnx_of
from repro.deploy.extras import require_onnx
from repro.deploy.parts import WITH_CLASSIFIER, named_classifier, read_parts
from repro.store.attempts import Attempt
from repro.study.plan import Cell
from repro.study.registry import Registry

if TYPE_CHECKING:
    from repro.deploy.predict import Cost


def inference_cost(
    attempt: Attempt,
    cell: Cell,
    digests: Mapping[str, str],
    evaluation: str,
    load_registry: Callable[[], Registry],
    seconds: float,
) -> "Cost":
    """Export the model, and meter it on this machine as `repro predict` does, on an image of noise.

    A kNN cannot be exported, so its cost is that of the backbone alone.
    """
    require_onnx("onnx", "onnxscript", "onnxruntime")
    from repro.deploy.predict import Classifier

    if evaluation in cell.evaluations and cell.evaluations[evaluation].kind in WITH_CLASSIFIER:
        parts = read_parts(attempt, named_classifier(attempt, cell, digests, evaluation))
    else:
        parts = read_parts(attempt)
        side = json.loads(parts.metadata["settings"])["image_size"]
        parts = replace(
            parts, metadata=parts.metadata | {"classes": "[]", "side": str(side), "bit_depth": "16"}
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(onnx_of(parts, cell, load_registry()).SerializeToString())
        model = Classifier(path)
    noise = np.random.default_rng(0).integers(256, size=(1, model.side, model.side, 3), dtype=np.uint8)
    return model.cost(noise, seconds)
