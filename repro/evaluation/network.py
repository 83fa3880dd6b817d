"""A trained network with its data, as every kind of evaluation sees it."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from repro.data.dataset import Dataset
from repro.evaluation.features import FeatureCache
from repro.study.evaluations import Labelled
from repro.training.augment.recipe import View
from repro.training.selection import draw_labels, select_whole
from repro.training.trainer import Trainer
from repro.training.views import view_of

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 15

Item = TypeVar("Item")


class CannotScoreError(Exception):
    """This cell cannot be scored in this way, however often it is tried. The message says why."""


@dataclass(frozen=True)
class Images:
    """Rows of one of a data set's splits."""

    split: str
    rows: np.ndarray


class _Turned(nn.Module):
    """Mirrors images if asked, and then gives them some quarter turns."""

    def __init__(self, mirrored: bool, quarters: int) -> None:
        super().__init__()
        self.mirrored, self.quarters = mirrored, quarters

    def forward(self, images: Tensor) -> Tensor:
        turned = (images.flip(3) if self.mirrored else images).rot90(self.quarters, (2, 3))
        return torch.empty_like(images).copy_(turned)  # in the pipeline's memory format


def with_progress(items: Iterable[Item], total: int, doing: str, unit: str) -> Iterator[Item]:
    """The items, with a line in the log every so often if they take long."""
    said_at = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done < total and time.monotonic() - said_at >= PROGRESS_SECONDS:
            said_at = time.monotonic()
            log.info("%s: %s of %s %s.", doing, f"{done:,}", f"{total:,}", unit)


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
    cache: FeatureCache = field(default_factory=FeatureCache)

    def on(self, dataset: Dataset) -> "TrainedNetwork":
        """The same network with all of another data set, for transfer."""
        own, selection = self.trainer, select_whole(dataset, self.trainer.settings)
        return replace(self, trainer=Trainer(own.method, dataset, selection, own.device, own.fastest))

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

    def total_labels(self, rows: np.ndarray) -> int:
        """Every label behind a classifier: these rows', the training's, and any that chose when to stop."""
        trainer, target = self.trainer, self.trainer.settings.stop_at
        if not trainer.settings.epochs:
            return len(rows)
        rows = np.union1d(rows, trainer.selection.labelled[: trainer.sizes.labels_trained])
        return len(rows) + (len(trainer.selection.validation) if target and target.accuracy else 0)

    def head(self, name: str) -> nn.Module:
        try:
            return self.trainer.method.get_submodule(name)
        except AttributeError:
            raise CannotScoreError(f"{self.trainer.settings.method} has no head named `{name}`") from None

    def batches(
        self, module: nn.Module, images: Images, views: Sequence[View], fp32: bool
    ) -> Iterator[list[Tensor]]:
        """What a module makes of each view of the images, in fp32 or else in the cell's precision."""
        batches = self.trainer.features(module, images.split, images.rows, views, fp32)
        total = -(-len(images.rows) // self.trainer.sizes.evaluation_batch)
        with _true_fp32() if fp32 else nullcontext():
            for batch in with_progress(batches, total, "Computing features", "batches"):
                yield batch
                self.after_batch()

    def outputs(self, module: nn.Module, images: Images, fp32: bool) -> Tensor:
        """A module's output for each image, without augmentation."""
        views = [view_of(self.trainer.settings)]
        return torch.cat([output for (output,) in self.batches(module, images, views, fp32)])

    def features(self, images: Images, fp32: bool, turn: tuple[bool, int] = (False, 0)) -> Tensor:
        """The evaluated encoder's `outputs`, computed once. `turn` is a mirroring and some quarter turns."""
        trainer, encoder = self.trainer, self.trainer.method.evaluated()
        fp32 = fp32 or (trainer.precision == "fp32" and trainer.device.type == "cpu")  # which has no TF32
        data = trainer.dataset.digest, trainer.dataset.validation_digest
        module = nn.Sequential(_Turned(*turn), encoder) if any(turn) else encoder
        key = data, images.split, images.rows.tobytes(), fp32, turn
        return self.cache.get(key, lambda: self.outputs(module, images, fp32))
