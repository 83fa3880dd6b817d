"""What a figure shows, apart from how it is drawn."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from repro.render.wording import in_words, key_label, name_label, phrase
from repro.study.plan import Plan

DATA_SETS = {"cifar10": "CIFAR-10", "eurosat": "EuroSAT"}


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
    intervals: list[tuple[float, float] | None] = field(default_factory=list)
    """The 95% interval of each `y`, where it has one."""
    x_intervals: list[tuple[float, float] | None] = field(default_factory=list)
    band: bool = False
    """Shade the intervals along the line, in place of a whisker at each point."""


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
    log_y: bool = False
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

    @property
    def caption(self) -> str:
        key = "; ".join(f"({number}) {text}" for number, text in enumerate(self.numbered, 1))
        return " ".join([f"{self.title.rstrip('.')}.", *self.notes, *([f"{key}."] if key else [])])


class Wording:
    """A study's own words for its values, and one colour for each method throughout its report."""

    def __init__(self, plan: Plan) -> None:
        own = {k: v for table in plan.study.tables.values() for k, v in table.labels.items()}
        self._labels = DATA_SETS | own
        self.methods = list(dict.fromkeys(cell.settings["method"] for cell in plan.cells if not cell.command))

    def name(self, name: str) -> str:
        return name_label(self._labels, name)

    def value(self, name: str, value: Any) -> str:
        return key_label(self._labels, name, value)

    def phrase(self, settings: Iterable[tuple[str, Any]]) -> str:
        return phrase(self._labels, settings)

    def setting(self, settings: Iterable[tuple[str, Any]]) -> str:
        """A phrase for any of a cell's settings, which names those whose values do not explain themselves."""
        return self.phrase(
            (name, f"{self._labels.get(name) or in_words(name)} {value}")
            if isinstance(value, str)
            and name not in ("method", "backbone", "dataset")
            and value not in self._labels
            else (name, value)
            for name, value in settings
        )
