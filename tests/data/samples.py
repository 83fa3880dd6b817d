"""Small pictures, and comparisons of data sets."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from repro.data.catalog import load
from repro.study.datasets import Folder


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


def folder(root, unlabelled=None, **keys):
    return Folder(folder=str(root), unlabelled=unlabelled and str(unlabelled), **keys)


def load_folder(root, size=8, **keys):
    return load(folder(root, **keys), root / "no data folder", size)


def pairs(split):
    return {(image.tobytes(), int(label)) for image, label in zip(split.images, split.labels, strict=True)}


def assert_same(one, other):
    assert (one.classes, one.digest) == (other.classes, other.digest)
    for a, b in ((one.train, other.train), (one.test, other.test)):
        np.testing.assert_array_equal(a.images, b.images)
        np.testing.assert_array_equal(a.labels, b.labels)


def chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def deep_png(values):
    """A PNG of 16 bits a channel, which Pillow cannot write in colour."""
    height, width, bands = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[bands], 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in values))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")


def tiff(values, order="<", deflate=False, tags=None):
    """A TIFF of any depth and number of bands, marked as RGB unless `tags` say otherwise."""
    height, width, bands = values.shape
    data = values.astype(values.dtype.newbyteorder(order)).tobytes()
    data = zlib.compress(data) if deflate else data
    data += bytes(len(data) % 2)
    fields = {256: width, 257: height, 258: 8 * values.itemsize, 259: 8 if deflate else 1, 262: 2, 273: 8}
    fields |= {277: bands, 278: height, 279: len(data)} | (tags or {})
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, fields[tag], 0) for tag in sorted(fields))
    head = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", 8 + len(data))
    return head + data + struct.pack(f"{order}H", len(fields)) + entries + bytes(4)
