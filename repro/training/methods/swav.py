"""SwAV: from each view, predict how another view is assigned to learned prototypes.

Caron et al., "Unsupervised Learning of Visual Features by Contrasting Cluster Assignments", NeurIPS 2020,
arXiv:2006.09882.
"""

from lightly.loss import SwaVLoss
from lightly.models.modules import SwaVProjectionHead, SwaVPrototypes
from torch import Tensor
from torch.nn import functional

from repro.study.methods import SwAVSettings
from repro.training.augment.recipe import View
from repro.training.methods.base import Batch, Method
from repro.training.precision import full_precision
from repro.training.views import multi_crop_views


class SwAV(Method):
    Options = SwAVSettings
    options: SwAVSettings

    def build(self) -> None:
        options, dim = self.options, self.options.projector_dim
        self.projector = SwaVProjectionHead(self.encoder.width, options.projector_hidden, dim)
        self.prototypes = SwaVPrototypes(dim, options.prototypes)
        self.criterion = SwaVLoss(options.temperature, options.sinkhorn_iterations, options.sinkhorn_epsilon)
        self.frozen = options.frozen_epochs > 0

    def views(self) -> list[list[View]]:
        return [multi_crop_views(self.options, self.encoder)]

    def before_epoch(self, epoch: int) -> None:
        self.frozen = epoch <= self.options.frozen_epochs

    def forward(self, batch: Batch) -> Tensor:
        self.prototypes.normalize()
        scores = [self.scores(z) for z in self.each_view(batch.views, self.encoder, self.projector)]
        return self.criterion(scores[:2], scores[2:])

    @full_precision  # the assignment divides these by a small epsilon, which magnifies their rounding
    def scores(self, z: Tensor) -> Tensor:
        return self.prototypes(functional.normalize(z, dim=1))

    def before_update(self) -> None:
        if self.frozen:
            self.prototypes.zero_grad()
