"""What a view of an image is, as plain data that both pipelines read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ResizedCrop:
    """A random box with `min_area` to `max_area` of the image and an aspect of 3/4 to 4/3, resized."""

    min_area: float
    max_area: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.min_area <= self.max_area <= 1:
            raise ValueError("A ResizedCrop needs 0 <= min_area <= max_area <= 1.")


@dataclass(frozen=True)
class Flip:
    """A left-right mirror, half of the time."""


@dataclass(frozen=True)
class VerticalFlip:
    """A top-bottom mirror, half of the time."""


@dataclass(frozen=True)
class QuarterTurns:
    """None, one, two or three quarter turns anticlockwise, each as likely."""


@dataclass(frozen=True)
class PadCrop:
    """Reflect `padding` pixels at each edge, then crop back to size at a random place."""

    padding: int


@dataclass(frozen=True)
class Jitter:
    """With probability `p`, four colour changes of these largest strengths, in a random order."""

    p: float
    brightness: float
    contrast: float
    saturation: float
    hue: float


@dataclass(frozen=True)
class Grey:
    """With probability `p`, replace each channel by the luma."""

    p: float


@dataclass(frozen=True)
class Blur:
    """With probability `p`, PIL's Gaussian blur, with a uniformly drawn radius in pixels."""

    p: float
    min_radius: float
    max_radius: float


@dataclass(frozen=True)
class Solarise:
    """With probability `p`, invert the values from 128 up."""

    p: float


@dataclass(frozen=True)
class RandAugment:
    """FixMatch's: two of 14 operations, drawn with replacement, each applied half of the time."""


@dataclass(frozen=True)
class Cutout:
    """A grey square round a random point. As in FixMatch, it is moved inside at the top and left edges
    and cut short at the other two.

    `inclusive` fills one more row and column, as FixMatch's own code does, because a PIL rectangle includes
    its end point.
    """

    side: int
    inclusive: bool = False

    @property
    def filled(self) -> int:
        """The side of what is filled, in pixels."""
        return self.side + 1 if self.inclusive else self.side


Movement = ResizedCrop | Flip | VerticalFlip | QuarterTurns | PadCrop
# A callable is one of torchvision's transforms, which only the reference pipeline can run.
Op = Movement | Jitter | Grey | Blur | Solarise | RandAugment | Cutout | Callable[[Any], Any]


@dataclass(frozen=True)
class View:
    """`ops` in order, then normalisation. Without a `ResizedCrop`, the image is first resized to `size`."""

    size: int
    ops: tuple[Op, ...]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    def __post_init__(self) -> None:
        if any(isinstance(op, ResizedCrop) for op in self.ops[1:]):
            raise ValueError("A ResizedCrop must be a view's first operation.")

    @property
    def crops(self) -> bool:
        """Whether the first operation brings the image to `size`."""
        return bool(self.ops) and isinstance(self.ops[0], ResizedCrop)
