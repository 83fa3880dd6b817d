"""Which studies a reading command reads: one by name, each stored one, or all stored cells as one."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from repro.errors import InputError
from repro.store.attempts import read_attempts, stored_cells, validation_subject
from repro.store.snapshots import (
    every_snapshot,
    located,
    origin_of,
    read_snapshots,
    stem,
    stored_plugins,
    stored_variants,
    study_file,
    with_later_settings,
    with_stored_digests,
)
from repro.store.staleness import with_current_digests
from repro.study.bundled import find_study, published_folder
from repro.study.load import load_with_plugins
from repro.study.model import Study
from repro.study.plan import Cell, Plan
from repro.study.registry import PluginRecord, Registry, load_registry

log = logging.getLogger(__name__)


Opened = tuple[Plan, Registry]


def plan_openers(
    spec: str | None,
    root: Path,
    overrides: Sequence[str],
    smoke: bool,
    plugins: Sequence[Path],
    with_published: bool = False,
) -> list[Callable[[], Opened]]:
    """A function that opens the study that STUDY names or, without one, each variant stored in `root`.

    Each plan comes with today's digests, so results that rest on anything older do not count. Plugins that a
    stored run used are recalled from its snapshot and never run, so reading results imports no torch.
    """
    snapshots = read_snapshots(root)
    roots = [published_folder(), root] if with_published else [root]
    if spec is not None:
        path = find_study(spec)
        return [lambda: _current(_open(path, root, snapshots, overrides, smoke, plugins), roots)]
    if overrides or smoke:
        raise InputError("--set and --smoke need a STUDY. Without one, every stored variant is read.")
    variants = stored_variants(snapshots)
    own = {(plan.heading, plan.origin) for plan in variants}
    variants += [s for one in roots[:-1] for s in read_snapshots(one) if (s.heading, s.origin) not in own]

    def reopen(variant: Plan) -> Opened:
        return _current(_reopen(variant, root, snapshots, plugins), roots)

    return [partial(reopen, variant) for variant in variants]


def open_plan(spec: str, root: Path, overrides: Sequence[str], smoke: bool, plugins: Sequence[Path]) -> Plan:
    (opener,) = plan_openers(spec, root, overrides, smoke, plugins)
    return announced([opener()], plugins)[0]


def _current(opened: Opened, roots: Sequence[Path]) -> Opened:
    plan, registry = opened
    for root in roots:
        plan = with_current_digests(plan, registry, root)
    return plan, registry


def announced(opened: Sequence[Opened], plugins: Sequence[Path]) -> list[Plan]:
    """The plans, after a warning of each of their notices and of each plugin that none of them uses."""
    warn_once(notice for plan, _ in opened for notice in plan.notices)
    for plugin in plugins:
        if not any(_uses(plan, registry, plugin) for plan, registry in opened):
            load_registry([plugin], installed=False)  # a file that is no plugin is an error in any case
            log.warning("--plugin %s changes nothing: no cell here uses its methods or backbones.", plugin)
    return [plan for plan, _ in opened]


def warn_once(notices: Iterable[str]) -> None:
    for notice in dict.fromkeys(notices):
        log.warning("%s", notice)


def _uses(plan: Plan, registry: Registry, plugin: Path) -> bool:
    return any(
        Path(file.path) == plugin.resolve()
        for cell in plan.cells
        if not cell.command
        for file in registry.files_of(cell.settings["method"], cell.settings["backbone"])
    )


def _recalled(snapshots: list[Plan], root: Path, origin: str, path: Path) -> list[PluginRecord]:
    """The stored plugins, this study's first, since two studies may give one name to other code."""
    ordered = sorted(snapshots, key=lambda s: (s.path == path.name, s.origin == origin))[::-1]
    folder = path.parent if path.is_absolute() else None
    return [stored_plugins(s, root, folder if s.path == path.name else None) for s in ordered]


def _open(
    path: Path,
    root: Path,
    snapshots: list[Plan],
    overrides: Sequence[str],
    smoke: bool,
    plugins: Sequence[Path],
) -> Opened:
    recalled = _recalled(snapshots, root, origin_of(path, root), path.absolute())
    plan, registry = load_with_plugins(path, overrides, smoke, plugins, recalled)
    return with_stored_digests(located(plan, root), snapshots), registry


