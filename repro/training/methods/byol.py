"""BYOL (Grill et al., 2020): predict a momentum encoder's projection of the other view."""

from torch import Tensor

from repro.study.methods import BYOLSettings
from repro.training.layers import follow, frozen_copy, mlp
from repro.training.losses import negative_cosine
from repro.training.methods.base import Batch, Method


class BYOL(Method):
    Options = BYOLSettings
    options: BYOLSettings

    def build(self) -> None:
        hidden, dim = self.options.projector_hidden, self.options.projector_dim
        self.projector = mlp(self.encoder.width, hidden, dim, norm=True, hidden_bias=False)
        self.predictor = mlp(dim, self.options.predictor_hidden, dim, norm=True, hidden_bias=False)
        self.target = frozen_copy(self.encoder, self.projector)

    def forward(self, batch: Batch) -> Tensor:
        p0, p1 = (self.predictor(self.projector(self.encoder(view))) for view in batch.views)
        z0, z1 = (self.target(view) for view in batch.views)
        return (negative_cosine(p0, z1) + negative_cosine(p1, z0)) / 2

    def after_step(self) -> None:
        follow(self.target, [self.encoder, self.projector], self.options.encoder_momentum)
