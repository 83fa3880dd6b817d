"""A linear probe: logistic regression on the features of the frozen backbone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.evaluation.network import CannotScoreError, Images, TrainedNetwork
from repro.evaluation.scores import Scores, accuracies
from repro.study.evaluations import Linear

MOST_ITERATIONS = 1000
GRADIENT_TOLERANCE = 1e-3  # of the penalty's weight in the mean loss, which sets how flat the optimum is
ABSENT_LOGIT = -1e9  # of a class that had no label, so that it is never predicted


def fit_logistic(features: Tensor, labels: Tensor, classes: int, penalty: float) -> nn.Linear:
    """Minimise summed cross-entropy + penalty / 2 * |W|^2 over standardised features, by L-BFGS.

    The standardisation is folded into the layer, which therefore takes the features as they are.
    """
    present, targets = labels.unique(return_inverse=True)
    features = features.double()
    mean, spread = features.mean(0), features.std(0, correction=0)
    # A feature that varies by rounding alone would be blown up into noise.
    scale = spread.reciprocal().where(spread > 1e-6 * mean.abs().clamp(min=1e-12), 0)
    standard = (features - mean) * scale
    # The same problem in whitened coordinates, without which correlated features take many more steps.
    variances, axes = torch.linalg.eigh(standard.T @ standard / len(labels))
    lengths = (variances.clamp(min=0) + 10 * penalty / len(labels)).rsqrt()
    basis = axes * lengths
    inputs = standard @ basis

    weight = features.new_zeros(features.shape[1], len(present), requires_grad=True)
    bias = features.new_zeros(len(present), requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weight, bias],
        max_iter=MOST_ITERATIONS,
        tolerance_grad=GRADIENT_TOLERANCE * min(1, penalty / len(labels)),
        tolerance_change=1e-12,
        history_size=20,
        line_search_fn="strong_wolfe",
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        loss = functional.cross_entropy(torch.addmm(bias, inputs, weight), targets)
        loss = loss + penalty / (2 * len(labels)) * (weight * lengths[:, None]).square().sum()
        loss.backward()
        return loss

    optimiser.step(objective)
    layer = nn.Linear(features.shape[1], classes, device=features.device)
    with torch.no_grad():
        folded = (basis @ weight).T * scale
        layer.weight.zero_()[present] = folded.float()
        layer.bias.fill_(ABSENT_LOGIT)[present] = (bias - folded @ mean).float()
    return layer


def labelled_features(network: TrainedNetwork, encoder: nn.Module, images: Images) -> tuple[Tensor, Tensor]:
    """An encoder's features in fp32, and their labels. A broken network's features are zeros."""
    features = network.outputs(encoder, images, fp32=True)
    if not features.norm().isfinite():
        features = torch.zeros_like(features)
    return features, torch.from_numpy(network.labels(images)).to(features.device)


def score(network: TrainedNetwork, asked: Linear) -> Scores:
    selection, held_out = network.trainer.selection, network.held_out
    labelled = network.draw(asked, selection.subset, selection.labelled)
    if len(asked.penalty) > 1 and "validation" not in held_out:
        raise CannotScoreError("it has several penalties, and no validation images to choose among them")
    encoder = network.trainer.method.evaluated()
    known, classes = labelled_features(network, encoder, labelled), len(network.trainer.dataset.classes)
    layers = {
        penalty: fit_logistic(*known, classes, penalty) for penalty in sorted(asked.penalty, reverse=True)
    }
    features = {split: network.outputs(encoder, images, fp32=True) for split, images in held_out.items()}

    @torch.no_grad()
    def measure(penalty: float, split: str) -> dict[tuple[str, str], float]:
        return accuracies(network, split, layers[penalty](features[split]).nan_to_num(0, 0, 0).argmax(1))

    scores, chosen = Scores(labelled=labelled.rows), asked.penalty[0]
    if len(layers) > 1:
        # Of equals, the first is the strongest penalty.
        chosen = max(layers, key=lambda penalty: measure(penalty, "validation")["validation", "accuracy"])
        scores.validation_labels = len(selection.validation)
        scores.values["validation", "penalty"] = chosen
    for split in held_out:
        scores.values |= measure(chosen, split)
    scores.fitted = layers[chosen].state_dict(prefix="classifier.")
    return scores
