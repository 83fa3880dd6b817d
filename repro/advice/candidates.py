"""A candidate for advice: one way to train and classify, with its accuracy and its cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from repro.study.evaluations import FINAL
from repro.study.plan import Cell
from repro.study.settings import RUN_ONLY, Settings
from repro.study.values import show
from repro.tables.seeds import Interval, Noise

REPEATS = {"seed", *(name for name, info in Settings.model_fields.items() if RUN_ONLY in info.metadata)}
NAMING = ("dataset", "method", "backbone", "fraction")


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


def bank_size(settings: Mapping[str, Any], images: int, available: int) -> int:
    if settings.get("knn_bank") == "full":
        return min(available, settings.get("max_images") or available)
    return images
