"""VICReg (Bardes, Ponce and LeCun, 2022) as a plugin: repro run STUDY --plugin vicreg.py"""

from torch import Tensor
from torch.nn import functional

from repro.plugin import Batch, Method, NonNegative, Positive, Settings, Size, full_precision, mlp


class VICRegOptions(Settings):
    lr: Positive = 0.01
    projector_dim: Size = 1024
    invariance_weight: NonNegative = 25.0
    variance_weight: NonNegative = 25.0
    covariance_weight: NonNegative = 1.0


@full_precision
def vicreg_loss(z0: Tensor, z1: Tensor, options: VICRegOptions) -> Tensor:
    loss = options.invariance_weight * functional.mse_loss(z0, z1)
    for z in (z0, z1):
        centred = z - z.mean(0)
        covariance = centred.T @ centred / (len(z) - 1)
        variance = covariance.diagonal()
        too_narrow = functional.relu(1 - (variance + 1e-4).sqrt()).mean()
        redundant = (covariance.square().sum() - variance.square().sum()) / len(variance)
        loss = loss + options.variance_weight * too_narrow / 2 + options.covariance_weight * redundant
    return loss


class VICReg(Method):
    Options = VICRegOptions

    def build(self) -> None:
        dim = self.options.projector_dim
        self.projector = mlp(self.encoder.width, dim, dim, dim, norm=True)

    def forward(self, batch: Batch) -> Tensor:
        z0, z1 = self.each_view(batch.views, self.encoder, self.projector)
        return vicreg_loss(z0, z1, self.options)


METHODS = {"vicreg": VICReg}
