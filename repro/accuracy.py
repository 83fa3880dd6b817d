"""What a classifier's predictions come to. Imports no torch, so that `predict` can use it."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np


def accuracy_metrics(labels: np.ndarray, predictions: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """The accuracies in per cent, the number of images, and the entries of the confusion matrix above 0."""
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (labels, predictions), 1)
    totals, hits = confusion.sum(1).tolist(), confusion.diagonal().tolist()
    by_class = {
        f"accuracy/{name}": 100 * hit / total
        for name, hit, total in zip(classes, hits, totals, strict=True)
        if total
    }
    return {
        "accuracy": 100 * sum(hits) / len(labels),
        "balanced_accuracy": fmean(by_class.values()),
        "majority_accuracy": 100 * max(totals) / len(labels),
        "images": len(labels),
        **by_class,
        **{f"confusion/{classes[a]}/{classes[b]}": int(confusion[a, b]) for a, b in np.argwhere(confusion)},
    }


def in_words(metrics: Mapping[str, float]) -> str:
    """The accuracy, with what is needed to judge it. Earlier releases stored the accuracy alone."""
    words = f"accuracy {metrics['accuracy']:.2f}%"
    if "balanced_accuracy" in metrics:
        words += f" (balanced {metrics['balanced_accuracy']:.2f}%)"
    if metrics["accuracy"] <= metrics.get("majority_accuracy", -1):
        words += ", which naming the commonest class would reach"
    return words
