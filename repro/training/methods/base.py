"""What the training loop asks of a method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from repro.study.settings import Settings
from repro.training.augment.recipe import View
from repro.training.backbones import Encoder
from repro.training.layers import each_view
from repro.training.views import augmented_view


@dataclass(frozen=True)
class Batch:
    """One step's images of one stream: a tensor [batch, 3, size, size] for each view."""

    views: list[Tensor]
    labels: Tensor | None  # None unless the stream is labelled


class Method(nn.Module):
    """A way to train an encoder: its heads, the views that it needs, and its loss.

    `forward` takes one Batch for each of the options' streams. Whatever must survive a resume is a parameter
    or a buffer. `before_epoch`, `before_update` and `after_step` run without gradients.

        class Match(Method):
            Options = Settings

            def build(self):
                self.projector = mlp(self.encoder.width, 256, 64, norm=True, final_norm=True)

            def forward(self, batch):
                z0, z1 = self.each_view(batch.views, self.encoder, self.projector)
                return (z0 - z1).square().mean()
    """

    Options: ClassVar[type[Settings]]

    def __init__(self, encoder: Encoder, options: Any, classes: int):
        super().__init__()
        self.encoder, self.options, self.classes = encoder, options, classes
        self.build()

    def build(self) -> None:
        """Add heads and buffers, given `self.encoder`, `self.options` and the number `self.classes`."""

    def views(self) -> list[list[View]]:
        """For each stream, the views to make of each image. By default, two with the study's augmentation."""
        return [[augmented_view(self.options)] * 2]

    def each_view(self, views: Sequence[Tensor], *layers: nn.Module) -> Iterator[Tensor]:
        """What the layers, one after another, make of each view. Each view has its own batch statistics.

        A compiled step takes the views in one pass where it can, so do not change the layers between views.
        """
        return each_view(views, *layers)

    def before_epoch(self, epoch: int) -> None:
        """Called before each epoch, counted from 1, as for a schedule.

        A resumed cell skips the earlier calls, so compute the schedule from `epoch` alone. If this changes
        a module's plain attribute, the CUDA graph is recorded again.
        """

    def before_update(self) -> None:
        """Called between the backward pass and the update, as for clipping gradients.

        A weight whose gradient is set to None is not updated.
        """

    def after_step(self) -> None:
        """Called after each update of the weights, as to move a `frozen_copy` with `follow`."""

    def evaluated(self) -> nn.Module:
        """The encoder that is evaluated and exported."""
        return self.encoder
