"""DINO: from each view, predict an EMA teacher's centred and sharpened output for the whole views.

Caron et al., "Emerging Properties in Self-Supervised Vision Transformers", ICCV 2021, arXiv:2104.14294.
"""

import warnings

import torch
from lightly.loss import DINOLoss
from lightly.models.modules import DINOProjectionHead
from lightly.utils.scheduler import cosine_schedule
from torch import Tensor, nn

from repro.study.methods import DINOSettings
from repro.training.augment.recipe import View
from repro.training.layers import frozen_copy, update_ema
from repro.training.methods.base import Batch, Method
from repro.training.views import multi_crop_views


class DINO(Method):
    Options = DINOSettings
    options: DINOSettings
    teacher_momentum: Tensor

    def build(self) -> None:
        options = self.options
        widths = self.encoder.width, options.projector_hidden, options.bottleneck_dim, options.projector_dim
        # Without batch norm in the head, SGD let a small convolutional network's output become uniform.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of torch's older weight_norm
            self.projector = DINOProjectionHead(*widths, batch_norm=True)
        self.projector.last_layer.weight.detach_()  # it is derived anew in each pass, and cannot be copied
        self.teacher = frozen_copy(self.encoder, self.projector)
        self.criterion = DINOLoss(
            options.projector_dim,
            teacher_temp=options.teacher_temperature,
            student_temp=options.temperature,
            center_momentum=options.centre_momentum,
        )
        self.register_buffer("teacher_momentum", torch.tensor(options.encoder_momentum))
        self.frozen = options.frozen_epochs > 0

    def views(self) -> list[list[View]]:
        return [multi_crop_views(self.options, self.encoder)]

    def before_epoch(self, epoch: int) -> None:
        self.frozen = epoch <= self.options.frozen_epochs
        # The schedule reaches 1 after the last epoch, so that the teacher learns in every one.
        rising = cosine_schedule(epoch - 1, self.options.epochs + 1, self.options.encoder_momentum, 1)
        self.teacher_momentum.fill_(rising)

    def forward(self, batch: Batch) -> Tensor:
        student = list(self.each_view(batch.views, self.encoder, self.projector))
        return self.criterion(list(self.each_view(batch.views[:2], *self.teacher)), student)

    def before_update(self) -> None:
        if self.frozen:
            self.projector.last_layer.zero_grad()

    def after_step(self) -> None:
        update_ema(self.teacher, [self.encoder, self.projector], self.teacher_momentum)

    def evaluated(self) -> nn.Module:
        return self.teacher[0]
