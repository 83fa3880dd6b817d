"""A trained network with its data, as every kind of evaluation sees it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from repro.study.evaluations import Labelled
from repro.training.augment.recipe import View
from repro.training.selection import draw_labels
from repro.training.trainer import Trainer
from repro.training.views import view_of


class CannotScoreError(Exception):
    """This cell cannot be scored in this way, however often it is tried. The message says why."""


@dataclass(frozen=True)
class Images:
    """Rows of one of a data set's splits."""

    split: str
    rows: np.ndarray


@contextmanager
def _true_fp32() -> Iterator[None]:
    """Keep cuDNN from rounding fp32 convolutions to TF32, as it does by default."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@dataclass(frozen=True)
class TrainedNetwork:
    trainer: Trainer
    after_batch: Callable[[], None] = lambda: None

    @property
    def held_out(self) -> dict[str, Images]:
        """The validation and test images, where the cell has any."""
        selection = self.trainer.selection
        both = {
            "validation": Images(selection.validation_split, selection.validation),
            "test": Images("test", selection.test),
        }
        return {name: images for name, images in both.items() if len(images.rows)}

    def labels(self, images: Images) -> np.ndarray:
        return getattr(self.trainer.dataset, images.split).labels[images.rows]

    def draw(self, asked: Labelled, among: np.ndarray, otherwise: np.ndarray) -> Images:
        """The training images whose labels an evaluation may use: its own draw, if it asks for one."""
        rows = otherwise
        if asked.labels_per_class or asked.label_fraction:
            labels = self.trainer.dataset.train.labels
            rows = draw_labels(labels, among, asked.labels_per_class, asked.label_fraction)
        if not len(rows):
            raise CannotScoreError("it has no labelled images")
        return Images("train", rows)

    def total_labels(self, rows: np.ndarray, chosen_on: int = 0) -> int:
        """Every label behind a classifier: these rows', the training's, and any that chose."""
        trainer, target = self.trainer, self.trainer.settings.stop_at
        if not trainer.settings.epochs:
            return len(rows) + chosen_on
        rows = np.union1d(rows, trainer.selection.labelled[: trainer.sizes.labels_trained])
        return len(rows) + (len(trainer.selection.validation) if target and target.accuracy else chosen_on)

    def head(self, name: str) -> nn.Module:
        try:
            return self.trainer.method.get_submodule(name)
        except AttributeError:
            raise CannotScoreError(f"{self.trainer.settings.method} has no head named `{name}`") from None

    def batches(
        self, module: nn.Module, images: Images, views: Sequence[View], fp32: bool
    ) -> Iterator[list[Tensor]]:
        """What a module makes of each view of the images, in fp32 or else in the cell's precision."""
        with _true_fp32() if fp32 else nullcontext():
            for batch in self.trainer.features(module, images.split, images.rows, views, fp32):
                yield batch
                self.after_batch()

    def outputs(self, module: nn.Module, images: Images, fp32: bool) -> Tensor:
        """A module's output for each image, without augmentation."""
        views = [view_of(self.trainer.settings)]
        return torch.cat([output for (output,) in self.batches(module, images, views, fp32)])
