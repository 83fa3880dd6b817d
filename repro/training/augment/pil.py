"""A view made one image at a time with torchvision and PIL, as published training code does it."""

from collections.abc import Callable
from functools import partial

import torch
from PIL import ImageEnhance, ImageFilter, ImageOps
from PIL.Image import Image, Transform
from torch import Tensor
from torchvision import transforms
from torchvision.transforms import v2
from torchvision.transforms.functional import convert_image_dtype, to_tensor

from repro.errors import InputError
from repro.training.augment import recipe

CUTOUT_GREY = 127
SOLARISE_FROM = 128
NEED_TENSORS = (
    *(transforms.ConvertImageDtype, transforms.LinearTransformation, transforms.Normalize),
    *(transforms.RandomErasing, v2.GaussianNoise, v2.LinearTransformation, v2.Normalize, v2.RandomErasing),
)

RANDAUGMENT_ROUNDS = 2
LEVELS = range(1, 10)
ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "colour": ImageEnhance.Color,
    "sharpness": ImageEnhance.Sharpness,
}
WARPS = ("rotate", "shear_x", "shear_y", "translate_x", "translate_y")
OPERATIONS = (*ENHANCERS, "autocontrast", "equalise", "posterise", "solarise", "identity", *WARPS)


def pil_transform(view: recipe.View) -> Callable[[Image], Tensor]:
    """An RGB image to float32 [3, size, size]. It pickles, and draws only from torch's default generator."""
    resize = [] if view.crops else [transforms.Resize((view.size, view.size))]
    steps = [_step(op, view.size) for op in view.ops]
    finish = [_as_tensor, transforms.Normalize(view.mean, view.std)]
    return transforms.Compose([*resize, *steps, *finish])


def enhancement(level: int) -> float:
    """The factor that RandAugment gives to an enhancer; 1 would change nothing."""
    return 0.05 + 0.09 * level


def operate(image: Image, name: str, level: int, sign: int) -> Image:
    """One of RandAugment's `OPERATIONS`. Only the warps have a sign."""
    if name in ENHANCERS:
        return ENHANCERS[name](image).enhance(enhancement(level))
    share = sign * 0.03 * level
    match name:
        case "autocontrast":
            return ImageOps.autocontrast(image)
        case "equalise":
            return ImageOps.equalize(image)
        case "posterise":
            return ImageOps.posterize(image, 4 + 4 * level // 10)
        case "solarise":
            return ImageOps.solarize(image, 256 - 256 * level // 10)
        case "identity":
            return image
        case "rotate":
            return image.rotate(sign * 3 * level)
    affine = {
        "shear_x": (1, share, 0, 0, 1, 0),
        "shear_y": (1, 0, 0, share, 1, 0),
        "translate_x": (1, 0, int(share * image.width), 0, 1, 0),
        "translate_y": (1, 0, 0, 0, 1, int(share * image.height)),
    }
    return image.transform(image.size, Transform.AFFINE, affine[name])


def _step(op: recipe.Op, size: int) -> Callable[[Image], Image]:
    match op:
        case recipe.ResizedCrop():
            return transforms.RandomResizedCrop(size, scale=(op.min_area, op.max_area))
        case recipe.Flip():
            return transforms.RandomHorizontalFlip()
        case recipe.VerticalFlip():
            return transforms.RandomVerticalFlip()
        case recipe.QuarterTurns():
            return _quarter_turns
        case recipe.PadCrop():
            return transforms.RandomCrop(size, padding=op.padding, padding_mode="reflect")
        case recipe.Jitter():
            jitter = transforms.ColorJitter(op.brightness, op.contrast, op.saturation, op.hue)
            return transforms.RandomApply([jitter], p=op.p)
        case recipe.Grey():
            return transforms.RandomGrayscale(op.p)
        case recipe.Blur():
            return partial(_blur, op)
        case recipe.Solarise():
            return transforms.RandomSolarize(SOLARISE_FROM, op.p)
        case recipe.RandAugment():
            return _randaugment
        case recipe.Cutout():
            return partial(_cutout, op)
    if isinstance(op, type) or not callable(op):
        raise InputError(f"A view holds {op!r}. It takes operations, such as Flip(), and transforms.")
    return transforms.Compose([_as_tensor, op]) if isinstance(op, NEED_TENSORS) else op


def _as_tensor(image: Image | Tensor) -> Tensor:
    """Three channels from 0 to 1. A plugin's transform may have made a tensor already, or one channel."""
    tensor = convert_image_dtype(image) if isinstance(image, Tensor) else to_tensor(image)
    return tensor.as_subclass(Tensor).expand(3, -1, -1)


def _quarter_turns(image: Image) -> Image:
    return image.rotate(90 * int(torch.randint(4, ())))


def _blur(op: recipe.Blur, image: Image) -> Image:
    chance, share = torch.rand(2).tolist()
    if chance >= op.p:
        return image
    return image.filter(ImageFilter.GaussianBlur(op.min_radius + share * (op.max_radius - op.min_radius)))


def _randaugment(image: Image) -> Image:
    for chance, name, level, sign in torch.rand(RANDAUGMENT_ROUNDS, 4).tolist():
        if chance < 0.5:
            name, level = OPERATIONS[int(name * len(OPERATIONS))], LEVELS[int(level * len(LEVELS))]
            image = operate(image, name, level, -1 if sign < 0.5 else 1)
    return image


def _cutout(op: recipe.Cutout, image: Image) -> Image:
    top, left = (int(max(0, share * image.width - op.side / 2)) for share in torch.rand(2).tolist())
    image = image.copy()
    image.paste((CUTOUT_GREY,) * 3, (left, top, left + op.filled, top + op.filled))
    return image
