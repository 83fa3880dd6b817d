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
    """What the study uses in its place."""
    reason: str
    """Why the study chose that."""
    otherwise: dict[str, dict[str, str]] = {}
    """Other ways to read the paper, by name. Each says which evaluation stands in for a metric, as in `The
    training subset: {accuracy: subset_bank}`."""


class Rule(Strict):
    when: dict[str, Values]
    """Settings, each with the value or values that a cell must have before any rule applies. A rule that
    matches no cell of the study as written is an error."""
    set: dict[str, Any]
    """The settings that such cells get. They override `defaults` and earlier rules, and an experiment's `set`
    and `grid` override them. One that is overridden in every cell is an error."""


class Experiment(Strict):
    set: dict[str, Any] = {}
    """Settings for all of its cells. They override `defaults` and `rules`."""
    grid: dict[str, Values] = {}
    """Settings, each with a list of values. There is one cell for each combination."""
    exclusive: bool = False
    """Run its cells one at a time, so that their energy can be compared. They keep stepping if they
    diverge."""
    optional: bool = False
    """Run it only when `--only experiment=NAME` asks for it."""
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
    """The values that `--smoke` gives to the command's keys, such as `{epochs: 1}`. Without them, `--smoke`
    refuses to run the command."""

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if self.command and self.evaluations:
            raise ValueError("a command reports its own numbers, so it takes no `evaluations`")
        if not self.command and (self.cwd or self.metrics or self.inputs or self.smoke is not None):
            raise ValueError("`cwd`, `metrics`, `inputs` and `smoke` need a `command`")
        return self


class Study(Strict):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    """The name that commands and results use for the study."""
    title: str | None = None
    """The heading of its report."""
    description: str | None = None
    """What it is about, for the report."""
    citation: str | None = None
    """The paper that the study reproduces. The report opens with it."""
    inferred: list[Inferred] = []
    """What the paper leaves open, and how the study fills each gap. The report lists them."""
    requires: Annotated[Literal["gpu"] | None, Folded] = None
    """With `gpu`, the study does not start on the CPU unless `--device cpu` or `--smoke` is given."""
    params: dict[str, float] = {}
    """Numbers for the study's tables, by name. A column's `value` can name one, SQL reads them from the
    one-row view `params`, and `--set params.NAME=VALUE` changes one."""
    grams_co2e_per_kwh: NonNegative | None = None
    """The carbon intensity of your electricity. Without it, `co2e_grams` is NULL."""
    defaults: dict[str, Any] = {}
    """Settings for every cell. Rules and experiments override them."""
    rules: list[Rule] = []
    """Settings for some of the cells, such as those of one method."""
    experiments: dict[str, Annotated[Experiment, BeforeValidator(lambda value: value or {})]] = {}
    """What to run, by name. A study with no experiments can only be audited."""
    evaluations: Evaluations = {}
    """Further ways to score every trained network, by name. Adding or changing one trains nothing again."""
    tables: dict[str, Table] = {}
    """The values to show and to check, by name. See [tables.md](tables.md)."""
    claims: dict[str, Claim] = {}
    """Statements to test on the tables, by name. See [verdicts.md](verdicts.md)."""
    figures: dict[str, Figure] = {}
    """Charts for the report, by name."""
    advice: Advice | None = None
    """The tables that `repro advise` chooses from. See [edge.md](edge.md)."""
    next_steps: dict[str, str] = {}
    """Commands to suggest when a run ends, each with what it is for. They are only printed."""
