"""The 8x8 handwritten digits that come with scikit-learn, scaled up."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image

from repro.data.pixels import square
from repro.data.raw import Example, Pictures, RawDataset, hold_out_fifth, pixel_key

IMAGE_SIZE = 32
IMAGE_COUNT = 1797
WHITE = 16


def find() -> Path:
    # Importing scikit-learn to ask for it would take a second in every worker.
    return Path(str(distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")))


def raw(path: Path) -> RawDataset:
    def read() -> Pictures:
        for line in np.loadtxt(path, delimiter=",", dtype=np.int64):
            image = Image.fromarray((line[:-1].reshape(8, 8) * 255 // WHITE).astype(np.uint8)).convert("RGB")
            yield Example(pixel_key(image), int(line[-1])), square(image, IMAGE_SIZE)

    return RawDataset((path,), [path], tuple("0123456789"), IMAGE_SIZE, IMAGE_COUNT, read, hold_out_fifth)
