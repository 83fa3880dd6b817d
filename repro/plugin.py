"""What a plugin builds on. See docs/researcher.md."""

from repro.study.methods import MultiCrop
from repro.study.settings import Count, NonNegative, Positive, Probability, Settings, Share, Size, Stream
from repro.training.augment import recipe
from repro.training.layers import frozen_copy, mlp
from repro.training.layers import update_ema as follow
from repro.training.methods.base import Batch, Method
from repro.training.precision import full_precision
from repro.training.views import augmented_view, multi_crop_views, view_of

__all__ = [
    "Batch",
    "Count",
    "Method",
    "MultiCrop",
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
    "multi_crop_views",
    "recipe",
    "view_of",
]
