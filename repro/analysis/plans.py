"""Which studies a reading command reads: one by name, each stored one, or all stored cells as one."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from repro.errors import InputError
from repro.store.attempts import read_attempts, stored_cells
from repro.store.snapshots import located, read_snapshots, stored_variants, with_stored_digests
from repro.study.bundled import find_study
from repro.study.load import load_with_plugins
from repro.study.model import Study
from repro.study.plan import Cell, Plan


def open_plans(
    spec: str | None, root: Path, overrides: list[str] | None, smoke: bool, plugins: list[Path] | None
) -> list[Plan]:
    """The study that SPEC names or, without one, each variant stored in `root`. There may be none.

    Plugins that a stored run used are recalled from its snapshot, so reading results imports no torch.
    """

    snapshots = read_snapshots(root)
    if spec is None:
        if overrides or smoke:
            raise InputError("--set and --smoke need a SPEC. Without one, every stored variant is read.")
        return stored_variants(snapshots)
    recalled = [snapshot.plugins for snapshot in reversed(snapshots)]
    plan, registry = load_with_plugins(find_study(spec), overrides or (), smoke, plugins or (), recalled)
    plan = with_stored_digests(located(plan, root), snapshots)
    loaded = [
        c
        for c in plan.cells
        if not c.command and registry.digest_of_bytes(c.settings["method"], c.settings["backbone"])
    ]
    return [plan.with_code_digests(loaded, registry)]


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


def all_runs(root: Path) -> Plan:
    cells: dict[str, Cell] = {}
    digests: dict[str, str] = {}
    for snapshot in read_snapshots(root):
        # Two studies may mean different images by one path.
        scope = f"{snapshot.origin}/"
        digests |= {
            re.sub("^folder:", rf"\g<0>{scope}", key): value for key, value in snapshot.digests.items()
        }
        for cell in snapshot.cells:
            earlier = cells[cell.id].experiments if cell.id in cells else ()
            experiments = tuple(dict.fromkeys((*earlier, *cell.experiments)))
            folder = cell.folder and scope + cell.folder
            cells[cell.id] = cell.model_copy(update={"experiments": experiments, "folder": folder})
    for cell_id in stored_cells(root):
        # A study that was edited no longer plans some of the cells that it ran.
        if cell_id not in cells and (attempts := read_attempts(root, cell_id)):
            settings = json.loads(attempts[-1].settings)
            cells[cell_id] = Cell(id=cell_id, settings=settings, experiments=(), exclusive=False)
    study = Study.model_validate({"name": "all runs", "experiments": {"all": {}}})
    return Plan(study=study, path="", references={}, places={}, cells=tuple(cells.values()), digests=digests)
