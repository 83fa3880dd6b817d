"""Tables and claims, as a study declares them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from repro.study.settings import NonNegative
from repro.study.values import Strict, percent


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Decimals = Annotated[int, Field(ge=0, le=15)]
Where = dict[str, Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]]


class Margin(Strict):
    abs: NonNegative | None = None
    """The largest difference, in the quantity's unit."""
    rel: Annotated[Annotated[float, Field(ge=0, le=1)] | None, BeforeValidator(percent)] = None
    """The largest difference, as a share of the reference: 0.2 or 20%."""


class Tolerance(Margin):
    digits: Decimals | bool | None = None
    """Equal when rounded to this many decimals or, if `true`, to those that the reference prints."""
    ratio_to: dict[str, Any] | None = None
    """With `abs` or `rel`: compare each value's ratio to the row with these keys, which is the anchor."""
    rank: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The least Spearman correlation between the measured and the printed column. It is one further check."""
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
    value: str | None = None
    """A DuckDB expression over one cell. Its name if left out, and `NAME: EXPRESSION` is short for this."""
    evaluation: str | None = None
    """The evaluation whose metrics, labels and joules `value` reads, in place of the cell's own."""
    over_seeds: Literal["mean", "std"] = "mean"
    """What is made of the seeds' values: their mean, or their sample standard deviation."""
    from_: Names | None = Field(None, alias="from")
    """The experiments behind this column, if they are not the table's."""
    keys: Names | None = None
    """The keys that this column depends on, if not all. Rows that agree in them share one value and check."""
    energy: bool | None = None
    """Whether the rules for energy apply. If left out, they do when it depends on joules or times."""
    component: Literal["gpu", "cpu", "ram", "board", "clock"] | None = None
    """The one component that it reports, or `clock` for a time. That decides if it is headed measured."""
    assumes: str | None = None
    """What it adds to the meter's readings, such as a constant power. Tables and verdicts repeat it."""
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


def _column(given: Any) -> Any:
    return {"value": given} if isinstance(given, str) else given or {}


class BestOf(Strict):
    settings: Annotated[Names, Field(min_length=1)]
    """The settings to choose, such as `lr`."""
    by: str
    """An expression over one cell, as a column's `value` is. Its mean over the shared seeds decides."""
    better: Literal["higher", "lower"] = "higher"
    """Which way is better."""
    evaluation: str | None = None
    """The evaluation whose metrics `by` reads."""


class Table(Strict):
    title: str | None = None
    """Its caption."""
    from_: Names | None = Field(None, alias="from")
    """The experiments behind it. All but the optional ones if left out."""
    keys: Names = ()
    """The settings that name a row. With `evaluation` among them, each named evaluation has a row."""
    columns: dict[str, Annotated[Column, BeforeValidator(_column)]] = {}
    """Its values, by name. If left out, those that `tolerance` names."""
    best_of: BestOf | None = None
    """Choose one of each row's configurations, and give that one's values."""
    mean_over: Names = ()
    """Settings whose configurations are averaged within each seed."""
    min_seeds: Annotated[int, Field(ge=1)] | None = None
    """Judge a value once this many of its first seeds have finished, if the others are untried."""
    sql: str = ""
    """In place of `value`s: one SELECT over tables or views, or the name of a .sql file beside the study."""
    where: Where = {}
    """For SQL over tables alone: the rows that it sees and needs, as for a claim."""
    reference: str | None = None
    """The printed values, as CSV, Markdown, HTML or LaTeX, relative to the study."""
    reference_heading: str | None = None
    """The heading above the table, where the reference is a README with several."""
    ignore: Names = ()
    """Headings or row names of the reference that are not read, such as a column of years."""
    out_of_scope: Annotated[tuple[Where, ...], BeforeValidator(_listed)] = ()
    """Printed rows that the study does not run, such as `{method: [vit, swin]}`. They are only listed."""
    tolerance: dict[str, Tolerance] = {}
    """How each printed column is judged."""
    across: Names = ()
    """Keys whose values stand side by side, as groups of columns."""
    labels: dict[str, str] = {}
    """How to write the values of keys, such as `simclr: SimCLR`."""
    hidden: bool = False
    """A step towards other tables, or a figure's points: `repro tables` prints it only when asked by name."""

    @property
    def declares_values(self) -> bool:
        """Whether it is measured without SQL. A reference with no `value`, and nothing to judge, is not."""
        judged = any(not tolerance.ignore for tolerance in self.tolerance.values())
        return not self.sql and (not self.reference or judged or any(c.value for c in self.columns.values()))

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        of_columns = any(c.value or c.evaluation or c.over_seeds != "mean" for c in self.columns.values())
        if not self.declares_values and (of_columns or self.best_of or self.mean_over or self.min_seeds):
            raise ValueError(
                "evaluation, over_seeds, best_of, mean_over and min_seeds need a column with a `value`, "
                "and a table with `sql` takes none of them"
            )
        if self.where and not self.sql:
            raise ValueError("`where` needs `sql`. A declared table has a row for each planned key")
        return self


class Claim(Strict):
    text: str
    """What is claimed, in words."""
    section: str | None = None
    """Where the paper says it."""
    sql: str
    """One SELECT over tables that gives `holds` or `value`, or the name of a .sql file beside the study."""
    where: Where = {}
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
    """It tries the authors' words on numbers that they were not about, so only `audit` shows it, unjudged."""
    if_missed: str | None = None
    """Why a reproduction may miss it. The report gives this beside a miss."""

    @model_validator(mode="after")
    def _has_a_number(self) -> Self:
        if self.claimed is None and (self.about or self.tolerance or self.digits is not None):
            raise ValueError("digits, about and tolerance need a `claimed` number")
        if self.tolerance and (self.tolerance.abs is None) == (self.tolerance.rel is None):
            raise ValueError("a claim's tolerance is one of abs and rel")
        return self
