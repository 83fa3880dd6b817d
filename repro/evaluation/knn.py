"""Weighted kNN (Wu et al., 2018): the nearest labelled images vote on each held-out one."""

from collections.abc import Iterable

import torch
from torch import Tensor

from repro.evaluation.metrics import BANK_BLOCK, QUERY_BLOCK, unit
from repro.evaluation.network import Images, TrainedNetwork
from repro.evaluation.scores import Scores, accuracies
from repro.study.evaluations import Knn


def knn_predict(
    queries: Tensor, bank: Tensor, labels: Tensor, classes: int, k: int, temperature: float
) -> Tensor:
    """The k nearest by cosine vote with weight exp(similarity / temperature). Memory is one block's worth.

    A broken network's NaN features count as zeros, so it predicts one class for everything.
    """
    queries, bank = (unit(features).nan_to_num(0, 0, 0) for features in (queries, bank))
    predictions = []
    for block in queries.split(QUERY_BLOCK):
        best, voters = block.new_empty(len(block), 0), labels.new_empty(len(block), 0)
        for part, part_labels in zip(bank.split(BANK_BLOCK), labels.split(BANK_BLOCK), strict=True):
            similarity, nearest = (block @ part.T).topk(min(k, len(part)), dim=1)
            similarity, voters = (
                torch.cat([best, similarity], 1),
                torch.cat([voters, part_labels[nearest]], 1),
            )
            best, kept = similarity.topk(min(k, similarity.shape[1]), dim=1)
            voters = voters.gather(1, kept)
        weights = ((best - best[:, :1]) / temperature).exp()  # shifted, so that a low temperature is safe
        predictions.append(block.new_zeros(len(block), classes).scatter_add_(1, voters, weights).argmax(1))
    return torch.cat(predictions)


def _bank(network: TrainedNetwork, asked: Knn) -> Images:
    selection, settings = network.trainer.selection, network.trainer.settings
    if (asked.bank or settings.knn_bank) == "full":
        everything = selection.train[: settings.max_images]
        return network.draw(asked, everything, everything)
    return network.draw(asked, selection.subset, selection.labelled)


def score(network: TrainedNetwork, asked: Knn, splits: Iterable[str] | None = None) -> Scores:
    """Score the held-out splits, or those named. The features are in the cell's precision."""
    trainer, bank = network.trainer, _bank(network, asked)
    settings, features = trainer.settings, network.features(bank, fp32=False)
    labels = torch.from_numpy(network.labels(bank)).to(trainer.device)
    k, temperature = asked.k or settings.knn_k, asked.temperature or settings.knn_temperature
    scores = Scores(labelled=bank.rows)
    for split in splits or network.held_out:
        queries = network.features(network.held_out[split], fp32=False)
        predictions = knn_predict(queries, features, labels, len(trainer.dataset.classes), k, temperature)
        scores.values |= accuracies(network, split, predictions)
    return scores
