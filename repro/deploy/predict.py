"""Labelling new images with an exported model, through onnxruntime. Imports no torch."""

import itertools
import json
import logging
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from repro.data.pixels import BrokenImage, bits_used, read, square, to_eight_bits
from repro.data.readers import read_each
from repro.data.summary import some
from repro.data.tree import image_files
from repro.energy.window import Window, measure
from repro.errors import InputError
from repro.machine.host import allowed_cores
from repro.study.values import fold

log = logging.getLogger(__name__)

BATCH_IMAGES = 64


@dataclass(frozen=True)
class Prediction:
    """An image's class, or else the problem that kept it from having one."""

    image: str
    label: str | None = None
    confidence: float | None = None  # the softmax of the logits, from 0 to 1
    problem: str | None = None
    expected: str | None = None  # the class whose folder it is in


@dataclass(frozen=True)
class Cost:
    """What the model takes for one image at a time, without reading the file."""

    latency_seconds: float  # the median
    images: int
    window: Window

    @property
    def joules_per_image(self) -> float | None:
        return None if self.window.joules is None else self.window.joules / self.images


def as_input(images: np.ndarray) -> np.ndarray:
    """uint8 [N, side, side, 3] as the model takes it."""
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32) / 255


def find_images(paths: Iterable[Path], classes: Sequence[str] = ()) -> dict[str, str | None]:
    """The files named, and the images at any depth in the folders named, each with any class that it is in.

    That is the outermost folder below the named one that has a class's name, or else the named folder.
    """
    known = {fold(name): name for name in classes}
    found = {}
    for path in (path.expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        images, others = image_files(path) if path.is_dir() else ([str(path)], [])
        if not images:
            raise InputError(f"There are no images in {path}.")
        if others:
            log.warning("Left out as not images: %s.", some(others))
        for image in images:
            folders = (
                [*Path(image).relative_to(path).parts[:-1], path.resolve().name] if path.is_dir() else []
            )
            found[image] = next((known[name] for name in map(fold, folders) if name in known), None)
    return found


class Classifier:
    """A model that `repro export` wrote.

    model = Classifier(Path("model.onnx"))
    for prediction in model.predict(["new/0001.jpg"]):
        print(prediction.label, prediction.confidence)
    """

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = allowed_cores()
        # Threads that spin while they wait would be charged to the next image.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
            about = self._session.get_modelmeta().custom_metadata_map
            self.classes: list[str] = json.loads(about["classes"])
            self.side, self._bit_depth = int(about["side"]), int(about["bit_depth"])
            self._fourth_channel = about.get("fourth_channel")
            settings = json.loads(about.get("settings", "{}"))
            self.about = {
                "cell_id": about.get("cell_id"),
                "backbone": settings.get("backbone"),
                "image_size": settings.get("image_size"),
                "evaluation": json.loads(about.get("evaluation", "{}")).get("kind"),
                "int8": "int8" in about,
            }
        except Exception as error:  # onnxruntime's errors have no class in common
            raise InputError(f"{path} is not a model that `repro export --out MODEL.onnx` wrote.") from error

    def predict(self, images: Sequence[str]) -> Iterator[Prediction]:
        """A prediction for each file, in order. The files are read as the training images were."""
        pictures = read_each(self.read, images)
        for start in range(0, len(images), BATCH_IMAGES):
            decoded = list(itertools.islice(pictures, BATCH_IMAGES))
            sound = [pixels for pixels in decoded if not isinstance(pixels, BrokenImage)]
            logits = iter(self.logits(np.stack(sound)) if sound else ())
            for name, pixels in zip(images[start : start + BATCH_IMAGES], decoded, strict=True):
                if isinstance(pixels, BrokenImage):
                    yield Prediction(name, problem=str(pixels))
                else:
                    yield self._prediction(name, next(logits))

    def cost(self, images: np.ndarray, seconds: float) -> Cost:
        """Meter the model on these images, one at a time and over again, for this long.

        One pass over a few images is too short for any sensor.
        """
        inputs = [as_input(image[None]) for image in images]
        self._run(inputs[0])  # the first call at a batch size allocates its memory
        latencies: list[float] = []
        with measure() as window:
            ends = time.perf_counter() + seconds
            for pixels in itertools.cycle(inputs):
                began = time.perf_counter()
                self._run(pixels)
                latencies.append(time.perf_counter() - began)
                if began + latencies[-1] >= ends:
                    break
        return Cost(statistics.median(latencies), len(latencies), window)

    def read(self, name: str) -> np.ndarray:
        """A file's pixels, as uint8 [side, side, 3]."""
        pixels = square(self._decode(Path(name)), self.side)
        return np.frombuffer(pixels, np.uint8).reshape(self.side, self.side, 3)

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self._run(as_input(images))

    def _decode(self, path: Path) -> Image.Image:
        picture = read(path, self._fourth_channel)
        if not isinstance(picture, np.ndarray):
            return picture
        lit = bits_used(picture)[1:]
        if 2 * lit[self._bit_depth :].sum() > lit.sum():
            raise BrokenImage(f"it would be mostly white beside images that use {self._bit_depth} bits")
        return to_eight_bits(picture, self._bit_depth)

    def _run(self, images: np.ndarray) -> np.ndarray:
        return self._session.run(["logits"], {"images": images})[0]

    def _prediction(self, name: str, logits: np.ndarray) -> Prediction:
        if not np.isfinite(logits).all():
            return Prediction(name, problem="the model's output is not finite; did its cell diverge?")
        return Prediction(name, self.classes[logits.argmax()], float(1 / np.exp(logits - logits.max()).sum()))
