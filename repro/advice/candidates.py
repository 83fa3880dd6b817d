"""A candidate for advice: one way to train and classify, with its accuracy and its cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from repro.study.evaluations import FINAL, Kind, Knn, Labelled
from repro.study.plan import Cell
from repro.study.settings import RUN_ONLY, Settings
from repro.study.values import show
from repro.tables.seeds import Interval, Noise

REPEATS = {"seed", *(name for name, info in Settings.model_fields.items() if RUN_ONLY in info.metadata)}
NAMING = ("dataset", "method", "backbone", "fraction")
UPPER_BOUND = "other programs may have added to its energy, so that is an upper bound"


@dataclass(frozen=True)
class Grounds:
    """What candidates must have in common to be compared."""

    dataset: str
    hardware: str
    pipeline: str
    meters: str
    conditions: tuple[str, ...] = ()
    chosen_on: str = "test"  # or "validation", wherever there is such a split
    in_joules: bool = True  # false for printed energy that has no unit


class Network(NamedTuple):
    """What decides the energy of an inference. A linear classifier adds next to nothing."""

    backbone: str
    image_size: int | None

    def __str__(self) -> str:
        return f"{self.backbone} at {self.image_size} pixels"


@dataclass(frozen=True)
class Inference:
    """What a network takes to classify one image."""

    joules: Fraction
    basis: str  # measured, partly modelled or modelled
    meters: str
    hardware: str | None
    file: str | None  # what `predict --json` wrote, or None if it was metered here
    shared: bool = False  # other programs may have added to it
    short: bool = False  # its window was too short for the sensor


@dataclass(frozen=True)
class Candidate:
    """Cells that differ only in their seed, with one of their evaluations. Its numbers are their means."""

    grounds: Grounds
    settings: Mapping[str, Any]
    accuracy: float  # on the test split
    training: Fraction  # joules, if the grounds has a unit
    training_labels: int
    total_labels: int  # those and the classifier's, each image counted once
    label_share: float  # of the images that it trained on
    validation: float | None = None
    adaptation: Fraction = Fraction(0)  # the joules of the evaluation
    shared: bool = False  # other programs may have added to the joules of training or adaptation
    inference: Inference | None = None
    scored_images: int | None = None  # in the split that it is chosen on, if that was recorded
    image_size: int | None = None
    evaluation: str = FINAL
    kind: str = "knn"
    peak_bytes: int | None = None
    stopped_after: int | None = None  # the epochs that it trained for, if it has `stop_at`
    cells: tuple[Cell, ...] = ()
    seeds: int | None = None  # None if its numbers are printed ones
    score_noise: Noise | None = None
    energy_noise: Noise | None = None  # of the joules of training and adaptation together
    basis: tuple[str, ...] = ()  # how the energy was had: measured, modelled, extrapolated and so on
    assumptions: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    extras: Mapping[str, Any] = field(default_factory=dict)  # the settings that tell it from its namesakes

    @property
    def epochs(self) -> int:
        return self.settings["epochs"] if self.stopped_after is None else self.stopped_after

    @property
    def network(self) -> Network:
        return Network(self.settings["backbone"], self.image_size)

    @property
    def upper_bound(self) -> bool:
        """Whether its own energy may be less than what was metered."""
        return self.shared or bool(self.inference and self.inference.shared)

    @property
    def score(self) -> float:
        """The accuracy by which it is chosen."""
        return self.accuracy if self.validation is None else self.validation

    @property
    def interval(self) -> Interval | None:
        """Of its score."""
        return self.score_noise.interval if self.score_noise else None


def exact(value: float) -> Fraction:
    """The number as it is written, so that 0.26 kWh is within a budget of 260 Wh."""
    return Fraction(repr(value))


def varying(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The settings in which these cells differ, other than the seed."""
    names = dict.fromkeys(name for one in settings for name in one if name not in REPEATS)
    return [name for name in names if len({show(one.get(name)) for one in settings}) > 1]


def common_settings(cells: Sequence[Cell]) -> dict[str, Any]:
    mixed = {*varying([cell.settings for cell in cells]), *REPEATS} - {*NAMING, "epochs"}
    return {name: value for name, value in cells[0].settings.items() if name not in mixed}


def is_pretrained(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("pretrained") or settings.get("weights"))


def is_ranked(evaluation: Kind) -> bool:
    """Whether it gives an accuracy on the cell's own data set."""
    return evaluation.kind != "geometry" and evaluation.dataset is None


def stops_on_validation(settings: Mapping[str, Any]) -> bool:
    return bool(settings["epochs"] and (settings.get("stop_at") or {}).get("accuracy"))


def classifier_labels(settings: Mapping[str, Any], evaluation: Kind, images: int, available: int) -> int:
    """The labels that a classifier is fitted to, where no result records them.

    `images` is the size of the cell's subset, and `available` that of the whole training set.
    """
    if not isinstance(evaluation, Labelled):
        return 0
    if isinstance(evaluation, Knn) and (evaluation.bank or settings.get("knn_bank")) == "full":
        everything = min(available, settings.get("max_images") or available)
        return round((evaluation.label_fraction or 1) * everything)
    return round((evaluation.label_fraction or settings.get("label_fraction") or 1) * images)
