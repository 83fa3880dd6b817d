"""`repro validate`"""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from repro.cli.options import SPEC_HELP, Plugins, Set, Smoke

if TYPE_CHECKING:
    from repro.study.plan import Plan

log = logging.getLogger(__name__)


def validate(
    specs: Annotated[list[str], typer.Argument(metavar="STUDY...", help=SPEC_HELP)],
    overrides: Set = None,
    smoke: Smoke = False,
    plugins: Plugins = None,
    grid: Annotated[
        bool, typer.Option("--grid", help="First show the cells found in each reference.")
    ] = False,
) -> None:
    """Check a study, its SQL and its reference files. Needs neither torch nor data."""
    from repro.english import count
    from repro.execution.preflight import check_known_sizes
    from repro.study.bundled import find_study
    from repro.study.load import load_with_plugins
    from repro.validation import check_study

    for spec in specs:
        plan, registry = load_with_plugins(find_study(spec), overrides or (), smoke, plugins or ())
        if grid:
            _show_grids(plan)
        plan.check_files(plan.cells)
        trained = [cell for cell in plan.cells if not cell.command]
        for note in [*check_study(plan).unmatched_rows(), *check_known_sizes(trained, registry)]:
            log.warning("Note: %s", note)
        counts = {"cell": plan.cells, "table": plan.study.tables, "claim": plan.study.claims}
        sizes = ", ".join(count(len(items), noun) for noun, items in counts.items())
        print(f"{plan.heading} is valid: {sizes}.")


def _show_grids(plan: "Plan") -> None:
    from contextlib import suppress
    from itertools import zip_longest

    from repro.errors import InputError
    from repro.references.grid import read_grid

    for name, text in plan.references.items():
        table = plan.study.tables[name]
        with suppress(InputError):  # the check that follows reports it, with its place
            rows = [[f"line {row.line}", *row.cells] for row in read_grid(text, table)[0]]
            widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
            lines = (" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
            print(f"{table.reference}, for the table '{name}':", *lines, "", sep="\n")
