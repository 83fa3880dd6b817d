"""Tables and claims, as a study declares them."""

from typing import Any

from pydantic import Field

from repro.study.settings import Count, NonNegative
from repro.study.values import Strict


class Tolerance(Strict):
    abs: NonNegative | None = None
    """The largest difference, in the column's unit."""
    rel: NonNegative | None = None
    """The largest difference, as a share of the reference."""
    digits: Count | bool | None = None
    """Equal when rounded to this many decimals or, if `true`, to those that the reference prints."""
    ratio_to: dict[str, Any] | None = None
    """Compare each value's ratio to the row with this key."""
    rank: float | None = None
    """The least rank correlation between the measured and the printed column."""
    ignore: bool = False
    """Show the column, but do not check it."""


class Column(Strict):
    from_: tuple[str, ...] | None = Field(None, alias="from")
    """The experiments behind this column, if not all of the table's."""


class Table(Strict):
    title: str | None = None
    from_: tuple[str, ...] | None = Field(None, alias="from")
    """The experiments that `results` holds in this table's SQL. All but the optional ones if left out."""
    sql: str
    """One SELECT, or the name of a .sql file beside the study."""
    keys: tuple[str, ...] = ()
    """The settings that name a row."""
    reference: str | None = None
    """A CSV file of the printed values, relative to the study."""
    tolerance: dict[str, Tolerance] = {}
    columns: dict[str, Column] = {}


class Claim(Strict):
    text: str
    sql: str
    """One SELECT over tables that gives `holds` or `value`, or the name of a .sql file beside the study."""
    claimed: float | None = None
