"""Every cell in a results folder as one study with no tables, for queries across studies."""

import json
import re
from pathlib import Path

from repro.store.attempts import read_attempts, stored_cells
from repro.store.snapshots import read_snapshots
from repro.study.model import Study
from repro.study.plan import Cell, Plan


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
