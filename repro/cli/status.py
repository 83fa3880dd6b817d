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
    Json,
    Only,
    Plugins,
    Published,
    Set,
    Smoke,
    Spec,
)
from repro.cli.run import was_typed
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
    as_json: Json = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Time this machine, and predict the time and energy left.")
    ] = False,
    device: Device = None,
    plugins: Plugins = None,
    published: Published = False,
    artifacts: Artifacts = ARTIFACTS,
    data: Data = DATA,
) -> None:
    """Show each cell's state."""
    from repro.execution.states import FINISHED, cell_states
    from repro.results import results_folder
    from repro.store.plans import open_plans

    root = results_folder(artifacts, published)
    prediction = None
    if estimate:
        from repro.execution.chosen import ChosenCells
        from repro.execution.launch import estimate_here

        chosen = ChosenCells.load(spec, root, data, only or (), overrides or (), smoke, plugins or ())
        plan, prediction = estimate_here(chosen, device)
    else:
        for name in ("device", "data"):
            if was_typed(context, name):
                raise InputError(f"--{name} needs --estimate. Without it, `status` only reads the results.")
        (plan,) = open_plans(spec, root, overrides, smoke, plugins)

    states = cell_states(plan, plan.select(only or ()), root)
    counts = Counter(state.state for state in states)
    if as_json:
        cells = [_as_json(state) for state in states]
        print(json.dumps({"study": plan.heading, "counts": counts, "cells": cells, "estimate": prediction}))
    else:
        _print_cells(states)
        print(f"{plan.heading}: " + ", ".join(f"{number} {state}" for state, number in counts.items()))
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
        rows.append((cell.id, ",".join(cell.experiments), name, epochs, accuracy, reason))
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

    if prediction["cells_without_estimate"] and not prediction["seconds"]:
        print("There is no estimate: the cells that are left run commands, or could not be timed.")
        return
    joules = prediction["joules"]
    energy = "unknown energy" if joules is None else f"{joules / 3600:,.2f} Wh ({prediction['power']} power)"
    print(f"Estimated to finish on {prediction['device']}: {show_seconds(prediction['seconds'])}, {energy}.")
    if prediction["cells_without_estimate"]:
        print(
            f"That leaves out {count(prediction['cells_without_estimate'], 'cell')} that could not be timed."
        )
