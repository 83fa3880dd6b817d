"""Fine-tuning: supervised training of the whole backbone, from a linear probe (Kumar et al., 2022)."""

import copy
import math
from contextlib import suppress
from dataclasses import replace
from typing import cast

import torch
from torch import nn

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
    known = labelled_features(network, encoder, labelled)
    method.classifier = fit_logistic(*known, classes, PENALTY_PER_LABEL * labels)

    selection = replace(cell.selection, pool=labelled.rows, labelled=labelled.rows)
    trainer = Trainer(method, cell.dataset, selection, cell.device)
    if trainer.wants_graph:
        with suppress(CaptureError):
            trainer.capture()
    for epoch in range(1, asked.epochs + 1):
        if not math.isfinite(trainer.train_epoch(epoch, network.after_batch)):
            raise CannotScoreError(f"its loss stopped being finite in epoch {epoch}; try a lower lr")
    return Scores(
        classify(replace(network, trainer=trainer), nn.Sequential(encoder, method.classifier)),
        labelled.rows,
        fitted=method.state_dict(),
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
