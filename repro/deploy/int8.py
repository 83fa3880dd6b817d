"""An ONNX model with 8-bit weights, and its accuracy, which may be well below the original's."""

import json
import logging
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from repro.accuracy import accuracy_metrics
from repro.data.dataset import Dataset, Split
from repro.data.progress import Progress
from repro.deploy.predict import BATCH_IMAGES, Classifier, as_input
from repro.training.pipelines.images import stored_images
from repro.training.selection import Selection

CALIBRATION_IMAGES = 128
CALIBRATION_BATCH = 8  # every activation of a batch is held at once


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self.batches = iter(np.array_split(images, -(-len(images) // CALIBRATION_BATCH)))

    def get_next(self) -> dict[str, np.ndarray] | None:
        batch = next(self.batches, None)
        return None if batch is None else {"images": as_input(batch)}


def quantised(
    model: onnx.ModelProto, dataset: Dataset, selection: Selection
) -> tuple[onnx.ModelProto, dict[tuple[str, str], float]]:
    """The model in 8 bits, and its scores, which its metadata also has. No label is used to make it.

    Convolutions have fixed ranges, found on training images. Matrix products find theirs for each input,
    since a transformer's few large activations would waste a fixed one. The classifier stays as it is.
    """
    about = {entry.key: entry.value for entry in model.metadata_props} | {"int8": "true"}
    kinds = {node.op_type for node in model.graph.node}
    # The products before the first convolution scale the image, and the last node is the classifier.
    first = next((index for index, node in enumerate(model.graph.node) if node.op_type == "Conv"), 0)
    spared = [node.name for node in [*model.graph.node[:first], model.graph.node[-1]]]
    # With a 7-bit range, sums cannot saturate on processors that lack VNNI, so all give the same answers.
    options = {"per_channel": True, "reduce_range": True, "nodes_to_exclude": spared}
    logging.disable(logging.WARNING)  # onnxruntime gives its advice to the root logger
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            del model.graph.value_info[:]  # onnxruntime infers the shapes again, and refuses any difference
            onnx.save(model, path)
            if "Conv" in kinds:
                images = _Calibration(stored_images(dataset)["train"][selection.pool[:CALIBRATION_IMAGES]])
                unsigned = quantization.QuantType.QUInt8
                quantization.quantize_static(
                    path, path, images, op_types_to_quantize=["Conv"], activation_type=unsigned, **options
                )
            quantization.quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], **options)
            model = onnx.load(path)
            onnx.helper.set_model_props(model, about)
            onnx.save(model, path)
            classifier = Classifier(path)
    finally:
        logging.disable(logging.NOTSET)
    held_out = {
        "validation": (getattr(dataset, selection.validation_split), selection.validation),
        "test": (dataset.test, selection.test),
    }
    scores = {name: _score(classifier, name, *both) for name, both in held_out.items() if len(both[1])}
    onnx.helper.set_model_props(model, about | {"scores": json.dumps(scores)})
    return model, {(split, metric): value for split in scores for metric, value in scores[split].items()}


def _score(classifier: Classifier, name: str, split: Split, rows: np.ndarray) -> dict[str, float]:
    predictions = []
    with closing(
        Progress(f"Scoring the quantised model on the {name} images", "images", len(rows))
    ) as progress:
        for batch in np.array_split(rows, -(-len(rows) // BATCH_IMAGES)):
            predictions.append(classifier.logits(split.images[batch]).argmax(1))
            progress.update(len(batch))
    metrics = accuracy_metrics(split.labels[rows], np.concatenate(predictions), classifier.classes)
    return {metric: value for metric, value in metrics.items() if "/" not in metric}
