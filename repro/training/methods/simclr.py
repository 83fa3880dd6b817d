"""SimCLR: tell an image's other view from the rest of the batch.

Chen et al., "A Simple Framework for Contrastive Learning of Visual Representations", ICML 2020,
arXiv:2002.05709.
"""

from typing import ClassVar

import torch
from lightly.models.modules import SimCLRProjectionHead
from torch import Tensor

from repro.study.methods import SimCLRSettings
from repro.study.settings import Settings
from repro.training.losses import loss_scale, nt_xent
from repro.training.methods.base import Batch, Method


class SimCLR(Method):
    Options: ClassVar[type[Settings]] = SimCLRSettings
    options: SimCLRSettings

    def build(self) -> None:
        hidden, dim = self.options.projector_hidden, self.options.projector_dim
        self.projector = SimCLRProjectionHead(self.encoder.width, hidden, dim, batch_norm=False).layers

    def forward(self, batch: Batch) -> Tensor:
        passes = [torch.cat(batch.views)] if self.options.joint_views else batch.views
        z = self.projector(torch.cat(list(self.each_view(passes, self.encoder))))
        return loss_scale(self.options.temperature, self.options.base_temperature) * self.contrast(z, batch)

    def contrast(self, z: Tensor, batch: Batch) -> Tensor:
        return nt_xent(z, self.options.temperature)
