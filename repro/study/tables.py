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
    """The largest difference from the printed value that passes, in the value's own unit."""
    rel: Annotated[Annotated[float, Field(ge=0, le=1)] | None, BeforeValidator(percent)] = None
    """The largest difference that passes, as a share of the printed value: 0.2 or 20%."""


class Tolerance(Margin):
    digits: Decimals | bool | None = None
    """A value passes if it equals the printed one when both are rounded to this many decimals. `true` stands
    for the decimals that the reference prints."""
    ratio_to: dict[str, Any] | None = None
    """The keys of one row, the anchor, as in `{method: simclr}`. Each value is divided by the anchor's, and
    `abs` or `rel` is applied to that ratio. It suits joules, which do not carry across machines."""
    rank: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The least Spearman correlation between the measured and the printed column. It adds one check."""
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
    """A DuckDB expression over one cell. It may name the cell's settings and metrics, the columns of
    `results` and the study's `params`. If left out, it is the column's name. `NAME: EXPRESSION` is short for
    `NAME: {value: EXPRESSION}`."""
    evaluation: str | None = None
    """The evaluation whose metrics, labels and joules `value` reads, in place of the cell's own."""
    over_seeds: Literal["mean", "std"] = "mean"
    """How the seeds' values become one: `mean`, or `std` for their sample standard deviation."""
    from_: Names | None = Field(None, alias="from")
    """The experiments behind this column, if they are not the table's."""
    keys: Names | None = None
    """The table's keys that this column depends on, if not all of them. Rows that agree in these keys share
    one value and one check."""
    energy: bool | None = None
    """Whether the value is judged as an energy, which needs cells that ran alone on the same hardware and
    meters. If left out, it is when it depends on joules or times."""
    component: Literal["gpu", "cpu", "ram", "board", "clock"] | None = None
    """The one component whose energy it reports (`gpu`, `cpu`, `ram` or `board`), or `clock` for a time. Its
    heading then says measured or modelled by that component's meter alone."""
    assumes: str | None = None
    """In words, what `value` adds to the meter's readings, such as a constant power. Tables and verdicts
    repeat it."""
    label: str | None = None
    """The column's heading, if not its name. The reference may use either."""
    unit: str | None = None
    """The unit that is shown with the value. Nothing is converted, so `value` must give this unit."""
    decimals: Decimals | None = None
    """The number of decimals to show. Checks use the unrounded value."""
    spread: str | None = None
    """The name of another column, which is shown after this one as its ±."""
    better: Literal["higher", "lower"] | None = None
    """Whether `higher` or `lower` is better. LaTeX then sets the best value in bold."""
    if_missed: str | None = None
    """Why a reproduction may miss the printed value. The report gives this beside a miss."""


def _column(given: Any) -> Any:
    return {"value": given} if isinstance(given, str) else given or {}


class BestOf(Strict):
    settings: Annotated[Names, Field(min_length=1)]
    """The settings to choose, such as `lr`. A chosen setting can be shown as a column, and is never
    judged."""
    by: str
    """What decides the choice: an expression over one cell, such as `validation_accuracy`. Its mean is taken
    over the seeds that all of the row's configurations have."""
    better: Literal["higher", "lower"] = "higher"
    """Whether the `higher` or the `lower` mean of `by` wins."""
    evaluation: str | None = None
    """The evaluation whose metrics `by` reads."""


class Table(Strict):
    title: str | None = None
    """The table's caption."""
    from_: Names | None = Field(None, alias="from")
    """The experiments whose cells it reads. If left out, it reads all but the optional ones."""
    keys: Names = ()
    """The settings that name a row. With `evaluation` among them, each named evaluation has a row."""
    columns: dict[str, Annotated[Column, BeforeValidator(_column)]] = {}
    """Its columns, by name. If left out, it has those that `tolerance` names."""
    best_of: BestOf | None = None
    """Where a row has several configurations (cells that differ in more than their seed), choose the best one
    and give its values."""
    mean_over: Names = ()
    """Settings to average over where a row has several values of them. The average is taken within each seed,
    so they need the same seeds."""
    min_seeds: Annotated[int, Field(ge=1)] | None = None
    """Judge a value once this many of its first seeds have finished, provided that no later seed has been
    started and left unfinished."""
    sql: str = ""
    """One SELECT over tables or views, in place of the columns' `value`s. It may be the name of a .sql file
    beside the study."""
    where: Where = {}
    """For `sql` that reads only other tables: keys, each with the value or values that a row must have. The
    SQL sees and needs only those rows."""
    reference: str | None = None
    """The file that holds the paper's printed table, relative to the study file. It ends in .csv, .tsv, .md
    or .tex, and a .md file may hold HTML."""
    reference_heading: str | None = None
    """The heading of the table's section, or the line above it, if the reference has several tables."""
    ignore: Names = ()
    """Headings, row names or unreadable cells of the reference that are not read, such as a column of
    years."""
    out_of_scope: Annotated[tuple[Where, ...], BeforeValidator(_listed)] = ()
    """Printed rows that the study does not run, such as `{method: [vit, swin]}`. They are listed, and never
    judged."""
    tolerance: dict[str, Tolerance] = {}
    """For each printed column, by name, how close the measured value must be."""
    across: Names = ()
    """Keys whose values stand side by side as groups of columns, and not in rows."""
    labels: dict[str, str] = {}
    """How to write keys and their values, such as `simclr: SimCLR`. The reference may use either form."""
    hidden: bool = False
    """`repro tables` prints it only when asked for it by name. This suits a step towards other tables, or a
    figure's points."""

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
    """One SELECT over tables, or the name of a .sql file beside the study. It gives one row, with either
    `holds`, which is true or false, or a number `value`. A column `detail` is added to the reason."""
    where: Where = {}
    """Keys, each with the value or values that a row must have. The SQL sees and needs only those rows."""
    claimed: float | None = None
    """The number that the paper states. The SQL's `value` is compared with it."""
    digits: Decimals | None = None
    """The number of decimals that the paper gives `claimed` with. It is needed for a number such as 1.50,
    whose last zero YAML drops."""
    about: bool = False
    """The paper calls the number approximate, so `audit` allows 10%."""
    tolerance: Margin | None = None
    """How far from `claimed` the measured value may be, as `{abs: 2}` or `{rel: 20%}`. If left out, `verify`
    allows the rounding of `claimed`, or 10% with `about`."""
    audit_only: bool = False
    """The claim is about the authors' own machine or arithmetic, so `verify` leaves it out."""
    observation: bool = False
    """The paper makes this claim about other numbers than those that the SQL reads, such as another data
    set's. `audit` shows the outcome without judging it, and `verify` leaves it out."""
    if_missed: str | None = None
    """Why a reproduction may miss the claim. The report gives this beside a miss."""

    @model_validator(mode="after")
    def _has_a_number(self) -> Self:
        if self.claimed is None and (self.about or self.tolerance or self.digits is not None):
            raise ValueError("digits, about and tolerance need a `claimed` number")
        if self.tolerance and (self.tolerance.abs is None) == (self.tolerance.rel is None):
            raise ValueError("a claim's tolerance is one of abs and rel")
        return self
