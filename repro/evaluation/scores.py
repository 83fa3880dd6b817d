"""What an evaluation gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from repro.accuracy import accuracy_metrics
from repro.evaluation.network import TrainedNetwork


@dataclass
class Scores:
    values: dict[tuple[str, str], float] = field(default_factory=dict)  # by split and metric
    labelled: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # the rows it was fitted to
    fitted: dict[str, Tensor] = field(default_factory=dict)  # named classifier.* and, if trained, encoder.*
    # Asked once the meter has stopped, since finding it out can take a step.
    peak_training_bytes: Callable[[], int | None] = lambda: None
    notes: list[str] = field(default_factory=list)


def accuracies(network: TrainedNetwork, split: str, predictions: Tensor) -> dict[tuple[str, str], float]:
    """A held-out split's metrics. Only the test split keeps its confusion matrix."""
    labels, classes = network.labels(network.held_out[split]), network.trainer.dataset.classes
    return {
        (split, metric): float(value)
        for metric, value in accuracy_metrics(labels, predictions.cpu().numpy(), classes).items()
        if split == "test" or not metric.startswith("confusion/")
    }


def classify(network: TrainedNetwork, model: nn.Module) -> dict[tuple[str, str], float]:
    """The held-out accuracies of a model that gives logits. It runs in fp32, as its export does."""
    values: dict[tuple[str, str], float] = {}
    for split, images in network.held_out.items():
        logits = network.outputs(model, images, fp32=True)
        values |= accuracies(network, split, logits.nan_to_num(0, 0, 0).argmax(1))
    return values
