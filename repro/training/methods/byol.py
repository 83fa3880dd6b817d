"""BYOL: predict an EMA encoder's projection of the other view.

Grill et al., "Bootstrap Your Own Latent: A New Approach to Self-Supervised Learning", NeurIPS 2020,
arXiv:2006.07733.
"""

from lightly.loss import NegativeCosineSimilarity
from lightly.models.modules import BYOLPredictionHead, BYOLProjectionHead
from torch import Tensor

from repro.study.methods import BYOLSettings
from repro.training.layers import frozen_copy, update_ema
from repro.training.methods.base import Batch, Method


class BYOL(Method):
    Options = BYOLSettings
    options: BYOLSettings

    def build(self) -> None:
        hidden, dim = self.options.projector_hidden, self.options.projector_dim
        self.projector = BYOLProjectionHead(self.encoder.width, hidden, dim).layers
        self.predictor = BYOLPredictionHead(dim, self.options.predictor_hidden, dim).layers
        self.target = frozen_copy(self.encoder, self.projector)
        self.criterion = NegativeCosineSimilarity()

    def forward(self, batch: Batch) -> Tensor:
        p0, p1 = self.each_view(batch.views, self.encoder, self.projector, self.predictor)
        z0, z1 = self.each_view(batch.views, self.target)
        return (self.criterion(p0, z1) + self.criterion(p1, z0)) / 2

    def after_step(self) -> None:
        update_ema(self.target, [self.encoder, self.projector], self.options.encoder_momentum)
