"""Fine-tuning: supervised training of the whole backbone, with a new linear classifier."""

import copy
import math
from contextlib import suppress
from dataclasses import replace
from typing import cast

from torch import Tensor, nn
from torch.nn import functional

from repro.evaluation.network import CannotScoreError, TrainedNetwork, with_progress
from repro.evaluation.scores import Scores, classify
from repro.study.evaluations import Finetune
from repro.study.methods import SupervisedSettings
from repro.training.backbones import Encoder
from repro.training.graph import CaptureError
from repro.training.layers import GroupedBatchNorm
from repro.training.memory import step_bytes
from repro.training.methods.base import Batch
from repro.training.methods.supervised import Supervised
from repro.training.precision import full_precision
from repro.training.trainer import Trainer

# How images reach the network is the cell's. How the network is trained is the evaluation's.
INHERITED = {"seed", "image_size", "pixel_mean", "pixel_std", "pipeline", "precision", "workers"}
OWN = {"epochs", "weight_decay", "transforms", "crop_min_area"}
WARMUP_SHARE = 0.2  # of the epochs; the new classifier's first gradients would wreck the backbone
LABEL_SMOOTHING = 0.1
LR = 1e-3
LAYER_NORM_LR = 5e-5  # the other rate erases what a pretrained transformer has learnt


class Smoothed(Supervised):
    def forward(self, batch: Batch) -> Tensor:
        logits = self.classifier(self.encoder(batch.views[0]))
        return full_precision(functional.cross_entropy)(logits, batch.labels, label_smoothing=LABEL_SMOOTHING)


def score(network: TrainedNetwork, asked: Finetune) -> Scores:
    cell = network.trainer
    labelled = network.draw(asked, cell.selection.subset, cell.selection.labelled)
    if len(labelled.rows) < 2:
        raise CannotScoreError("it needs at least two labelled images")
    layer_norms = any(isinstance(module, nn.LayerNorm) for module in cell.method.evaluated().modules())
    settings = SupervisedSettings(
        method="supervised",
        optimiser="adamw",
        lr=asked.lr or (LAYER_NORM_LR if layer_norms else LR),
        batch_size=min(asked.batch_size, len(labelled.rows)),
        warmup_epochs=round(WARMUP_SHARE * asked.epochs),
        **cell.settings.model_dump(include=INHERITED),
        **asked.model_dump(include=OWN),
    )
    encoder = cast(Encoder, copy.deepcopy(cell.method.evaluated()).requires_grad_(True))
    for module in encoder.modules():
        if isinstance(module, GroupedBatchNorm):
            module.groups = 1
    method = Smoothed(encoder, settings, len(cell.dataset.classes))

    selection = replace(cell.selection, pool=labelled.rows, labelled=labelled.rows)
    trainer = Trainer(method, cell.dataset, selection, cell.device, cell.fastest)
    if trainer.wants_graph:
        with suppress(CaptureError):
            trainer.capture()
    for epoch in with_progress(range(1, asked.epochs + 1), asked.epochs, "Fine-tuning", "epochs"):
        if not math.isfinite(trainer.train_epoch(epoch, network.after_batch)):
            raise CannotScoreError(f"its loss stopped being finite in epoch {epoch}; try a lower lr")
    return Scores(
        classify(TrainedNetwork(trainer, network.after_batch), nn.Sequential(encoder, method.classifier)),
        labelled.rows,
        fitted=method.state_dict(),
        peak_training_bytes=lambda: step_bytes(trainer),
    )
