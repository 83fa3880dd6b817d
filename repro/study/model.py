"""The study file's shape."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from repro.study.advice import Advice
from repro.study.commands import Arguments
from repro.study.evaluations import FINAL, Evaluation
from repro.study.figures import Figure
from repro.study.metrics import Metric, MetricName
from repro.study.settings import Folded, NonNegative
from repro.study.tables import Claim, Names, Table
from repro.study.values import Strict


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Values = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]


def _not_final(name: str) -> str:
    if name == FINAL:
        raise ValueError("is what the `metrics` view calls a cell's own numbers. Choose another name.")
    return name


Evaluations = dict[Annotated[str, AfterValidator(_not_final)], Evaluation]


class Inferred(Strict):
    setting: str
    """What the paper does not state."""
    value: str
    """What the study uses."""
    reason: str
    """Why."""
    otherwise: dict[str, dict[str, str]] = {}
    """Other ways to read the paper, by name. Each names the evaluation that stands in for a metric."""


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
    evaluations: Evaluations = {}
    """Further ways to score this experiment's networks. One replaces the study's of the same name."""
    command: Arguments = ()
    """A program and its arguments, run in place of training. `{key}` stands for the cell's value, and
    `{output}` for an empty folder of its own."""
    cwd: str = ""
    """The folder in which the command runs, such as a clone of its repository. By default, the study's."""
    metrics: dict[MetricName, Metric] = {}
    """Where the command's numbers are. They are no part of a cell's hash, so mending one runs nothing."""
    inputs: Names = ()
    """Files, folders or patterns that the command reads, from the study's folder. A change to one makes its
    cells stale. They take the place of a repository's tracked files."""
    smoke: dict[str, Any] | None = None
    """The values that `--smoke` gives to the command's keys, such as `{epochs: 1}`. It needs them."""

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if self.command and self.evaluations:
            raise ValueError("a command reports its own numbers, so it takes no `evaluations`")
        if not self.command and (self.cwd or self.metrics or self.inputs or self.smoke is not None):
            raise ValueError("`cwd`, `metrics`, `inputs` and `smoke` need a `command`")
        return self


class Study(Strict):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    """What commands and results call it."""
    title: str | None = None
    """The heading of its report."""
    description: str | None = None
    """What it is about, for the report."""
    citation: str | None = None
    """The paper that the study reproduces. The report opens with it."""
    inferred: list[Inferred] = []
    """What the paper leaves open, and how the study fills each gap. The report lists them."""
    requires: Annotated[Literal["gpu"] | None, Folded] = None
    """Refuse to start on the CPU unless `--device cpu` or `--smoke` is given."""
    params: dict[str, float] = {}
    """Numbers for the study's SQL, which reads them from the one-row view `params`."""
    grams_co2e_per_kwh: NonNegative | None = None
    """The carbon intensity of your electricity. Without it, CO2e is NULL."""
    defaults: dict[str, Any] = {}
    """Settings for every cell."""
    rules: list[Rule] = []
    """Settings for some cells, such as those of one method. Each `when` sees the settings before any rule."""
    experiments: dict[str, Annotated[Experiment, BeforeValidator(lambda value: value or {})]] = {}
    """What to run. A study with none can only be audited."""
    evaluations: Evaluations = {}
    """Further ways to score every trained network. They are no part of a cell's hash."""
    tables: dict[str, Table] = {}
    """The values to show and to check, by name. See tables.md."""
    claims: dict[str, Claim] = {}
    """Statements to test on the tables. See verdicts.md."""
    figures: dict[str, Figure] = {}
    """Charts for the report. See report.md."""
    advice: Advice | None = None
    """The tables that `repro advise` chooses from. See advise.md."""
    next_steps: dict[str, str] = {}
    """Commands to suggest when a run ends, each with what it is for. They are only printed."""
