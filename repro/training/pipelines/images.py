"""A data set's stored pixels, by split, as the pipelines read them."""

from dataclasses import dataclass

import numpy as np

from repro.data.dataset import Dataset


@dataclass(frozen=True)
class Images:
    """Arrays of square uint8 images, numbered as one. They are memory maps, which joining would copy."""

    parts: tuple[np.ndarray, ...]

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @property
    def side(self) -> int:
        return self.parts[0].shape[1]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if len(self.parts) == 1:
            return self.parts[0][rows]
        taken, start = np.empty((len(rows), self.side, self.side, 3), np.uint8), 0
        for part in self.parts:
            here = (start <= rows) & (rows < start + len(part))
            taken[here] = part[rows[here] - start]
            start += len(part)
        return taken


def stored_images(dataset: Dataset) -> dict[str, Images]:
    """Each split's images. The unlabelled ones are numbered on from the last row of "train"."""
    splits: dict[str, list[np.ndarray | None]] = {
        "train": [dataset.train.images, dataset.unlabelled],
        "test": [dataset.test.images],
        "validation": [dataset.validation.images if dataset.validation else None],
    }
    return {
        name: Images(tuple(part for part in parts if part is not None and len(part)))
        for name, parts in splits.items()
    }
