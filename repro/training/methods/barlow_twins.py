"""Barlow Twins: make the two views' cross-correlation matrix the identity.

Zbontar et al., "Barlow Twins: Self-Supervised Learning via Redundancy Reduction", ICML 2021,
arXiv:2103.03230.
"""

import torch
from torch import Tensor

from repro.study.methods import BarlowTwinsSettings
from repro.training.layers import mlp
from repro.training.methods.base import Batch, Method
from repro.training.precision import full_precision


@full_precision
def barlow_twins_loss(z0: Tensor, z1: Tensor, weight: float, host_mask: bool = False) -> Tensor:
    """sum_i (1 - C_ii)^2 + weight * sum_(i != j) C_ij^2."""
    # As upstream, by the unbiased deviation with no epsilon. lightly's BarlowTwinsLoss now differs in both.
    z0, z1 = ((z - z.mean(0)) / z.std(0) for z in (z0, z1))
    correlation = z0.T @ z1 / len(z0)
    if host_mask:
        squares = (correlation - torch.eye(len(correlation), device=z0.device)).square()
        squares[~torch.eye(len(correlation), dtype=torch.bool)] *= weight
        return squares.sum()
    diagonal = correlation.diagonal()
    return (1 - diagonal).square().sum() + weight * (correlation.square().sum() - diagonal.square().sum())


class BarlowTwins(Method):
    Options = BarlowTwinsSettings
    options: BarlowTwinsSettings

    def build(self) -> None:
        hidden, dim = self.options.projector_hidden, self.options.projector_dim
        # Upstream's head has biases and a last batch norm, which lightly's BarlowTwinsProjectionHead lacks.
        self.projector = mlp(self.encoder.width, hidden, hidden, dim, norm=True, final_norm=True)
        if self.options.unused_predictor:
            self.predictor = mlp(dim, self.options.predictor_hidden, dim, norm=True)

    def forward(self, batch: Batch) -> Tensor:
        z0, z1 = self.each_view(batch.views, self.encoder, self.projector)
        as_upstream = self.options.pipeline == "reference"
        if as_upstream and self.options.unused_predictor:
            for z in (z0, z1):
                self.predictor(z)  # it changes no result, but it costs energy
        return barlow_twins_loss(
            z0, z1, self.options.off_diagonal_weight, as_upstream and self.options.host_mask
        )
