"""The study file's shape."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from repro.study.advice import Advice
from repro.study.figures import Figure
from repro.study.settings import Folded, NonNegative
from repro.study.tables import Claim, Table
from repro.study.values import Strict


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Values = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]


class Rule(Strict):
    when: dict[str, Values]
    """Settings, each with the value or values that a cell must have."""
    set: dict[str, Any]
    """What such cells get. It overrides `defaults`; an experiment's `set` and `grid` override it."""


class Experiment(Strict):
    set: dict[str, Any] = {}
    """Overrides `defaults` and `rules`."""
    grid: dict[str, Values] = {}
    """The product of these lists gives the cells."""
    exclusive: bool = False
    """Its energy feeds a table: its cells run alone, and keep stepping if they diverge."""
    optional: bool = False
    """Run only when `--only experiment=NAME` asks for it."""


class Study(Strict):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    title: str | None = None
    description: str | None = None
    requires: Annotated[Literal["gpu"] | None, Folded] = None
    """Refuse to start on the CPU unless `--device cpu` or `--smoke` is given."""
    params: dict[str, float] = {}
    """Numbers for the study's SQL, which reads them from the one-row view `params`."""
    grams_co2e_per_kwh: NonNegative | None = None
    """The carbon intensity of your electricity. Without it, CO2e is NULL."""
    defaults: dict[str, Any] = {}
    """Settings for every cell."""
    rules: list[Rule] = []
    """Settings for some cells, such as those of one method. Later rules win."""
    experiments: Annotated[
        dict[str, Annotated[Experiment, BeforeValidator(lambda value: value or {})]], Field(min_length=1)
    ]
    tables: dict[str, Table] = {}
    claims: dict[str, Claim] = {}
    figures: dict[str, Figure] = {}
    advice: Advice | None = None
