"""Figures, as a study declares them."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from repro.study.settings import Folded
from repro.study.tables import Names
from repro.study.values import Strict

Scale = Annotated[Literal["linear", "log"], Folded]


class Figure(Strict):
    table: str
    """The table whose measured values are drawn."""
    kind: Annotated[Literal["line", "bar", "scatter"], Folded] = "line"
    """The kind of chart: `line`, `bar` or `scatter`."""
    x: Names
    """The key or column along the horizontal axis. In a bar figure, several may name a bar together."""
    y: Names
    """The columns of numbers to draw. In a line or scatter figure each has its own panels, and in a bar
    figure they are stacked."""
    series: Names = ()
    """Keys or columns whose values get a colour each."""
    panels: Names = ()
    """Keys whose values get a panel each."""
    title: str | None = None
    """The figure's title. If left out, it is the table's."""
    caption: str | None = None
    """Text to show with the figure."""
    x_label: str | None = None
    """The name of the `x` axis. If left out, it is the column's `label`, or the key's entry in the table's
    `labels`."""
    y_label: str | None = None
    """The name of the `y` axis. If left out, it is the column's `label`."""
    x_scale: Scale = "linear"
    """Whether the `x` axis is `linear` or `log`."""
    y_scale: Scale = "linear"
    """Whether the `y` axis is `linear` or `log`. A logarithmic axis leaves out values that are not above 0,
    and the caption says so."""
    axes: bool = True
    """Draw the axes' scales. Turn them off where coordinates mean nothing, as in t-SNE."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if not self.x or not self.y:
            raise ValueError("x and y each need a name")
        if self.kind == "bar" and self.series:
            raise ValueError("a bar's colours are its `y` columns, so put `series` in `x` or `panels`")
        if self.kind == "bar" and (self.x_scale == "log" or (self.y_scale == "log" and len(self.y) > 1)):
            raise ValueError("only the length of a bar can be logarithmic, and only if it has one `y`")
        if self.kind != "bar" and len(self.x) > 1:
            raise ValueError(f"a {self.kind} figure has one `x`")
        return self
