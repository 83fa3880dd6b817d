"""How many images, labels and steps a cell has. Imports no torch, so that preflight can ask."""

from dataclasses import dataclass

from repro.data.dataset import Dataset
from repro.english import count
from repro.errors import InputError
from repro.study.settings import Settings, Stream

MOST_EVALUATED_PIXELS = 1024 * 64 * 64  # in one batch; 512 images of 224 pixels would take gigabytes


@dataclass(frozen=True)
class DataSizes:
    """A data set's counts. For a built-in one they are known before it is downloaded."""

    train: int
    classes: int
    unlabelled: int = 0

    @classmethod
    def of(cls, dataset: Dataset) -> "DataSizes":
        unlabelled = 0 if dataset.unlabelled is None else len(dataset.unlabelled)
        return cls(len(dataset.train.labels), len(dataset.classes), unlabelled)


@dataclass(frozen=True)
class Sizes:
    """A cell's images and their batches. The first `labelled` have labels that the cell may use."""

    settings: Settings
    images: int
    labelled: int
    streams: tuple[Stream, ...]
    batches: list[int]  # the first stream's batch size at each step of an epoch

    @property
    def images_trained(self) -> int:
        return max(stream.stop for stream in self.streams)

    @property
    def labels_trained(self) -> int:
        return sum(stream.stop - stream.start for stream in self.streams if stream.labelled)

    @property
    def evaluation_batch(self) -> int:
        """Images a batch when features are computed. Few labels shrink a training batch, but not this one."""
        most = max(1, MOST_EVALUATED_PIXELS // self.settings.image_size**2)
        return min(most, max(self.streams[0].batch_size, self.settings.batch_size))

    def check(self, dataset: str) -> None:
        """Refuse a cell that has nothing to train on."""
        settings, first = self.settings, self.streams[0]
        share = f"{100 * settings.fraction:.4g}%"
        where = f"{settings.method} on {share} of {dataset} ({count(self.images, 'image')})"
        if self.images < 2:
            raise InputError(f"{where}: a cell needs at least two. Raise fraction.")
        if not settings.epochs:
            return
        for stream in self.streams:
            if stream.labelled and not self.labelled:
                raise InputError(f"{where}: the method needs labels, and its labelled part would be empty.")
            if stream.stop == stream.start:
                part = "labelled" if stream.labelled else "unlabelled"
                raise InputError(f"{where}: its {part} part would be empty.")
            if stream.labelled and stream.stop > self.labelled:
                raise InputError(
                    f"{where}: its streams() asks for the labels of {count(stream.stop, 'image')}, and the "
                    f"cell may use {self.labelled:,}. End a labelled stream at label_fraction of the images."
                )
        if not self.batches:
            raise InputError(
                f"{where}: an epoch would have no step, since a step takes {first.batch_size} of the "
                f"{first.stop - first.start} that it draws from. Lower batch_size, or set drop_last: false."
            )

    def cautions(self, classes: int) -> list[str]:
        """What is allowed but may surprise. `validate` prints it, and the cell records it."""
        settings, first = self.settings, self.streams[0]
        cautions = settings.cautions(self.images)
        if settings.labels_per_class and self.labelled < settings.labels_per_class * classes:
            cautions.append(
                f"Some classes have fewer than {count(settings.labels_per_class, 'image')} in the subset, "
                f"so the cell has {count(self.labelled, 'label')}."
            )
        if first.labelled and first.batch_size < settings.batch_size and settings.epochs:
            cautions.append(
                f"The {count(self.labelled, 'label')} fill no batch of {settings.batch_size}, "
                "so an epoch is one step on all of them."
            )
        return cautions


def sizes_of(settings: Settings, images: int, labelled: int) -> Sizes:
    """The sizes of a cell whose images have been chosen."""
    batching = settings
    if labelled < images or settings.labels_per_class:
        # `streams` knows labels as a share of the images, however the study or the data set gave them.
        batching = settings.model_copy(update={"label_fraction": labelled / max(images, 1)})
    return Sizes(settings, images, labelled, batching.streams(images), batching.batch_sizes(images))


def expected_sizes(settings: Settings, data: DataSizes) -> Sizes:
    """The sizes of a cell, from counts alone. It takes every class to have `labels_per_class` images.

    >>> expected_sizes(Settings(fraction=0.1), DataSizes(train=50_000, classes=10)).images
    5000
    """
    subset = settings.subset_size(data.train - settings.validation_size(data.train))
    if settings.labels_per_class:
        labelled = min(subset, settings.labels_per_class * data.classes)
    else:
        labelled = round((settings.label_fraction or 1) * subset)
    return sizes_of(settings, subset + settings.subset_size(data.unlabelled), labelled)
