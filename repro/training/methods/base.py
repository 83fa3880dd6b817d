"""What the training loop asks of a method."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from repro.study.settings import Settings
from repro.training.augment.recipe import View
from repro.training.backbones import Encoder
from repro.training.views import augmented_view


@dataclass(frozen=True)
class Batch:
    views: list[Tensor]
    labels: Tensor | None  # None unless the stream is labelled


class Method(nn.Module):
    """Subclasses name their `Options`, add heads in `build`, and give the loss in `forward`.

    `forward` takes one Batch for each of the options' streams. Whatever must survive a resume is a parameter
    or a buffer, changed in place.
    """

    Options: ClassVar[type[Settings]]

    def __init__(self, encoder: Encoder, options: Any, classes: int):
        super().__init__()
        self.encoder, self.options, self.classes = encoder, options, classes
        self.build()

    def build(self) -> None:
        """Add heads and buffers."""

    def views(self) -> list[list[View]]:
        """For each stream, the views to make of each image."""
        return [[augmented_view(self.options)] * 2]

    def after_step(self) -> None:
        """Called after each update of the weights."""

    def evaluated(self) -> nn.Module:
        """The encoder that is evaluated and exported."""
        return self.encoder
