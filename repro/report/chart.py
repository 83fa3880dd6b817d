"""What a figure shows, apart from how it is drawn."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from repro.render.layout import SHARES
from repro.study.plan import Plan
from repro.study.values import show

AXIS_NAMES = {
    "fraction": "Share of the data",
    "label_fraction": "Share of labels",
    "accuracy": "Accuracy (%)",
}


@dataclass(frozen=True)
class Style:
    """Positions in the lists of colours, markers and dashes. None is grey, no marker or no line."""

    colour: int | None = None
    marker: int | None = None
    dash: int | None = None


@dataclass(frozen=True)
class Trace:
    style: Style
    x: list[float]
    y: list[float]
    """NaN leaves a gap. In a bar chart, `x` is each bar's place and `y` this part's length."""
    doubtful: list[bool] = field(default_factory=list)
    """Which points are not comparable. They are drawn open."""


@dataclass
class Panel:
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    traces: list[Trace] = field(default_factory=list)
    scale: str = ""
    """Panels with the same one, if any, have the same range of values."""
    categories: list[str] = field(default_factory=list)
    """Names for the places 0, 1, 2..."""
    texts: list[tuple[float, float, str]] = field(default_factory=list)
    front: list[tuple[float, float]] = field(default_factory=list)
    x_in_per_cent: bool = False
    log_x: bool = False
    x_from_zero: bool = False
    y_from_zero: bool = False


@dataclass
class Chart:
    name: str
    title: str
    kind: str = "line"
    panels: list[Panel] = field(default_factory=list)
    columns: int = 1
    legend: list[tuple[str, Style]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    numbered: list[str] = field(default_factory=list)
    """What the numbers 1, 2, 3... in its panels stand for."""
    axes: bool = True
    absence: str = "Not run."
    """Why it has no panels."""


class Wording:
    """A study's own words for its values, and one colour for each method throughout its report."""

    def __init__(self, plan: Plan) -> None:
        self._labels = {k: v for table in plan.study.tables.values() for k, v in table.labels.items()}
        self.methods = list(dict.fromkeys(cell.settings["method"] for cell in plan.cells))

    def value(self, name: str, value: Any) -> str:
        if name in SHARES and isinstance(value, float):
            return f"{value * 100:g}%"
        return self._labels.get(show(value), show(value))

    def phrase(self, settings: Iterable[tuple[str, Any]]) -> str:
        """Values that can be understood without a heading, such as "SimCLR, 20% data, lr 0.1"."""
        parts = []
        for name, value in settings:
            text = self.value(name, value)
            if name in SHARES:
                text += " data" if name == "fraction" else " labels"
            elif not isinstance(value, str):
                text = f"{name} {text}"
            parts += [] if value is None else [text]
        return ", ".join(parts)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
