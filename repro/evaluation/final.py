"""The numbers that a cell records itself, by its settings `knn_*`, `geometry_layer` and `embeddings`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from repro.evaluation import geometry, knn, metrics
from repro.evaluation.features import FeatureCache
from repro.evaluation.network import TrainedNetwork
from repro.evaluation.scores import Scores
from repro.store.attempts import Attempt
from repro.study.evaluations import Geometry, Knn
from repro.training.trainer import Trainer


class FinalScorer:
    """What the training loop scores its network with."""

    def __init__(
        self,
        trainer: Trainer,
        after_batch: Callable[[], None] = lambda: None,
        cache: FeatureCache | None = None,
    ) -> None:
        self.network = TrainedNetwork(trainer, after_batch, cache or FeatureCache())
        self.splits = tuple(self.network.held_out) if len(trainer.selection.bank) else ()
        labels = trainer.dataset.test.labels[trainer.selection.test]
        self.chance = 100 * float(np.bincount(labels).max()) / len(labels) if len(labels) else None

    def forget(self) -> None:
        self.network.cache.clear()

    def accuracies(self, splits: Sequence[str]) -> dict[tuple[str, str], float]:
        return knn.score(self.network, Knn(), splits).values

    def describe(self, attempt: Attempt) -> list[dict[str, Any]]:
        """Put the geometry into an attempt, and give the rows of its `embeddings` table."""
        trainer = self.network.trainer
        settings = trainer.settings
        asked = Geometry.model_validate({"layer": getattr(settings, "geometry_layer", "backbone")})
        scores = geometry.score(self.network, asked) if settings.geometry else Scores()
        for (_, metric), value in scores.values.items():
            setattr(attempt, metric, value)
        attempt.notes = list(dict.fromkeys([*attempt.notes, *scores.notes]))
        attempt.knn_k_used = min(settings.knn_k, len(trainer.selection.bank)) or None
        attempt.total_labels = self.network.total_labels(trainer.selection.bank)
        rows = trainer.selection.test[: settings.embeddings]
        if len(rows) < 2:
            return []
        features = geometry.plain_features(self.network, asked)[: len(rows)]
        return self._embeddings(features, rows) if features.norm(dim=1).isfinite().all() else []

    def _embeddings(self, features: Tensor, rows: np.ndarray) -> list[dict[str, Any]]:
        from sklearn.manifold import TSNE  # a second to import, which most cells need not pay

        dataset = self.network.trainer.dataset
        tsne = TSNE(perplexity=min(30, (len(rows) - 1) / 3), init="random", random_state=0)
        points = tsne.fit_transform(metrics.unit(features).numpy()).tolist()
        labels = dataset.test.labels[rows].tolist()
        return [
            {
                "image": row,
                "label": label,
                "class_name": dataset.classes[label],
                "x": x,
                "y": y,
                "features": own,
            }
            for row, label, (x, y), own in zip(rows.tolist(), labels, points, features.tolist(), strict=True)
        ]