def _reopen(snapshot: Plan, root: Path, snapshots: list[Plan], plugins: Sequence[Path]) -> Opened:
    """A stored variant as its files are today or, where they are gone, as it was."""
    reason = f"{snapshot.path} is not where it was"
    if path := study_file(snapshot, root):
        overrides = [
            f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in snapshot.overrides.items()
        ]
        try:
            plan, registry = _open(path, root, snapshots, overrides, snapshot.smoke, plugins)
        except InputError as error:
            if plugins:
                load_registry(plugins, installed=False)  # its own fault, if it has one, says more
            raise InputError(
                f"{error}\nThis is the file of the stored study {snapshot.heading}. Mend it, name another "
                f"study as STUDY, or forget this one by deleting {root / 'studies' / stem(snapshot)}-*.json."
            ) from None
        renamed = plan.study.name != snapshot.study.name
        if not renamed or not any(
            (s.study.name, s.origin) == (plan.study.name, plan.origin) for s in snapshots
        ):
            kept = {"digests": snapshot.digests | plan.digests, "source": snapshot.source}
            return plan.model_copy(update=kept), registry
        reason = f"{snapshot.path} now holds another study, {plan.study.name}"
    registry = load_registry(plugins, installed=False)
    for record in _recalled(snapshots, root, snapshot.origin, Path(snapshot.path)):
        registry.recall(record)
    notice = f"{snapshot.study.name} is read from its snapshot, as it was last run: {reason}."
    return snapshot.model_copy(update={"notices": (notice,), "path": str(path or snapshot.path)}), registry


def matching_plans(plans: Sequence[Plan], only: Sequence[str]) -> list[Plan]:
    """Those with a selected cell. Filters that select none in any study are an error."""
    kept, errors = [], []
    for plan in plans:
        try:
            if not only or plan.select(only):
                kept.append(plan)
        except InputError as error:
            errors.append(error)
    if errors and not kept:
        raise errors[0]
    return kept


def all_runs(root: Path, plugins: Sequence[Path] | None = None, with_published: bool = False) -> Plan:
    """Every stored cell as one study, also those that an edited study no longer plans."""
    roots = [published_folder(), root] if with_published else [root]
    snapshots, history = (
        [s for one in roots for s in read(one)] for read in (read_snapshots, every_snapshot)
    )
    opened = []
    for snapshot in snapshots:
        plan, registry = _reopen(snapshot, root, snapshots, plugins or ())
        versions = [
            old for old in history if (old.heading, old.origin) == (snapshot.heading, snapshot.origin)
        ]
        planned = {cell.id: cell for version in [*versions, plan] for cell in version.cells}
        opened.append((plan.model_copy(update={"cells": tuple(planned.values())}), registry))
    cells: dict[str, Cell] = {}
    digests: dict[str, str] = {}
    for plan in announced([_current(one, roots) for one in opened], plugins or ()):
        for cell in plan.cells:
            cells[cell.id] = scoped = _scoped(cell, plan.origin, cells.get(cell.id))
            names = zip(_digest_keys(cell), _digest_keys(scoped), strict=True)
            digests |= {new: plan.digests[old] for old, new in names if old in plan.digests}
    for cell_id in stored_cells(root):
        if cell_id not in cells and (attempts := read_attempts(root, cell_id)):
            settings = json.loads(attempts[-1].settings)
            if "pipeline" in settings:  # or it ran a command, which only its snapshot could tell
                settings = with_later_settings(settings)
                cells[cell_id] = Cell(id=cell_id, settings=settings, experiments=(), exclusive=False)
    study = Study.model_validate({"name": "all runs", "experiments": {"all": {}}})
    plan = Plan(study=study, path="", references={}, places={}, cells=tuple(cells.values()), digests=digests)
    unplanned = [cell for cell in plan.cells if not cell.experiments]
    return plan.with_code_digests(unplanned, Registry(), files=False)


def _digest_keys(cell: Cell) -> list[str]:
    return [*cell.subjects().values(), validation_subject(cell)]


def _scoped(cell: Cell, origin: str, earlier: Cell | None) -> Cell:
    """A cell with paths that are its study's alone, since two studies may mean other files by one path."""
    update = {
        "folder": cell.folder and f"{origin}/{cell.folder}",
        "inputs": tuple(f"{origin}/{name}" for name in cell.inputs),
    }
    if earlier:
        update["experiments"] = tuple(dict.fromkeys((*earlier.experiments, *cell.experiments)))
        return cell.model_copy(update=update | {"evaluations": earlier.evaluations | cell.evaluations})
    return cell.model_copy(update=update)
