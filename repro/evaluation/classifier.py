"""The classifier that a method trained itself."""

from torch import nn

from repro.evaluation.network import TrainedNetwork
from repro.evaluation.scores import Scores, classify
from repro.study.evaluations import Classifier


def score(network: TrainedNetwork, asked: Classifier) -> Scores:
    # The head was trained on this encoder, and not on a weight average of it.
    model = nn.Sequential(network.trainer.method.encoder, network.head("classifier"))
    return Scores(classify(network, model))
