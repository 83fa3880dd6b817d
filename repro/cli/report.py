"""`repro report`."""

import logging
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from repro.cli import options
from repro.cli.run import was_typed
from repro.errors import Exit, InputError

log = logging.getLogger(__name__)

OUT = Path("report.html")
FOOTER = re.compile(rb"<footer>Written on \S+ by repro ")
Out = Annotated[
    Path, typer.Option("--out", metavar="FILE", help="The HTML file. PDFs go to a folder beside it.")
]


def report(
    context: typer.Context,
    spec: options.OptionalSpec = None,
    out: Out = OUT,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    with_published: options.WithPublished = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Write verdicts, tables and figures as one HTML file, and the figures as PDF."""
    from repro.results import Studies

    out = out.expanduser()
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out names a file that ends in .html, such as {OUT}, not '{out}'.")
    if not was_typed(context, "out") and out.is_file() and not FOOTER.search(out.read_bytes()):
        raise InputError(f"{OUT} is here already, and repro did not write it. Delete it, or use --out.")
    stored = Studies(
        spec,
        artifacts=artifacts,
        published=published,
        with_published=with_published,
        overrides=overrides,
        smoke=smoke,
        plugins=plugins,
    )
    if not (studies := stored.load()):
        print(
            f"There are no results in {stored.root}. Name a STUDY, or start with `repro run smoke`.",
            file=sys.stderr,
        )
        raise typer.Exit(Exit.INCOMPLETE)

    from repro.report.page import write_report

    if figures := write_report(studies, out):
        log.info("Figures as PDF: %s", figures[0].parent)
    print(out)
