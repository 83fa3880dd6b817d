"""Synthetic data in the shape of the real sets."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from repro.data import eurosat

PHOTOS_PER_CLASS = 100


def eurosat_standin(data_dir: Path) -> Path:
    """Write an extracted EuroSAT whose classes differ in colour and stripes; return the classes' folder."""
    root = data_dir / "eurosat" / "2750"
    random = np.random.RandomState(0)
    for label, (name, size) in enumerate(eurosat.CLASS_SIZES.items()):
        (root / name).mkdir(parents=True)
        colour = random.uniform(70, 185, 3)
        photos = [_jpeg(colour, label + 1, random) for _ in range(min(size, PHOTOS_PER_CLASS))]
        for number in range(size):
            # Changing one step of the quantisation table makes a new picture without encoding again.
            variant, index = divmod(number, len(photos))
            photo = bytearray(photos[index])
            photo[photo.index(b"\xff\xdb") + 6] += variant
            (root / name / f"{name}_{number + 1}.jpg").write_bytes(photo)
    return root


def _jpeg(colour, stripes, random):
    waves = 25 * np.sin(np.linspace(0, 2 * np.pi * stripes, 64) + random.uniform(0, 2 * np.pi))
    patches = random.normal(0, 12, (16, 16, 3)).repeat(4, 0).repeat(4, 1)
    pixels = colour + random.normal(0, 10, 3) + waves[:, None, None] + patches
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG")
    return file.getvalue()
