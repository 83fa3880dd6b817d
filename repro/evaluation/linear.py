"""A linear probe: logistic regression on the features of the frozen backbone."""

from itertools import product

import torch
from torch import Tensor

from repro.evaluation import logistic
from repro.evaluation.network import TrainedNetwork
from repro.evaluation.scores import Scores, accuracies
from repro.study.evaluations import Linear


def turns(letters: str) -> list[tuple[bool, int]]:
    """Each mirroring and number of quarter turns that these transforms make, the unchanged image first.

    A vertical flip is a mirroring and half a turn.

    >>> turns("f")
    [(False, 0), (True, 2)]
    """
    draws = (range(number if letter in letters else 1) for letter, number in (("e", 2), ("f", 2), ("g", 4)))
    return sorted({(e != f, (2 * f + g) % 4) for e, f, g in product(*draws)})


def _finite(features: Tensor) -> Tensor:
    """A broken network's features count as zeros."""
    return features if features.norm().isfinite() else torch.zeros_like(features)


def score(network: TrainedNetwork, asked: Linear) -> Scores:
    selection, classes = network.trainer.selection, len(network.trainer.dataset.classes)
    labelled = network.draw(asked, selection.subset, selection.labelled)
    labels = torch.from_numpy(network.labels(labelled)).to(network.trainer.device)
    views = [_finite(network.features(labelled, True, turn)) for turn in turns(asked.transforms or "")]
    normalisation, penalty = logistic.choose(views[0], labels, classes, asked.penalties)
    # An image's turns share its weight, so the penalty means the same with any transforms.
    (layer,) = logistic.fit(
        torch.cat(views), labels.repeat(len(views)), classes, normalisation, [penalty * len(views)]
    )

    scores = Scores(labelled=labelled.rows, fitted=layer.state_dict(prefix="classifier."))
    if "cross_validation" in asked.computes:
        scores.values["validation", "penalty"] = penalty
        scores.notes.append(f"Its normalisation is {normalisation}, and its penalty {penalty:g}.")
    for split, images in network.held_out.items():
        logits = layer(network.features(images, fp32=True))
        scores.values |= accuracies(network, split, logits.nan_to_num(0, 0, 0).argmax(1))
    return scores
