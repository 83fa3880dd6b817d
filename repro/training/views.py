"""The views that settings describe."""

from repro.study.settings import Settings
from repro.training.augment.recipe import Blur, Flip, Grey, Jitter, Op, ResizedCrop, View


def view_of(settings: Settings, *ops: Op) -> View:
    """These operations, at the cell's size and with its normalisation."""
    return View(settings.image_size, ops, settings.pixel_mean, settings.pixel_std)


def augmented_view(settings: Settings) -> View:
    strength = settings.jitter_strength
    in_order: dict[str, Op] = {
        "a": ResizedCrop(settings.crop_min_area),
        "e": Flip(),
        "d": Jitter(settings.jitter_probability, strength, strength, strength, settings.jitter_hue),
        "c": Grey(settings.grey_probability),
        "b": Blur(settings.blur_probability, *settings.blur_radius),
    }
    return view_of(settings, *(op for letter, op in in_order.items() if letter in settings.transforms))
