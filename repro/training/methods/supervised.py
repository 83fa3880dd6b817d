"""Supervised training: a linear classifier on one view, trained with cross-entropy.

The defaults are those of the baseline in Khosla et al., "Supervised Contrastive Learning", NeurIPS 2020,
arXiv:2004.11362.
"""

from torch import Tensor, nn
from torch.nn import functional

from repro.study.methods import SupervisedSettings
from repro.training.augment.recipe import View
from repro.training.methods.base import Batch, Method
from repro.training.precision import full_precision
from repro.training.views import augmented_view

cross_entropy = full_precision(functional.cross_entropy)


class Supervised(Method):
    Options = SupervisedSettings

    def build(self) -> None:
        self.classifier = nn.Linear(self.encoder.width, self.classes)

    def views(self) -> list[list[View]]:
        return [[augmented_view(self.options)]]

    def forward(self, batch: Batch) -> Tensor:
        logits = self.classifier(self.encoder(batch.views[0]))
        return cross_entropy(logits, batch.labels)
