"""SimSiam (Chen and He, 2021): predict the other view's projection, through which no gradient flows."""

from torch import Tensor

from repro.study.methods import SimSiamSettings
from repro.training.layers import mlp
from repro.training.losses import negative_cosine
from repro.training.methods.base import Batch, Method


class SimSiam(Method):
    Options = SimSiamSettings
    options: SimSiamSettings

    def build(self) -> None:
        hidden, dim = self.options.projector_hidden, self.options.projector_dim
        self.projector = mlp(self.encoder.width, hidden, dim, norm=True, final_norm=True)
        self.predictor = mlp(dim, self.options.predictor_hidden, dim, norm=True)

    def forward(self, batch: Batch) -> Tensor:
        z0, z1 = (self.projector(self.encoder(view)) for view in batch.views)
        return (negative_cosine(self.predictor(z0), z1) + negative_cosine(self.predictor(z1), z0)) / 2
