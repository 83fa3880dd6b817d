"""A cell's normalisation, backbone and classifier as one ONNX file."""

import json
import logging
import warnings

import onnx
import torch
from torch import Tensor, nn

from repro.deploy.parts import Parts
from repro.evaluation.logistic import UnitLinear
from repro.study.registry import Registry
from repro.study.settings import NORMALISATION
from repro.training.augment.geometry import Resize
from repro.training.catalog import build_method


class Model(nn.Module):
    """RGB images [N, 3, side, side], from 0 to 1, to each class's logit, or with no classes to features."""

    mean: Tensor
    std: Tensor

    def __init__(self, parts: Parts, registry: Registry) -> None:
        super().__init__()
        classes = len(json.loads(parts.metadata["classes"]))
        values = json.loads(parts.metadata["settings"]) | {"weights": None, "weights_prefix": None}
        if used := {name: json.loads(parts.metadata[name]) for name in parts.metadata.keys() & NORMALISATION}:
            values |= used | {"stated_normalisation": True}
        settings = registry.settings(values)
        method = build_method(settings, classes or 1, registry, load_weights=False)
        self.side, size = int(parts.metadata["side"]), settings.image_size
        # A built-in data set is kept at its own size, and the pipeline scales it.
        self.resize = Resize(self.side, size) if self.side != size else None
        for name, values in (("mean", method.options.pixel_mean), ("std", method.options.pixel_std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1))
        self.encoder = method.encoder
        layer = UnitLinear if "classifier.power" in parts.tensors else nn.Linear
        self.classifier = layer(self.encoder.width, classes) if classes else nn.Identity()
        if parts.own_classifier:
            self.classifier = method.classifier  # type: ignore[assignment]
        tensors = {name: torch.from_numpy(tensor) for name, tensor in parts.tensors.items()}
        self.encoder.load_state_dict({name: tensors[name] for name in self.encoder.state_dict()})
        self.classifier.load_state_dict({n: tensors[f"classifier.{n}"] for n in self.classifier.state_dict()})

    def forward(self, images: Tensor) -> Tensor:
        if self.resize:
            weights = self.resize.weights[0]
            # Rounded to whole levels after each pass, as in both pipelines.
            across = (255 * images @ weights.T + 0.5).floor()
            images = (weights @ across + 0.5).floor() / 255
        return self.classifier(self.encoder((images - self.mean) / self.std))


def to_onnx(parts: Parts, registry: Registry) -> onnx.ModelProto:
    model = Model(parts, registry).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            model,
            (torch.zeros(2, 3, model.side, model.side),),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program
    program.model.graph.metadata_props.clear()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which name the folders of this machine
    program.model.metadata_props.update(parts.metadata)
    return program.model_proto
