"""Alignment and uniformity (Wang and Isola, 2020), VCI (Xu and Liu, 2023), and the classes' geometry."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from repro.evaluation import metrics
from repro.evaluation.network import Images, TrainedNetwork
from repro.evaluation.scores import Scores
from repro.study.evaluations import Geometry
from repro.training.views import augmented_view

IMAGES_PER_DIMENSION = 4
MOST_DIMENSIONS = 512
MOST_UNLABELLED_IMAGES = 10_000  # uniformity compares every pair


def vci_dimensions(images: int) -> int:
    """VCI falls by about dimensions / images, and is 0 for any features once they are equal."""
    return min(MOST_DIMENSIONS, max(1, images // IMAGES_PER_DIMENSION))


def _module(network: TrainedNetwork, asked: Geometry) -> nn.Module:
    method = network.trainer.method
    if asked.layer == "projector":
        # The head was trained on this encoder, and not on a weight average of it.
        return nn.Sequential(method.encoder, network.head("projector"))
    return method.evaluated()


def _images(network: TrainedNetwork, asked: Geometry) -> Images:
    selection = network.trainer.selection
    if not len(selection.test):
        return Images("train", selection.pool[:MOST_UNLABELLED_IMAGES])
    if asked.images == "test":
        return Images("test", selection.test)
    if asked.images == "train":
        return Images("train", selection.train[: network.trainer.settings.max_images])
    return Images("train", selection.subset)


def plain_features(network: TrainedNetwork, asked: Geometry) -> Tensor:
    """Those of the images as they are, in fp32: VCI ignores scale, so it would count bf16's rounding."""
    images = _images(network, asked)
    if asked.layer == "backbone":
        return network.features(images, fp32=True).cpu()
    return network.outputs(_module(network, asked), images, fp32=True).cpu()


def score(network: TrainedNetwork, asked: Geometry) -> Scores:
    """A broken network has no scores."""
    module, images = _module(network, asked), _images(network, asked)
    pair = [augmented_view(network.trainer.settings)] * 2
    if asked.images == "views":
        first, second = zip(*network.batches(module, images, pair, fp32=True), strict=True)
        features = torch.cat([*first, *second]).cpu()
    else:
        features = plain_features(network, asked)
    scores = Scores()
    if not features.norm(dim=1).isfinite().all():
        return scores

    pool = Images("train", network.trainer.selection.pool)
    distances = [metrics.view_distances(*both) for both in network.batches(module, pool, pair, fp32=False)]
    values = {
        "alignment": torch.cat(distances).double().mean().item(),
        "uniformity": metrics.uniformity(features),
    }
    if network.trainer.dataset.classes:
        labels = torch.from_numpy(np.resize(network.labels(images), len(features)))
        values |= _by_class(features, labels, scores.notes)
    scores.values = {("test", name): value for name, value in values.items() if math.isfinite(value)}
    return scores


def _by_class(features: Tensor, labels: Tensor, notes: list[str]) -> dict[str, float]:
    kept, dimensions = features, vci_dimensions(len(features))
    if features.shape[1] > dimensions:
        kept = metrics.leading_components(features, dimensions)
        why = "There are few images" if dimensions < MOST_DIMENSIONS else "The layer is wide"
        notes.append(f"{why}, so VCI is of the {dimensions} leading principal components.")
    return {"vci": metrics.vci(kept, labels), **metrics.class_geometry(features, labels)}
