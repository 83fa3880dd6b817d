"""Where `repro advise` finds a study's accuracy and energy, when they come from different experiments."""

from typing import Annotated, Literal

from pydantic import Field

from repro.study.settings import Size
from repro.study.values import Strict

EnergyUnit = Literal["J", "kJ", "Wh", "kWh"]


class AdviceTable(Strict):
    """A table, each row of which is one way to train."""

    accuracy: str = "accuracy"
    """The name of the column that holds the accuracy, in per cent."""
    energy: str
    """The name of the column that holds the energy of training, without that of labelling."""
    unit: EnergyUnit
    """The unit of that column's measured values: J, kJ, Wh or kWh."""
    epochs: Size | str | None = None
    """How many epochs the energy column covers, as a number or the name of a param. The energy is then scaled
    to the epochs of the cells that gave the accuracy."""


class Paper(Strict):
    """What `--printed` needs to know beside the printed values."""

    unit: EnergyUnit | None
    """The unit of the printed energy, or null if the paper gives none."""
    hardware: str
    """The hardware that the authors ran on, in words."""
    train_images: dict[str, Size]
    """For each data set, the size of the whole training set. Labels are counted from it."""


class Advice(Strict):
    tables: Annotated[dict[str, AdviceTable], Field(min_length=1)]
    """The tables to choose from, by name. Rows that rest on the same cells count once."""
    printed: Paper | None = None
    """What the paper's printed values rest on. `repro advise --printed` needs it."""
