"""Applying the metrics to a trainer's network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repro.evaluation import metrics
from repro.study.methods import Projected
from repro.study.settings import Settings
from repro.training.backbones import FEATURES
from repro.training.trainer import Trainer
from repro.training.views import augmented_view, view_of

IMAGES_PER_DIMENSION = 4


def vci_dimensions(images: int) -> int:
    """VCI falls by about dimensions / images, and is 0 for any features once they are equal."""
    return min(FEATURES, max(1, images // IMAGES_PER_DIMENSION))


def projected_width(settings: Settings) -> int | None:
    """The width of the projector's output, if that is what the geometry describes."""
    if isinstance(settings, Projected) and settings.geometry_layer == "projector":
        return settings.projector_dim
    return None


@dataclass
class Evaluation:
    trainer: Trainer
    after_batch: Callable[[], None] = lambda: None

    def geometry_network(self) -> nn.Module:
        method = self.trainer.method
        if projected_width(self.trainer.settings):
            # The head was trained on this encoder, and not on a weight average of it.
            return nn.Sequential(method.encoder, method.get_submodule("projector"))
        return method.evaluated()

    def features(self, split: str, rows: np.ndarray, geometry: bool = False) -> Tensor:
        """The geometry's are in fp32. VCI ignores scale, so it would count bf16's rounding as features."""
        network = self.geometry_network() if geometry else self.trainer.method.evaluated()
        views, batches = [view_of(self.trainer.settings)], []
        for (features,) in self.trainer.features(network, split, rows, views, fp32=geometry):
            batches.append(features)
            self.after_batch()
        return torch.cat(batches)

    def accuracy(self) -> float:
        """Weighted kNN accuracy on the test set, in per cent."""
        dataset, selection, settings = self.trainer.dataset, self.trainer.selection, self.trainer.settings
        predictions = metrics.knn_predict(
            self.features("test", selection.test),
            self.features("train", selection.bank),
            torch.from_numpy(dataset.train.labels[selection.bank]).to(self.trainer.device),
            len(dataset.classes),
            settings.knn_k,
            settings.knn_temperature,
        )
        correct = int((predictions.cpu().numpy() == dataset.test.labels[selection.test]).sum())
        return 100 * correct / len(selection.test)

    def alignment(self) -> float:
        distances = []
        views = [augmented_view(self.trainer.settings)] * 2
        for pair in self.trainer.features(
            self.geometry_network(), "train", self.trainer.selection.subset, views
        ):
            distances.append(metrics.view_distances(*pair))
            self.after_batch()
        return torch.cat(distances).double().mean().item()

    def representation(self) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """The final metrics, and the rows of the `embeddings` table. A broken network has neither."""
        rows = self.trainer.selection.test
        features = self.features("test", rows, geometry=True).cpu()
        if not features.norm(dim=1).isfinite().all():
            return {}, []
        labels = torch.from_numpy(self.trainer.dataset.test.labels[rows])
        dimensions = vci_dimensions(len(rows))
        too_wide = features.shape[1] > dimensions
        kept_for_vci = metrics.leading_components(features, dimensions) if too_wide else features
        figures = {
            "alignment": self.alignment(),
            "uniformity": metrics.uniformity(features),
            "vci": metrics.vci(kept_for_vci, labels),
            **metrics.class_geometry(features, labels),
        }
        kept = self.trainer.settings.embeddings
        return (
            {name: value for name, value in figures.items() if math.isfinite(value)},
            self._embeddings(features[:kept], rows[:kept]),
        )

    def _embeddings(self, features: Tensor, rows: np.ndarray) -> list[dict[str, Any]]:
        if len(rows) < 2:
            return []
        from sklearn.manifold import TSNE  # a second to import, which most cells need not pay

        dataset = self.trainer.dataset
        tsne = TSNE(perplexity=min(30, (len(rows) - 1) / 3), init="random", random_state=0)
        points = tsne.fit_transform(metrics.unit(features).numpy())
        return [
            {
                "image": row,
                "label": label,
                "class_name": dataset.classes[label],
                "x": x,
                "y": y,
                "features": own,
            }
            for row, label, (x, y), own in zip(
                rows.tolist(),
                dataset.test.labels[rows].tolist(),
                points.tolist(),
                features.tolist(),
                strict=True,
            )
        ]
