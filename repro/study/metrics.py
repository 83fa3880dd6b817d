"""How a study says where a script's numbers are."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from repro.study.values import Strict

# In a pattern: an escaped character, a class of characters, or the bracket that opens a capturing group.
_PARTS = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^]])*\]|(\((?!\?)|\(\?P?<\w+>)")


def group_starts(pattern: str) -> list[int]:
    """Where the text of each capturing group begins."""
    return [part.end() for part in _PARTS.finditer(pattern) if part[1]]


def _one_group(pattern: str) -> str:
    import duckdb  # slow to import

    try:
        with duckdb.connect() as database:
            database.execute("SELECT regexp_matches('', ?)", [pattern])
    except duckdb.Error as error:
        problem = str(error).splitlines()[0].partition(": ")[2]
        raise ValueError(f"is not a regular expression that DuckDB reads: {problem}") from None
    if len(group_starts(pattern)) != 1:
        raise ValueError(
            r"needs exactly one group, around the number, as in 'Accuracy: ([\d.]+)'. "
            r"Write any other group as (?:...), and a plain bracket as \("
        )
    return pattern


def _readable_by_sql(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be a name of letters, digits and _, since SQL reads it")
    return name


MetricName = Annotated[str, AfterValidator(_readable_by_sql)]


class Metric(Strict):
    """Where one of a command's numbers is. With no `pattern` and no `file`, it is in `REPRO_METRICS`."""

    pattern: Annotated[str, AfterValidator(_one_group)] | None = None
    """A regular expression with one group around the number. It searches `file`, or else what is printed."""
    file: str | None = None
    """A file that the command writes, from `cwd`. It may hold `*`. Without `pattern`, it is CSV or JSON."""
    column: str | None = None
    """The column or key, if it is not the metric's name. Nested keys are joined with dots."""
    where: dict[str, str | float | bool] = {}
    """Only the rows or lines that have these values, such as `{split: test, rank: 0}`."""
    take: Literal["last", "max", "min", "mean"] | None = None
    """Which value counts if there are several. Left out, it is the last, unless that is ambiguous. `mean` is
    of the last values where ranks, folds or batches each give one, and otherwise of all."""
    scale: float | None = None
    """What to multiply by: 100 turns a fraction into per cent."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.pattern and self.column:
            raise ValueError("a `pattern` reads text, so it takes no `column`")
        return self
