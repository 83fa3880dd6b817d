"""CCSSL on FixMatch: pseudo-labels, and contrast weighted by their confidence.

Yang et al., "Class-Aware Contrastive Semi-Supervised Learning", CVPR 2022, arXiv:2203.02261.
"""

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.study.methods import CCSSLSettings
from repro.training.augment.recipe import Cutout, Flip, PadCrop, RandAugment, View
from repro.training.layers import frozen_copy, mlp, update_ema
from repro.training.losses import loss_scale, weighted_contrast
from repro.training.methods.base import Batch, Method
from repro.training.precision import full_precision
from repro.training.views import augmented_view, view_of


@full_precision
def ccssl_loss(
    logits: Tensor, labels: Tensor, weak: Tensor, strong: Tensor, z: Tensor, options: CCSSLSettings
) -> Tensor:
    """`weak` and `strong` are unlabelled images' logits; `z` stacks their strong and colour projections."""
    confidence, guess = weak.detach().softmax(1).max(1)
    confident = confidence >= options.confidence_threshold
    consistency = (functional.cross_entropy(strong, guess, reduction="none") * confident).mean()

    # An image's other view weighs 1; another image with the same pseudo-label weighs q_i q_j.
    weights = torch.outer(confidence, confidence) * (guess[:, None] == guess)
    weights = weights.masked_fill(torch.eye(len(weak), dtype=torch.bool, device=weak.device), 1)
    contrast = weighted_contrast(z, weights.repeat(2, 2), options.temperature)
    return (
        functional.cross_entropy(logits, labels)
        + options.unlabelled_weight * consistency
        + options.contrastive_weight * loss_scale(options.temperature, options.base_temperature) * contrast
    )


class CCSSL(Method):
    Options = CCSSLSettings
    options: CCSSLSettings
    steps: Tensor

    def build(self) -> None:
        self.classifier = nn.Linear(self.encoder.width, self.classes)
        self.projector = mlp(self.encoder.width, self.options.projector_hidden, self.options.projector_dim)
        self.average = frozen_copy(self.encoder)
        self.register_buffer("steps", torch.zeros(()))

    def views(self) -> list[list[View]]:
        size = self.options.image_size
        weak = view_of(self.options, Flip(), PadCrop(size // 8))
        strong = view_of(self.options, *weak.ops, RandAugment(), Cutout(size // 2, inclusive=True))
        colour = augmented_view(self.options)
        if not self.options.normalise_colour_view:
            colour = dataclasses.replace(colour, mean=(0, 0, 0), std=(1, 1, 1))
        return [[weak, strong, colour], [weak]]

    def forward(self, unlabelled: Batch, labelled: Batch) -> Tensor:
        views = labelled.views + unlabelled.views
        known, weak, strong, colour = self.encoder(torch.cat(views)).split([len(view) for view in views])
        logits = [self.classifier(features) for features in (known, weak, strong)]
        z = self.projector(torch.cat([strong, colour]))
        return ccssl_loss(logits[0], labelled.labels, logits[1], logits[2], z, self.options)

    def after_step(self) -> None:
        # The ramp lets a short run forget its random first weights.
        decay = ((1 + self.steps) / (10 + self.steps)).clamp(max=self.options.ema_decay)
        update_ema(self.average, [self.encoder], decay)
        for copy, buffer in zip(self.average.buffers(), self.encoder.buffers(), strict=True):
            copy.copy_(buffer)
        self.steps.add_(1)

    def evaluated(self) -> nn.Module:
        return self.average[0]
