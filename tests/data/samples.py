"""Small pictures, and comparisons of data sets."""

import io

import numpy as np
from PIL import Image

from repro.data.catalog import load


def noise(seed, height=8, width=8):
    return np.random.RandomState(seed).randint(0, 256, (height, width, 3), np.uint8)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def fill(root, seeds_by_folder):
    for folder, seeds in seeds_by_folder.items():
        for seed in seeds:
            put(root / folder / f"{seed}.png", png(noise(seed)))
    return root


def load_folder(root, size=8):
    return load(root, root / "no data folder", size)


def pairs(split):
    return {(image.tobytes(), int(label)) for image, label in zip(split.images, split.labels, strict=True)}


def assert_same(one, other):
    assert (one.classes, one.digest) == (other.classes, other.digest)
    for a, b in ((one.train, other.train), (one.test, other.test)):
        np.testing.assert_array_equal(a.images, b.images)
        np.testing.assert_array_equal(a.labels, b.labels)
