"""The views that settings describe."""

import dataclasses

from repro.errors import InputError
from repro.study.methods import MultiCrop
from repro.study.settings import Settings
from repro.training.augment.recipe import (
    Blur,
    Flip,
    Grey,
    Jitter,
    Op,
    QuarterTurns,
    ResizedCrop,
    VerticalFlip,
    View,
)
from repro.training.backbones import Encoder


def view_of(settings: Settings, *ops: Op) -> View:
    """A view made by these operations, at the cell's size and with its normalisation.

    >>> view_of(Settings(), Flip()).size
    32
    """
    return View(settings.image_size, ops, settings.pixel_mean, settings.pixel_std)


def augmented_view(settings: Settings) -> View:
    """The view that the cell's `transforms` and their strengths describe.

    >>> augmented_view(Settings(transforms="ae")).ops
    (ResizedCrop(min_area=0.08, max_area=1.0), Flip())
    """
    strength = settings.jitter_strength
    in_order: dict[str, Op] = {
        "a": ResizedCrop(settings.crop_min_area),
        "e": Flip(),
        "f": VerticalFlip(),
        "g": QuarterTurns(),
        "d": Jitter(settings.jitter_probability, strength, strength, strength, settings.jitter_hue),
        "c": Grey(settings.grey_probability),
        "b": Blur(settings.blur_probability, *settings.blur_radius),
    }
    return view_of(settings, *(op for letter, op in in_order.items() if letter in settings.transforms))


def multi_crop_views(settings: MultiCrop, encoder: Encoder) -> list[View]:
    """Two augmented views, then `local_crops` small ones of small parts of the image (Caron et al., 2020).

    In a method whose Options extend MultiCrop:

        def views(self):
            return [multi_crop_views(self.options, self.encoder)]
    """
    whole, size = augmented_view(settings), settings.local_crop_size
    if size is None:
        sizes = range(settings.image_size // 2, settings.image_size + 1)
        size = next(filter(encoder.takes, sizes))
    elif settings.local_crops and not encoder.takes(size):
        raise InputError(f"{settings.backbone} cannot take a local_crop_size of {size} pixels.")
    others = whole.ops[1:] if whole.crops else whole.ops
    local = dataclasses.replace(whole, size=size, ops=(ResizedCrop(*settings.local_crop_area), *others))
    return [whole] * 2 + [local] * settings.local_crops
