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
    x: Names
    """A key or a column. Several may name a bar together."""
    y: Names
    """Columns of numbers. In a line or scatter figure each has its own panels; in a bar they are stacked."""
    series: Names = ()
    """Keys or columns whose values get a colour each."""
    panels: Names = ()
    """Keys whose values get a panel each."""
    title: str | None = None
    """The table's if left out."""
    caption: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    x_scale: Scale = "linear"
    y_scale: Scale = "linear"
    """A logarithmic axis leaves out values that are not above 0, and the caption says so."""
    axes: bool = True
    """Draw scales. Turn them off where coordinates mean nothing, as in t-SNE."""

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
