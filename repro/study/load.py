"""From a study file to its plan."""

import re
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from repro.english import listed
from repro.errors import InputError
from repro.study.commands import SCRIPTS, named_files
from repro.study.expansion import Expansion
from repro.study.layers import Layers, UnknownNameError
from repro.study.model import Study
from repro.study.plan import Plan
from repro.study.problems import first_problem
from repro.study.registry import ENTRY_POINTS, PluginRecord, Registry, load_registry
from repro.study.source import Location, Source, parse_value, read_text
from repro.study.tables import Claim, Table
from repro.study.values import nearest

PARAM = "params."
TABULAR = (".csv", ".tsv", ".md", ".tex")


def read_study(path: Path) -> tuple[Source, Study]:
    """A study as it is written, before it is expanded into cells."""
    source = Source.parse(read_text(path), str(path))
    if not isinstance(source.data, dict):
        raise source.error((), "a study is a mapping with a `name`, and `experiments` or `claims`.")
    experiments = source.data.get("experiments")
    for name in experiments if isinstance(experiments, dict) else ():
        if typed := source.as_typed(("experiments", str(name), "command")):
            source.data["experiments"][name]["command"] = typed
        elif typed is not None:
            raise source.error(("experiments", name, "command"), "command: needs a program to run.")
    try:
        study = Study.model_validate(source.data)
    except ValidationError as error:
        raise source.error(*first_problem(error, Study, source.data)) from None
    if not study.experiments and not study.tables and not study.claims:
        raise source.error(("experiments",), "a study needs `experiments` to run, or `claims` to audit.")
    return source, study


def _companions(study: Study) -> list[str]:
    parts: list[Table | Claim] = [*study.tables.values(), *study.claims.values()]
    names = [part.sql.strip() for part in parts if _names_a_file(part.sql)]
    return names + [table.reference for table in study.tables.values() if table.reference]


def companion_files(path: Path) -> dict[str, str]:
    """The text of each SQL file, reference and script that a study names."""
    source, study = read_study(path)
    names = _companions(study)
    for experiment in study.experiments.values():
        read = (*experiment.inputs, *named_files(experiment.command, path.parent, experiment.cwd))
        names += [name for name in read if name.lower().endswith(SCRIPTS) and (path.parent / name).is_file()]
    return {name: _beside(source, name, (".sql", *TABULAR, *SCRIPTS), ()) for name in names}


def load_plan(
    path: Path, overrides: Sequence[str] = (), smoke: bool = False, registry: Registry | None = None
) -> Plan:
    """Check a study's keys and values and expand it. Its SQL is checked by `repro.validation`."""
    registry = registry or Registry()
    source, study = read_study(path)
    typed = dict(map(_override, overrides))
    settings = {key: value for key, value in typed.items() if not key.startswith(PARAM)}
    expansion = Expansion(Layers(study, source, settings, smoke), registry)
    cells = expansion.cells()
    resolved = {
        "params": study.params | _params(study, typed),
        "tables": {name: _table(name, study, source) for name in study.tables},
        "claims": {
            name: claim.model_copy(update={"sql": _sql(claim, source, ("claims", name))})
            for name, claim in study.claims.items()
        },
    }
    places = {
        f"{part}.{name}": source.place((part, name))
        for part in ("tables", "claims", "figures")
        for name in getattr(study, part)
    }
    return Plan(
        study=study.model_copy(update=resolved),
        path=str(path.absolute()),
        references={
            name: _beside(source, table.reference, TABULAR, ("tables", name, "reference"))
            for name, table in study.tables.items()
            if table.reference
        },
        places=places | {part: source.place((part,)) for part in ("advice", "inferred")},
        companions=tuple(_companions(study)),
        cells=cells,
        smoke=smoke,
        overrides=dict(sorted(typed.items())),
        plugins=registry.record(),
    )


def load_with_plugins(
    path: Path,
    overrides: Sequence[str],
    smoke: bool,
    files: Sequence[Path],
    recalled: Sequence[PluginRecord] = (),
) -> tuple[Plan, Registry]:
    """Installed plugins import torch, so they are loaded only if the study names something unknown."""
    registry = load_registry(files, installed=False)
    for record in recalled:
        registry.recall(record)
    try:
        return load_plan(path, overrides, smoke, registry), registry
    except UnknownNameError:
        if not entry_points(group=ENTRY_POINTS):
            raise
    registry = load_registry(files)
    for record in recalled:
        registry.recall(record)
    return load_plan(path, overrides, smoke, registry), registry


def _override(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    if not value.strip():
        raise InputError(f"--set takes KEY=VALUE, not '{text}'.")
    return key.strip(), parse_value(value)


def _params(study: Study, typed: dict[str, Any]) -> dict[str, float]:
    params = {key.removeprefix(PARAM): value for key, value in typed.items() if key.startswith(PARAM)}
    for name, value in params.items():
        if name not in study.params:
            raise InputError(f"--set: the study has no param '{name}'. {nearest(name, study.params)}")
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"--set: {PARAM}{name} must be a number.")
    return {name: float(value) for name, value in params.items()}


def _beside(source: Source, name: str, suffixes: tuple[str, ...], location: Location) -> str:
    """A file that the study names. The suffix rule keeps a stranger's study from reading a private file."""
    path = Path(source.name).parent / name
    if path.resolve().suffix.lower() not in suffixes:
        raise source.error(location, f"'{name}' must be a {listed(suffixes, 'or')} file.")
    try:
        return read_text(path)
    except InputError as error:
        raise source.error(location, str(error)) from None


def _names_a_file(sql: str) -> bool:
    return bool(re.fullmatch(r"(?!select\s).*\.sql", sql.strip(), re.IGNORECASE))


def _sql(part: Table | Claim, source: Source, location: Location) -> str:
    text = part.sql.strip()
    return _beside(source, text, (".sql",), (*location, "sql")) if _names_a_file(text) else text


def _table(name: str, study: Study, source: Source) -> Table:
    table, location = study.tables[name], ("tables", name)
    lineages: list[tuple[Location, Sequence[str] | None]] = [((*location, "from"), table.from_)]
    lineages += [((*location, "columns", key, "from"), c.from_) for key, c in table.columns.items()]
    for where, experiments in lineages:
        for experiment in experiments or ():
            if experiment not in study.experiments:
                message = f"unknown experiment '{experiment}'. {nearest(experiment, study.experiments)}"
                raise source.error(where, message)
    for key in ("reference_heading", "ignore", "out_of_scope"):
        if getattr(table, key) and not table.reference:
            raise source.error((*location, key), f"`{key}` would change nothing without a `reference`.")
    usual = tuple(key for key, experiment in study.experiments.items() if not experiment.optional)
    return table.model_copy(update={"sql": _sql(table, source, location), "from_": table.from_ or usual})
