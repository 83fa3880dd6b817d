"""What a plugin builds on. See docs/plugins.md."""

from repro.study.settings import NonNegative, Positive, Probability, Settings, Share, Size, Stream
from repro.training.augment import recipe
from repro.training.layers import follow, frozen_copy, mlp
from repro.training.methods.base import Batch, Method
from repro.training.precision import full_precision
from repro.training.views import augmented_view, view_of

__all__ = [
    "Batch",
    "Method",
    "NonNegative",
    "Positive",
    "Probability",
    "Settings",
    "Share",
    "Size",
    "Stream",
    "augmented_view",
    "follow",
    "frozen_copy",
    "full_precision",
    "mlp",
    "recipe",
    "view_of",
]
