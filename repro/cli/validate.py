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
    from repro.analysis.validation import check_study
    from repro.execution.preflight import check_known_sizes
    from repro.study.bundled import find_study
    from repro.study.load import load_with_plugins

    for spec in specs:
        plan, registry = load_with_plugins(find_study(spec), overrides or (), smoke, plugins or ())
        check_study(plan)
        for caution in check_known_sizes(plan.cells, registry):
            log.warning("Note: %s", caution)
        counts = {"cell": plan.cells, "table": plan.study.tables, "claim": plan.study.claims}
        sizes = ", ".join(f"{len(items)} {noun}{'s' * (len(items) != 1)}" for noun, items in counts.items())
        print(f"{plan.heading} is valid: {sizes}.")
