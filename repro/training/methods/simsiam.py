"""SimSiam: predict the other view's projection, through which no gradient flows.

Chen and He, "Exploring Simple Siamese Representation Learning", CVPR 2021, arXiv:2011.10566.
"""

from lightly.loss import NegativeCosineSimilarity
from torch import Tensor

from repro.study.methods import SimSiamSettings
from repro.training.layers import mlp
from repro.training.methods.base import Batch, Method


class SimSiam(Method):
    Options = SimSiamSettings
    options: SimSiamSettings

    def build(self) -> None:
        hidden, dim = self.options.projector_hidden, self.options.projector_dim
        # lightly's present SimSiam heads have other layers and biases than the upstream code's.
        self.projector = mlp(self.encoder.width, hidden, dim, norm=True, final_norm=True)
        self.predictor = mlp(dim, self.options.predictor_hidden, dim, norm=True)
        self.criterion = NegativeCosineSimilarity()

    def forward(self, batch: Batch) -> Tensor:
        z0, z1 = self.each_view(batch.views, self.encoder, self.projector)
        p0, p1 = self.predictor(z0), self.predictor(z1)
        return (self.criterion(p0, z1.detach()) + self.criterion(p1, z0.detach())) / 2
