"""Which images a cell trains on and is judged on."""

from dataclasses import dataclass

import numpy as np

from repro.data.dataset import Dataset
from repro.data.subsets import stratified_order
from repro.study.settings import Settings


@dataclass(frozen=True)
class Selection:
    """Row numbers, each array in an order whose every prefix is stratified."""

    subset: np.ndarray
    bank: np.ndarray
    test: np.ndarray


def select(dataset: Dataset, settings: Settings) -> Selection:
    order = stratified_order(dataset.train.labels, settings.seed)
    subset = order[: settings.subset_size(len(order))]
    return Selection(
        subset=subset,
        bank=subset if settings.knn_bank == "subset" else order[: settings.max_images],
        test=stratified_order(dataset.test.labels, seed=0)[: settings.max_images],
    )
