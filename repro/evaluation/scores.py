"""What an evaluation gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from torch import Tensor, nn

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
    """A held-out split's size and accuracies in per cent, and the test split's confusion matrix."""
    labels, classes = network.labels(network.held_out[split]), network.trainer.dataset.classes
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (labels, predictions.cpu().numpy()), 1)
    totals, hits = confusion.sum(1).tolist(), confusion.diagonal().tolist()
    by_class = {
        f"accuracy/{name}": 100 * hit / total
        for name, hit, total in zip(classes, hits, totals, strict=True)
        if total
    }
    values = {
        "accuracy": 100 * sum(hits) / len(labels),
        "balanced_accuracy": fmean(by_class.values()),
        "majority_accuracy": 100 * max(totals) / len(labels),
        "images": len(labels),
    }
    for true, predicted in np.argwhere(confusion) if split == "test" else ():
        values[f"confusion/{classes[true]}/{classes[predicted]}"] = confusion[true, predicted]
    return {(split, metric): float(value) for metric, value in (values | by_class).items()}


def classify(network: TrainedNetwork, model: nn.Module) -> dict[tuple[str, str], float]:
    """The held-out accuracies of a model that gives logits. It runs in fp32, as its export does."""
    values: dict[tuple[str, str], float] = {}
    for split, images in network.held_out.items():
        logits = network.outputs(model, images, fp32=True)
        values |= accuracies(network, split, logits.nan_to_num(0, 0, 0).argmax(1))
    return values
