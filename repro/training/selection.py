"""Which images a cell trains on, which labels it may use, and which images it is judged on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from repro.data.dataset import Dataset
from repro.data.subsets import stratified_order
from repro.study.settings import Settings


@dataclass(frozen=True)
class Selection:
    """Row numbers of a data set's splits. Every prefix of a labelled split's rows is stratified."""

    train: np.ndarray  # the whole training set, less any images held out for validation
    subset: np.ndarray  # the prefix of `train` that the cell uses
    labelled: np.ndarray  # those of `subset` whose labels the cell may use
    unlabelled: np.ndarray  # rows of `Dataset.unlabelled`
    pool: np.ndarray  # `subset` and then `unlabelled`, which is numbered on from the training set's last row
    bank: np.ndarray
    validation: np.ndarray  # empty if there is no validation set
    validation_split: Literal["validation", "train"]  # where those rows lie
    test: np.ndarray

    def labelled_first(self) -> np.ndarray:
        """`pool`, with the images whose labels may be used at the front."""
        return np.concatenate([self.labelled, self.pool[~np.isin(self.pool, self.labelled)]])


def draw_labels(
    labels: np.ndarray, rows: np.ndarray, per_class: int | None = None, fraction: float | None = None
) -> np.ndarray:
    """The rows whose labels a budget allows: the first `per_class` of each class, or the first `fraction`.

    `rows` is `Selection.train` or a prefix of it, so the draw is seeded and stratified, and a smaller budget
    is part of a larger one. A class with fewer than `per_class` images gives all that it has.

    >>> draw_labels(np.array([0, 0, 1, 0, 1]), np.array([3, 1, 4, 0, 2]), per_class=1).tolist()
    [3, 4]
    """
    if per_class is None:
        return rows if fraction is None else rows[: round(fraction * len(rows))]
    classes = labels[rows]
    by_class = np.argsort(classes, kind="stable")
    ranks = np.empty(len(rows), np.int64)
    ranks[by_class] = np.arange(len(rows)) - np.searchsorted(classes[by_class], classes[by_class])
    return rows[np.argsort(ranks, kind="stable")[: np.count_nonzero(ranks < per_class)]]


def select(dataset: Dataset, settings: Settings) -> Selection:
    """The rows that these settings name. The validation and test sets are the same for every seed."""
    labels, cap = dataset.train.labels, settings.max_images
    validation_split: Literal["validation", "train"] = "train"
    validation = np.empty(0, np.int64)
    if held_out := settings.validation_size(len(labels)):
        validation = _order(labels, seed=0)[:held_out]
    kept = np.setdiff1d(np.arange(len(labels)), validation)
    if dataset.validation and not held_out:
        validation_split, validation = "validation", _order(dataset.validation.labels, seed=0)

    train = kept[_order(labels[kept], settings.seed)]
    subset = train[: settings.subset_size(len(train))]
    labelled = draw_labels(labels, subset, settings.labels_per_class, settings.label_fraction)
    available = 0 if dataset.unlabelled is None else len(dataset.unlabelled)
    unlabelled = _order(np.zeros(available, np.int64), settings.seed)[: settings.subset_size(available)]
    return Selection(
        train=train,
        subset=subset,
        labelled=labelled,
        unlabelled=unlabelled,
        pool=np.concatenate([subset, unlabelled + len(labels)]),
        bank=labelled if settings.knn_bank == "subset" else train[:cap],
        validation=validation[:cap],
        validation_split=validation_split,
        test=_order(dataset.test.labels, seed=0)[:cap],
    )


def select_whole(dataset: Dataset, settings: Settings) -> Selection:
    """The rows of a data set that an evaluation names, which the cell's own limits do not reach."""
    whole = {"fraction": 1.0, "label_fraction": None, "labels_per_class": None}
    return select(dataset, settings.model_copy(update=whole))


def _order(labels: np.ndarray, seed: int) -> np.ndarray:
    return stratified_order(labels, seed) if len(labels) else np.empty(0, np.int64)
