"""Fine-tuning: supervised training of the whole backbone, from a linear probe (Kumar et al., 2022)."""

import copy
import math
from contextlib import suppress
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.evaluation.linear import fit_logistic, labelled_features
from repro.evaluation.network import CannotScoreError, Images, TrainedNetwork
from repro.evaluation.scores import Scores, classify
from repro.study.evaluations import Finetune
from repro.study.methods import SupervisedSettings
from repro.training.backbones import Encoder
from repro.training.graph import CaptureError
from repro.training.layers import GroupedBatchNorm
from repro.training.memory import step_bytes
from repro.training.methods.supervised import Supervised
from repro.training.trainer import Trainer
from repro.training.views import view_of

# How images reach the network is the cell's. How the network is trained is the evaluation's.
INHERITED = {"seed", "image_size", "pixel_mean", "pixel_std", "pipeline", "precision", "workers"}
OWN = {"epochs", "lr", "weight_decay", "transforms", "crop_min_area"}
# With few labels a weak penalty gives weights so large that the first gradients wreck the backbone.
PENALTY_PER_LABEL = 1.0
VARIANCE_FLOOR = 1e-12


class StandardisedHead(nn.Module):
    """A linear classifier of features that are standardised over each batch.

    A probe's weights are large wherever a feature varies little. Were the statistics fixed, the shift that a
    step gives to every image's features would swamp the differences between them.
    """

    def __init__(self, probe: nn.Linear, features: Tensor) -> None:
        super().__init__()
        mean, spread = _statistics(features)
        self.weight = nn.Parameter(probe.weight.detach() * spread)
        self.bias = nn.Parameter(probe(mean).detach())

    def forward(self, features: Tensor) -> Tensor:
        mean, spread = _statistics(features.float())
        return functional.linear((features - mean) / spread, self.weight, self.bias)

    @torch.no_grad()
    def folded(self, features: Tensor) -> nn.Linear:
        """The plain layer that standardises by these features' statistics."""
        mean, spread = _statistics(features)
        layer = nn.Linear(self.weight.shape[1], len(self.weight), device=features.device)
        # A feature that does not vary here has no scale, and new images must not be judged by it.
        layer.weight.copy_((self.weight / spread).where(spread**2 > 2 * VARIANCE_FLOOR, 0))
        layer.bias.copy_(self.bias - layer.weight @ mean)
        return layer


def _statistics(features: Tensor) -> tuple[Tensor, Tensor]:
    return features.mean(0), (features.var(0, correction=0) + VARIANCE_FLOOR).sqrt()


def score(network: TrainedNetwork, asked: Finetune) -> Scores:
    cell = network.trainer
    labelled = network.draw(asked, cell.selection.subset, cell.selection.labelled)
    labels, classes = len(labelled.rows), len(cell.dataset.classes)
    if labels < 2:
        raise CannotScoreError("it needs at least two labelled images")
    settings = SupervisedSettings(
        method="supervised",
        optimiser="adamw",
        batch_size=min(asked.batch_size, labels),
        **cell.settings.model_dump(include=INHERITED),
        **asked.model_dump(include=OWN),
    )
    encoder = _adapted_copy(network, labelled)
    method = Supervised(encoder, settings, classes)
    features, targets = labelled_features(network, encoder, labelled)
    head = StandardisedHead(fit_logistic(features, targets, classes, PENALTY_PER_LABEL * labels), features)
    method.register_module("classifier", head)

    selection = replace(cell.selection, pool=labelled.rows, labelled=labelled.rows)
    trainer = Trainer(method, cell.dataset, selection, cell.device)
    if trainer.wants_graph:
        with suppress(CaptureError):
            trainer.capture()
    for epoch in range(1, asked.epochs + 1):
        if not math.isfinite(trainer.train_epoch(epoch, network.after_batch)):
            raise CannotScoreError(f"its loss stopped being finite in epoch {epoch}; try a lower lr")
    tuned = replace(network, trainer=trainer)
    classifier = head.folded(labelled_features(tuned, encoder, labelled)[0])
    return Scores(
        classify(tuned, nn.Sequential(encoder, classifier)),
        labelled.rows,
        fitted=encoder.state_dict(prefix="encoder.") | classifier.state_dict(prefix="classifier."),
        peak_training_bytes=lambda: step_bytes(trainer),
    )


def _adapted_copy(network: TrainedNetwork, labelled: Images) -> Encoder:
    """A trainable copy of the encoder, whose batch norms have the labelled images' statistics.

    Training normalises by those, so a classifier fitted under any others would be wrong from the first step.
    """
    encoder = cast(Encoder, copy.deepcopy(network.trainer.method.evaluated()).requires_grad_(True))
    norms = {
        module: module.momentum
        for module in encoder.modules()
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
    }
    for norm in norms:
        if isinstance(norm, GroupedBatchNorm):
            norm.groups = 1
    seen = 0
    for (images,) in network.batches(nn.Identity(), labelled, [view_of(network.trainer.settings)], fp32=True):
        if len(images) > 1:
            seen += len(images)
            for norm in norms:
                norm.momentum = len(images) / seen  # a running mean in which every image weighs the same
            with torch.no_grad():
                encoder.train()(images)
    for norm, momentum in norms.items():
        norm.momentum = momentum
    return encoder.eval()
