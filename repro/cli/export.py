"""`repro export`"""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repro.cli.options import ARTIFACTS, DATA, Artifacts, Data, Only, Plugins, Set, Smoke, Spec
from repro.errors import Exit, InputError

if TYPE_CHECKING:
    from repro.data.dataset import Dataset
    from repro.study.plan import Cell

log = logging.getLogger(__name__)


def export(
    spec: Spec,
    only: Only = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="MODEL.onnx, or WEIGHTS.safetensors. By default, the cell's weights."
        ),
    ] = None,
    evaluation: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Whose classifier to export. For ONNX, by default the best on validation."
        ),
    ] = None,
    int8: Annotated[
        bool, typer.Option("--int8", help="Quantise the ONNX model, and score it again.")
    ] = False,
    overrides: Set = None,
    smoke: Smoke = False,
    plugins: Plugins = None,
    artifacts: Artifacts = ARTIFACTS,
    data: Data = DATA,
) -> None:
    """Write the cell that --only picks as a whole ONNX model, or as weights."""
    from repro.data import catalog
    from repro.deploy.export import check_out, export_model
    from repro.store.cells import StoredCells
    from repro.store.plans import open_plan
    from repro.study.registry import load_registry
    from repro.study.values import show

    if out:
        check_out(out := out.expanduser(), int8)
    root = artifacts.expanduser()
    plan = open_plan(spec, root, overrides or (), smoke, plugins or ())
    cell, *others = plan.select(only or ())
    if others:
        choices = {key: {show(c.settings.get(key)): 0 for c in (cell, *others)} for key in cell.settings}
        varying = [f"{key}={'|'.join(values)}" for key, values in choices.items() if len(values) > 1]
        raise InputError(
            f"{len(others) + 1} cells are selected. Pick one with --only: {', '.join(varying[:6])}."
        )
    if cell.command:
        raise InputError(
            f"{cell.name} is a command's cell, and its weights are wherever the command put them."
        )
    if not (attempt := StoredCells(plan, root).attempts.get(cell.id)):
        log.error("%s is not finished, or is stale. Train it with `repro run`.", cell.name)
        raise typer.Exit(Exit.INCOMPLETE)
    if attempt.status == "diverged":
        log.warning("%s diverged, so these are a broken network's weights.", cell.name)
    out = out or Path(f"{cell.name}.safetensors")

    def load_data(cell: "Cell", side: int) -> "Dataset":
        return catalog.load(cell.dataset(plan.folder), data, side)

    registry = partial(load_registry, plugins or ())
    for path in export_model(
        attempt, cell, plan.digests, out, evaluation, registry, load_data if int8 else None
    ):
        print(path)
