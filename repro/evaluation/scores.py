"""What an evaluation gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from repro.evaluation.network import TrainedNetwork


@dataclass
class Scores:
    values: dict[tuple[str, str], float] = field(default_factory=dict)  # by split and metric
    labelled: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # the rows it was fitted to
    validation_labels: int = 0  # those that it chose on
    fitted: dict[str, Tensor] = field(default_factory=dict)  # named classifier.* and, if trained, encoder.*
    # Asked once the meter has stopped, since finding it out can take a step.
    peak_training_bytes: Callable[[], int | None] = lambda: None
    notes: list[str] = field(default_factory=list)


def accuracies(network: TrainedNetwork, split: str, predictions: Tensor) -> dict[tuple[str, str], float]:
    """A held-out split's accuracy in per cent, and that of each class that it has as `accuracy/CLASS`."""
    labels, classes = network.labels(network.held_out[split]), network.trainer.dataset.classes
    right = predictions.cpu().numpy() == labels
    totals = np.bincount(labels, minlength=len(classes)).tolist()
    hits = np.bincount(labels[right], minlength=len(classes)).tolist()
    values = {(split, "accuracy"): 100 * sum(hits) / len(labels)}
    for name, hit, total in zip(classes, hits, totals, strict=True):
        if total:
            values[split, f"accuracy/{name}"] = 100 * hit / total
    return values


def classify(network: TrainedNetwork, model: nn.Module) -> dict[tuple[str, str], float]:
    """The held-out accuracies of a model that gives logits. It runs in fp32, as its export does."""
    values: dict[tuple[str, str], float] = {}
    for split, images in network.held_out.items():
        logits = network.outputs(model, images, fp32=True)
        values |= accuracies(network, split, logits.nan_to_num(0, 0, 0).argmax(1))
    return values
