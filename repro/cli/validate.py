"""`repro validate`"""

import logging
from typing import Annotated

import typer

from repro.cli.options import SPEC_HELP, Plugins, Set, Smoke

log = logging.getLogger(__name__)


def validate(
    specs: Annotated[list[str], typer.Argument(metavar="SPEC...", help=SPEC_HELP)],
    overrides: Set = None,
    smoke: Smoke = False,
    plugins: Plugins = None,
) -> None:
    """Check a study, its SQL and its reference files. Needs neither torch nor data."""
    from repro.english import count
    from repro.execution.preflight import check_known_sizes
    from repro.study.bundled import find_study
    from repro.study.load import load_with_plugins
    from repro.validation import check_study

    for spec in specs:
        plan, registry = load_with_plugins(find_study(spec), overrides or (), smoke, plugins or ())
        plan.check_files(plan.cells)
        trained = [cell for cell in plan.cells if not cell.command]
        for note in [*check_study(plan), *check_known_sizes(trained, registry)]:
            log.warning("Note: %s", note)
        counts = {"cell": plan.cells, "table": plan.study.tables, "claim": plan.study.claims}
        sizes = ", ".join(count(len(items), noun) for noun, items in counts.items())
        print(f"{plan.heading} is valid: {sizes}.")
