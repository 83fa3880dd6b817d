"""SupCon: SimCLR, with every view of the same class as a positive.

Khosla et al., "Supervised Contrastive Learning", NeurIPS 2020, arXiv:2004.11362.
"""

from torch import Tensor

from repro.study.methods import SupConSettings
from repro.training.losses import weighted_contrast
from repro.training.methods.base import Batch
from repro.training.methods.simclr import SimCLR


class SupCon(SimCLR):
    Options = SupConSettings

    def contrast(self, z: Tensor, batch: Batch) -> Tensor:
        assert batch.labels is not None
        labels = batch.labels.repeat(2)
        return weighted_contrast(z, labels[:, None] == labels, self.options.temperature)
