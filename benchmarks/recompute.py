"""Recompute a CIFAR-10 cell's metrics from the file that `repro export` wrote.

It is a second opinion: the unmodified network in fp32, PIL's views and NumPy, with nothing from the fast
pipeline or from `repro.evaluation.metrics`. It tries each kNN bank, and each set of images for VCI.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image

from repro.data.catalog import load
from repro.data.dataset import Dataset
from repro.errors import InputError
from repro.study.methods import METHODS
from repro.study.settings import Settings
from repro.training.augment.pil import pil_transform
from repro.training.augment.recipe import View
from repro.training.backbones import BACKBONES, Encoder
from repro.training.selection import select
from repro.training.views import augmented_view, view_of

BATCH = 250
CUTOFF = 1e-5  # of the largest singular value; below it lies fp32's rounding


def read_export(path: Path) -> tuple[Settings, Encoder]:
    with safetensors.safe_open(path, "pt") as file:
        stored = json.loads((file.metadata() or {}).get("settings", "null"))
    if not stored:
        raise InputError(f"{path} has no settings in it. Write it with `repro export`.")
    if (
        stored["dataset"] != "cifar10"
        or stored["method"] not in METHODS
        or stored["backbone"] not in BACKBONES
    ):
        raise InputError(f"{path} is not from a built-in method and backbone on cifar10.")
    settings = METHODS[stored["method"]].model_validate(stored)
    encoder = Encoder(BACKBONES[settings.backbone](), settings.image_size)
    encoder.backbone.load_state_dict(safetensors.torch.load_file(path))
    if encoder.adapter.state_dict():
        encoder.adapter.load_state_dict(
            safetensors.torch.load_file(path.with_suffix(f".adapter{path.suffix}"))
        )
    return settings, encoder.eval()


@torch.no_grad()
def encode(encoder: Encoder, images: np.ndarray, view: View) -> np.ndarray:
    transform = pil_transform(view)
    batches = (
        torch.stack([transform(Image.fromarray(image)) for image in images[start : start + BATCH]])
        for start in range(0, len(images), BATCH)
    )
    features = torch.cat([encoder(batch) for batch in batches]).double().numpy()
    if not (np.isfinite(features).all() and features.any(1).all()):
        raise InputError("The network gives features that are not finite, or all zero. Did its cell diverge?")
    return features


def unit(features: np.ndarray) -> np.ndarray:
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def knn(queries: np.ndarray, bank: np.ndarray, labels: np.ndarray, settings: Settings) -> np.ndarray:
    bank, predictions = unit(bank), []
    k = min(settings.knn_k, len(bank))
    for start in range(0, len(queries), BATCH):
        for similarity in unit(queries[start : start + BATCH]) @ bank.T:
            nearest = similarity.argpartition(-k)[-k:]
            weights = np.exp((similarity[nearest] - similarity.max()) / settings.knn_temperature)
            predictions.append(np.bincount(labels[nearest], weights).argmax())
    return np.array(predictions)


def vci(features: np.ndarray, labels: np.ndarray) -> float:
    """Tr(pinv(S_T) S_B) is the summed R² of a linear fit to the classes, so no covariance is formed."""
    live = features[:, np.ptp(features, axis=0) > 0]
    scaled = (live - live.mean(0)) / live.std(0)
    members = labels[:, None] == np.unique(labels)
    targets = members / np.sqrt(members.sum(0))
    fitted = scaled @ np.linalg.lstsq(scaled, targets, rcond=CUTOFF)[0]
    return 1 - float(np.square(fitted).sum()) / (members.shape[1] - 1)


def recompute(settings: Settings, encoder: Encoder, dataset: Dataset) -> dict[str, float]:
    selection = select(dataset, settings)
    everything = select(dataset, settings.model_copy(update={"knn_bank": "full"})).bank
    size = len(selection.subset)  # it is a prefix of `everything`
    images, labels = dataset.train.images[everything], dataset.train.labels[everything]
    answers = dataset.test.labels[selection.test]

    train = encode(encoder, images, view_of(settings))
    test = encode(encoder, dataset.test.images[selection.test], view_of(settings))
    torch.manual_seed(settings.seed)
    first, second = (encode(encoder, images[:size], augmented_view(settings)) for _ in range(2))

    figures = {}
    for name, bank in (("full", len(train)), ("subset", size)):
        predictions = knn(test, train[:bank], labels[:bank], settings)
        figures[f"accuracy, {name} bank"] = 100 * float((predictions == answers).mean())
    figures["alignment"] = float(np.square(unit(first) - unit(second)).sum(1).mean())
    for name, (features, classes) in {
        "test set": (test, answers),
        "training subset": (train[:size], labels[:size]),
        "all training images": (train, labels),
        "both views of the subset": (np.concatenate([first, second]), np.tile(labels[:size], 2)),
    }.items():
        figures[f"vci, {name}"] = vci(features, classes)
        figures[f"vci, {name}, unit vectors"] = vci(unit(features), classes)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recompute", description=__doc__)
    parser.add_argument("weights", type=Path, help="the file that `repro export` wrote")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("REPRO_DATA") or "data", help="holds cifar10/"
    )
    options = parser.parse_args()
    try:
        settings, encoder = read_export(options.weights)
        figures = recompute(settings, encoder, load("cifar10", options.data, settings.image_size))
    except (InputError, OSError, safetensors.SafetensorError) as error:
        parser.error(str(error))
    for name, value in figures.items():
        print(f"{name:<46}{value:8.4f}")


if __name__ == "__main__":
    main()
