"""`repro status`"""

import json
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from repro.cli.options import (
    ARTIFACTS,
    DATA,
    Artifacts,
    Data,
    Device,
    Jobs,
    Json,
    Only,
    Plugins,
    Published,
    Set,
    Shard,
    Smoke,
    Spec,
    WithPublished,
)
from repro.cli.run import parse_jobs, was_typed
from repro.english import count
from repro.errors import Exit, InputError

if TYPE_CHECKING:
    from repro.execution.states import CellStatus


def status(
    context: typer.Context,
    spec: Spec,
    only: Only = None,
    overrides: Set = None,
    smoke: Smoke = False,
    shard: Shard = None,
    as_json: Json = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Time this machine, and predict the time and energy left.")
    ] = False,
    device: Device = None,
    per_device: Jobs = None,
    plugins: Plugins = None,
    published: Published = False,
    with_published: WithPublished = False,
    artifacts: Artifacts = ARTIFACTS,
    data: Data = DATA,
) -> None:
    """Show each cell's state."""
    from repro.execution.states import FINISHED, cell_states
    from repro.results import results_folder
    from repro.store.plans import open_plan

    root = results_folder(artifacts, published, with_published)
    prediction = None
    if estimate:
        from repro.execution.chosen import ChosenCells
        from repro.execution.launch import Options, estimate_here

        options = Options(device, parse_jobs(per_device), with_published=with_published)
        chosen = ChosenCells.load(spec, root, data, only or (), overrides or (), smoke, plugins or ())
        chosen = chosen.in_shard(shard)
        plan, prediction = estimate_here(chosen, options)
        selected = chosen.cells
    else:
        for name, option in {"device": "--device", "data": "--data", "per_device": "--jobs"}.items():
            if was_typed(context, name):
                raise InputError(f"{option} needs --estimate. Without it, `status` only reads the results.")
        plan = open_plan(spec, root, overrides or (), smoke, plugins or ())
        selected = plan.select(only or ())
        if shard is not None:
            from repro.execution.shards import shard_of
            from repro.tables.lineage import trace

            selected = shard_of(selected, shard, trace(plan).metered_cells())

    states = cell_states(plan, selected, root, with_published)
    counts = Counter(state.state for state in states)
    if as_json:
        cells = [_as_json(state) for state in states]
        print(json.dumps({"study": plan.heading, "counts": counts, "cells": cells, "estimate": prediction}))
    else:
        _print_cells(states)
        totals = ", ".join(f"{number} {state}" for state, number in counts.items())
        print(f"{plan.heading}: {totals or 'no cell is in this shard'}")
        if prediction:
            _print_estimate(prediction)
    unfinished = counts.keys() - FINISHED
    raise typer.Exit(Exit.FAILED if "failed" in unfinished else Exit.INCOMPLETE if unfinished else Exit.OK)


def _as_json(state: "CellStatus") -> dict[str, Any]:
    cell = state.cell
    facts = {name: value for name, value in vars(state).items() if name != "cell"}
    return {"cell_id": cell.id, "experiments": cell.experiments, **facts, "settings": cell.settings}


def _print_cells(states: list["CellStatus"]) -> None:
    from repro.render.grid import Field, Grid
    from repro.render.terminal import show

    rows = []
    for state in states:
        cell, accuracy = state.cell, "" if state.accuracy is None else f"{state.accuracy:.2f}"
        epochs = str(state.epochs_done) if cell.command else f"{state.epochs_done}/{cell.settings['epochs']}"
        name = Field(state.state, state.state)
        reason = _on_one_line(state.reason or "")
        rows.append((cell.name, ",".join(cell.experiments), name, epochs, accuracy, reason))
    headings = ("cell", "experiments", "state", "epochs", "accuracy", "")
    show(Grid("", headings, rows, key_columns=3, prose=True))


def _on_one_line(reason: str) -> str:
    """Of a reason that quotes a log, keep the first line and the last, which names a traceback's error."""
    lines = [line.strip() for line in reason.splitlines()]
    if len(lines) > 2:
        lines[1:-1] = ["..."]
    return " ".join(lines)


def _print_estimate(prediction: dict[str, Any]) -> None:
    from repro.execution.durations import show_seconds
    from repro.render.grid import Grid
    from repro.render.terminal import show

    if prediction["cells_without_estimate"] and not prediction["seconds"]:
        print("There is no estimate: the cells that are left run commands, or could not be timed.")
        return
    rows = [
        (kind["kind"], str(kind["cells"]), show_seconds(kind["seconds"]), _watt_hours(kind["joules"]))
        for kind in prediction["kinds"]
    ]
    if rows:
        show(Grid("", ("left to run", "cells", "one at a time", "energy"), rows, key_columns=1, prose=True))
    where = prediction["device"] + (f" with --jobs {prediction['jobs']}" if prediction["jobs"] > 1 else "")
    energy = _watt_hours(prediction["joules"])
    if prediction["joules"] is not None:
        energy += f" ({prediction['power']} power)"
    print(f"Estimated to finish on {where}: {show_seconds(prediction['seconds'])}, {energy}.")
    if prediction["cells_without_estimate"]:
        print(
            f"That leaves out {count(prediction['cells_without_estimate'], 'cell')} that could not be timed."
        )


def _watt_hours(joules: float | None) -> str:
    return "unknown energy" if joules is None else f"{joules / 3600:,.2f} Wh"
