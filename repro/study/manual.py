"""The manual's page of settings, written from their definitions."""

from collections.abc import Iterable

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from repro.english import listed
from repro.study.advice import Advice, AdviceTable, Paper
from repro.study.datasets import Folder
from repro.study.evaluations import KINDS
from repro.study.figures import Figure
from repro.study.metrics import Metric
from repro.study.model import Experiment, Inferred, Rule, Study
from repro.study.registry import Registry
from repro.study.settings import RUN_ONLY, Settings, StopAt
from repro.study.tables import BestOf, Claim, Column, Table, Tolerance
from repro.study.values import show

PARTS: dict[str, type[BaseModel]] = {
    "A study": Study,
    "An entry of `inferred`": Inferred,
    "A rule": Rule,
    "An experiment": Experiment,
    "A data set": Folder,
    "`stop_at`": StopAt,
    "A command's metric": Metric,
    "A table": Table,
    "A column": Column,
    "`best_of`": BestOf,
    "A tolerance": Tolerance,
    "A claim": Claim,
    "A figure": Figure,
    "`advice`": Advice,
    "A table for advice": AdviceTable,
    "`printed`, for advice": Paper,
}


def settings_page(registry: Registry) -> str:
    """Markdown that lists a study's keys, every setting, each method's options and each evaluation's."""
    common = Settings.model_fields
    run_only = listed(f"`{name}`" for name, field in common.items() if RUN_ONLY in field.metadata)
    options: dict[str, str] = {}
    differences = []
    for method, model in registry.methods.items():
        own = {
            n: f for n, f in model.model_fields.items() if n not in common or f.default != common[n].default
        }
        differences.append([f"`{method}`", ", ".join(f"`{name}` {_default(f)}" for name, f in own.items())])
        for name, field in own.items():
            if name not in common and not options.get(name):
                options[name] = field.description or ""
    parts = [
        "# Settings",
        "`repro schema --markdown` writes this page from the code. [running.md](running.md#studies) says "
        "where settings go in a study.",
        *(f"## {title}\n\n{_fields(model, 'Key')}" for title, model in PARTS.items()),
        "## Every method's settings",
        _fields(Settings),
        f"{run_only} say how a cell runs and not what it is, so a change to them trains nothing again.",
        "## Each method's defaults",
        _table(["Method", "Its own options, and the defaults that differ from those above"], differences),
        "## The methods' options",
        _table(["Option", "Meaning"], ([f"`{name}`", meaning] for name, meaning in options.items())),
        "## Evaluations",
    ]
    for kind, evaluation in KINDS.items():
        parts += [f"### `kind: {kind}`", str(evaluation.__doc__), _fields(evaluation)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _default(field: FieldInfo) -> str:
    return "(required)" if field.is_required() else show(field.get_default(call_default_factory=True))


def _fields(model: type[BaseModel], heading: str = "Setting") -> str:
    fields = {f.alias or name: f for name, f in model.model_fields.items() if name != "kind" or f.description}
    rows = [[f"`{name}`", _default(field), field.description or ""] for name, field in fields.items()]
    return _table([heading, "Default", "Meaning"], rows) if rows else ""


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
