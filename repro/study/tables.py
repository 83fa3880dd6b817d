"""Tables and claims, as a study declares them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from repro.study.settings import NonNegative
from repro.study.values import Strict, percent


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Decimals = Annotated[int, Field(ge=0, le=15)]


class Margin(Strict):
    abs: NonNegative | None = None
    """The largest difference, in the quantity's unit."""
    rel: Annotated[Annotated[float, Field(ge=0, le=1)] | None, BeforeValidator(percent)] = None
    """The largest difference, as a share of the reference: 0.2 or 20%."""


class Tolerance(Margin):
    digits: Decimals | bool | None = None
    """Equal when rounded to this many decimals or, if `true`, to those that the reference prints."""
    ratio_to: dict[str, Any] | None = None
    """Compare each value's ratio to the row with this key."""
    rank: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The least rank correlation between the measured and the printed column."""
    ignore: bool = False
    """Show the column, but do not check it."""

    @property
    def judges_values(self) -> bool:
        return any(rule is not None for rule in (self.abs, self.rel, self.digits))

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        margins = sum(rule is not None for rule in (self.abs, self.rel, self.digits))
        if margins > 1 or self.digits is False:
            raise ValueError("give one of abs, rel and digits (a number, or true)")
        if self.ratio_to is not None and self.abs is None and self.rel is None:
            raise ValueError("ratio_to needs rel or abs beside it")
        if self.ignore == (self.judges_values or self.rank is not None):
            raise ValueError("give abs, rel, digits or rank, or else `ignore: true` alone")
        return self


class Column(Strict):
    from_: Names | None = Field(None, alias="from")
    """The experiments behind this column, if not all of the table's."""
    keys: Names | None = None
    """The keys that this column depends on, if not all. Rows that agree in them share one value and check."""
    energy: bool | None = None
    """Whether the value depends on the machine. If left out, it does when it reads joules or seconds."""
    component: Literal["gpu", "cpu", "ram", "board", "clock"] | None = None
    """The one component that it reports, or `clock` for a time. That decides if it is headed measured."""
    assumes: str | None = None
    """What the SQL adds to the meter's readings, such as a constant power. Tables and verdicts repeat it."""
    label: str | None = None
    """The heading."""
    unit: str | None = None
    """The unit of the measured value."""
    decimals: Decimals | None = None
    """Decimals to show. Checks use the unrounded value."""
    spread: str | None = None
    """Another column, to show after this one as ±."""
    better: Literal["higher", "lower"] | None = None
    """Which way is better. LaTeX sets the best value in bold."""
    if_missed: str | None = None
    """Why a reproduction may miss it. The report gives this beside a miss."""


class Table(Strict):
    title: str | None = None
    from_: Names | None = Field(None, alias="from")
    """The experiments that `results` holds in this table's SQL. All but the optional ones if left out."""
    sql: str = ""
    """One SELECT, or the name of a .sql file beside the study. A table that is only printed needs none."""
    keys: Names = ()
    """The settings that name a row."""
    reference: str | None = None
    """A CSV file of the printed values, relative to the study."""
    ignore: Names = ()
    """Headings of the reference that are not read, such as a column of years."""
    tolerance: dict[str, Tolerance] = {}
    columns: dict[str, Column] = {}
    across: Names = ()
    """Keys whose values stand side by side, as groups of columns."""
    labels: dict[str, str] = {}
    """How to write the values of keys, such as `simclr: SimCLR`."""
    hidden: bool = False
    """A step towards other tables, or a figure's points: `repro tables` prints it only when asked by name."""


class Claim(Strict):
    text: str
    section: str | None = None
    """Where the paper says it."""
    sql: str
    """One SELECT over tables that gives `holds` or `value`, or the name of a .sql file beside the study."""
    where: dict[str, Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]] = {}
    """Keys, each with the value or values that a row must have. The SQL sees and needs only those rows."""
    claimed: float | None = None
    """The number that `value` is compared with."""
    digits: Decimals | None = None
    """The decimals that the paper gives `claimed` with, where trailing zeros would be lost."""
    about: bool = False
    """The paper calls the number approximate, so `audit` allows 10%."""
    tolerance: Margin | None = None
    """What `verify` allows. The rounding of `claimed`, or 10% with `about`, if left out."""
    audit_only: bool = False
    """It is about the authors' own machine or arithmetic, so `verify` leaves it out."""
    observation: bool = False
    """It tries the authors' words on numbers that they were not about, so it neither passes nor fails."""
    if_missed: str | None = None
    """Why a reproduction may miss it. The report gives this beside a miss."""

    @model_validator(mode="after")
    def _has_a_number(self) -> Self:
        if self.claimed is None and (self.about or self.tolerance or self.digits is not None):
            raise ValueError("digits, about and tolerance need a `claimed` number")
        if self.tolerance and (self.tolerance.abs is None) == (self.tolerance.rel is None):
            raise ValueError("a claim's tolerance is one of abs and rel")
        return self
