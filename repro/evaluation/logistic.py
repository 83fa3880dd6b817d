"""Logistic regression on features, and choosing how to fit it by cross-validation."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.evaluation.network import with_progress

MOST_ITERATIONS = 1000
GRADIENT_TOLERANCE = 1e-3  # of the penalty's weight in the mean loss, which sets how flat the optimum is
ABSENT_LOGIT = -1e9  # of a class that had no label, so that it is never predicted
POWERS = {"root": 0.5, "unit": 1.0}
FOLDS = 5
FOLD_TOLERANCE = 0.1  # as GRADIENT_TOLERANCE; a rough fit is enough to rank the choices
# Cross-validation fits dozens of times, and more labels than this hardly change what it chooses.
MOST_FOLDED_LABELS = 1000


class UnitLinear(nn.Linear):
    """A linear layer that first raises each feature's size to `power`, and scales the vector to length 1.

    A power of 0.5 keeps a few large features from outweighing the rest (Perronnin et al., 2010).
    """

    power: Tensor

    def __init__(self, width: int, classes: int, power: float = 1.0) -> None:
        super().__init__(width, classes)
        self.register_buffer("power", torch.tensor(power))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(_unit(features, self.power))


def _unit(features: Tensor, power: float | Tensor) -> Tensor:
    return functional.normalize(features.sign() * features.abs() ** power)


def fit(
    features: Tensor,
    labels: Tensor,
    classes: int,
    normalisation: str,
    penalties: Sequence[float],
    tolerance: float = GRADIENT_TOLERANCE,
) -> Iterator[nn.Linear]:
    """For each penalty, the layer that minimises summed cross-entropy + penalty / 2 * |W|^2.

    The normalisation is part of the layer, which therefore takes the features as they are.
    """
    present, targets = labels.unique(return_inverse=True)
    features, width = features.double(), features.shape[1]
    if normalisation in POWERS:
        features = _unit(features, POWERS[normalisation])
        mean, scale = features.mean(0), features.new_ones(width)
    else:
        mean, spread = features.mean(0), features.std(0, correction=0)
        # A feature that varies by rounding alone would be blown up into noise.
        scale = spread.reciprocal().where(spread > 1e-6 * mean.abs().clamp(min=1e-12), 0)
    scores, lengths, axes = torch.linalg.svd((features - mean) * scale, full_matrices=False)
    for penalty in penalties:
        # The same problem in whitened coordinates, without which correlated features take many more steps.
        stretch = ((lengths.square() + 10 * penalty) / len(labels)).rsqrt()
        weight, bias = _minimise(
            scores * lengths * stretch, targets, stretch, penalty / len(labels), tolerance
        )
        folded = (weight.T * stretch) @ axes * scale
        power = POWERS.get(normalisation)
        layer = UnitLinear(width, classes, power) if power else nn.Linear(width, classes)
        layer.to(features.device).requires_grad_(False)
        layer.weight.zero_()[present] = folded.float()
        layer.bias.fill_(ABSENT_LOGIT)[present] = (bias - folded @ mean).float()
        yield layer


def _minimise(
    inputs: Tensor, targets: Tensor, stretch: Tensor, penalty: float, tolerance: float
) -> tuple[Tensor, Tensor]:
    """The weight and bias with the least mean cross-entropy + penalty / 2 * |stretch * weight|^2."""
    classes = int(targets.max()) + 1
    weight = inputs.new_zeros(inputs.shape[1], classes, requires_grad=True)
    bias = inputs.new_zeros(classes, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weight, bias],
        max_iter=MOST_ITERATIONS,
        tolerance_grad=tolerance * min(1, penalty),
        tolerance_change=1e-12,
        history_size=20,
        line_search_fn="strong_wolfe",
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        loss = functional.cross_entropy(torch.addmm(bias, inputs, weight), targets)
        loss = loss + penalty / 2 * (weight * stretch[:, None]).square().sum()
        loss.backward()
        return loss

    optimiser.step(objective)
    return weight.detach(), bias.detach()


def choose(
    features: Tensor, labels: Tensor, classes: int, penalties: Mapping[str, Sequence[float]]
) -> tuple[str, float]:
    """The normalisation and penalty that best predict labels left out of the fit. Of equals, the first.

    They are judged by the Brier score, since the accuracy on a hundred labels moves in steps that are larger
    than the differences between them. Every prefix of the labels must be stratified.
    """
    errors = {(name, penalty): 0.0 for name, own in penalties.items() for penalty in own}
    most = max(MOST_FOLDED_LABELS, FOLDS * classes)
    features, labels = features[:most], labels[:most]
    members = functional.one_hot(labels, classes)
    folds = (members.cumsum(0) * members).sum(1) % FOLDS
    folds[members.sum(0)[labels] == 1] = -1  # a class's only label is never left out
    used = folds[folds >= 0].unique().tolist() if len(errors) > 1 else []
    for fold in with_progress(used, len(used), "Cross-validating", "folds"):
        out = folds == fold
        for name, own in penalties.items():
            layers = fit(features[~out], labels[~out], classes, name, own, FOLD_TOLERANCE)
            for penalty, layer in zip(own, layers, strict=True):
                errors[name, penalty] += (
                    (layer(features[out]).softmax(1) - members[out]).square().sum().item()
                )
    return min(errors, key=errors.__getitem__)
