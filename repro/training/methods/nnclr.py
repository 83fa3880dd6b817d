"""NNCLR: contrast a view's prediction with the other view's nearest neighbour among earlier projections.

Dwibedi et al., "With a Little Help from My Friends: Nearest-Neighbor Contrastive Learning of Visual
Representations", ICCV 2021, arXiv:2104.14548.
"""

import torch
from lightly.models.modules import NNCLRPredictionHead, NNCLRProjectionHead, NNMemoryBankModule
from torch import Tensor

from repro.study.methods import NNCLRSettings
from repro.training.losses import nt_xent
from repro.training.methods.base import Batch, Method


class SupportSet(NNMemoryBankModule):
    """lightly's bank of neighbours. Its own write reads the position on the host, which no graph can do."""

    @torch.no_grad()
    def _dequeue_and_enqueue(self, batch: Tensor) -> None:
        size = len(self.bank)
        slots = self.bank_ptr + torch.arange(len(batch), device=batch.device)
        # As in lightly, the part of a batch that overruns the end is dropped.
        rows = torch.where((slots < size)[:, None], batch, self.bank[slots % size])
        self.bank.index_copy_(0, slots % size, rows)
        self.bank_ptr.add_(len(batch)).mul_(self.bank_ptr < size)


class NNCLR(Method):
    Options = NNCLRSettings
    options: NNCLRSettings

    def build(self) -> None:
        dim = self.options.projector_dim
        self.projector = NNCLRProjectionHead(self.encoder.width, self.options.projector_hidden, dim)
        self.predictor = NNCLRPredictionHead(dim, self.options.predictor_hidden, dim)
        self.support = SupportSet((self.options.queue_size, dim))

    def forward(self, batch: Batch) -> Tensor:
        z0, z1 = self.each_view(batch.views, self.encoder, self.projector)
        p0, p1 = self.predictor(z0), self.predictor(z1)
        n0, n1 = self.support(z0.detach()), self.support(z1.detach(), update=True)
        temperature = self.options.temperature
        return (nt_xent(torch.cat([n0, p1]), temperature) + nt_xent(torch.cat([n1, p0]), temperature)) / 2
