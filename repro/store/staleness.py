"""Today's digests of all that a study's results rest on. Nothing is run, and torch is not imported."""

import os
from collections.abc import Sequence
from pathlib import Path

from repro.english import listed
from repro.errors import InputError
from repro.store.attempts import stored_cells, validation_subject
from repro.store.inputs import GONE, Inputs, first_few
from repro.study.plan import Cell, Plan, declared_files
from repro.study.registry import Registry

CHANGED = "changed"  # no attempt has this digest


def with_current_digests(plan: Plan, registry: Registry, root: Path) -> Plan:
    """A plan with the digests of its methods, plugins, weights, inputs and images as they are now.

    What is no longer there, as on another machine, keeps the digest that `run` last saw, and a notice says
    so. Only cells with stored attempts are looked at, so a study that has not run reads no images.
    """
    stored = set(stored_cells(root))
    cells = [cell for cell in plan.cells if cell.id in stored]
    placed = Path(plan.path).is_absolute()  # a snapshot alone has only the file's name
    gone = _gone_plugins(cells, registry)
    gone += plan.missing_files(cells) if placed else declared_files(cells)
    plan = plan.with_code_digests(cells, registry, files=placed)
    digests, notices = dict(plan.digests), list(plan.notices)
    in_folders = [one for cell in cells for one in cell.on_each_dataset() if one.folder]
    for subject, cell in {cell.subjects()["data_digest"]: cell for cell in in_folders}.items():
        if not placed or not os.path.exists(plan.beside(str(cell.folder))):  # noqa: PTH110
            gone.append(f"the folder {cell.folder}")
            continue
        try:
            digests[subject], digests[validation_subject(cell)] = _image_digests(plan, cell)
        except InputError as error:
            digests[subject] = CHANGED
            notices.append(f"The cells of {plan.study.name} on {cell.folder} are stale. {error}")
    inputs = Inputs(plan, root)
    for cell in plan.scripts(cells):
        digests[cell.subjects()["data_digest"]] = inputs.current(cell, plan.digests) or CHANGED
    notices += inputs.notices()
    lost = [name for name, digest in inputs.digests.items() if digest == GONE != digests.get(f"file:{name}")]
    gone += first_few([name for name in lost if name not in gone])
    if not all(registry.has_files_of(*cell.network) for cell in cells if cell.network):
        notices.append(f"{plan.study.name} is not checked for changes to its plugin. Name it with --plugin.")
    if gone:
        names = listed(dict.fromkeys(gone), "or")
        notices.append(f"{plan.study.name} is not checked for changes to {names}, which cannot be found.")
    return plan.model_copy(update={"digests": digests, "notices": tuple(notices)})


def _image_digests(plan: Plan, cell: Cell) -> tuple[str, str]:
    from repro.data.catalog import folder_digests

    folder = cell.dataset(plan.folder)
    assert not isinstance(folder, str)
    return folder_digests(folder)


def _gone_plugins(cells: Sequence[Cell], registry: Registry) -> list[str]:
    """Bring the registry's plugins up to date, and name what these cells need of them that is gone."""
    gone, names = registry.refresh(), []
    for method, backbone in dict.fromkeys(cell.network for cell in cells if cell.network):
        names += [name for file in registry.files_of(method, backbone) for name in gone.get(file.path, ())]
    return names
