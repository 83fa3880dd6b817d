"""`repro pack`"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from repro.cli import options
from repro.errors import InputError


def pack(
    spec: options.Spec,
    out: Annotated[Path, typer.Option("--out", metavar="FILE.zip", help="The file to write.")],
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Put a study's files, its results without weights, and its report into one file to send."""
    from repro.english import count
    from repro.report.page import write_report
    from repro.results import load
    from repro.store.packs import write_pack

    out = out.expanduser()
    if out.is_dir() or out.suffix.lower() != ".zip":
        raise InputError(f"--out names a file that ends in .zip, not '{out}'.")
    results = load(
        spec, artifacts=artifacts, published=published, overrides=overrides, smoke=smoke, plugins=plugins
    )
    with tempfile.TemporaryDirectory() as staged:
        write_report([results], Path(staged, "report.html"))
        attempts = write_pack(results.plan, results.root, Path(staged), out)
    done = len({attempt.cell_id for attempt in attempts if attempt.finished})
    cells = count(len(results.plan.cells), "cell")
    print(f"Wrote {out}, with {count(len(attempts), 'attempt')} and results for {done:,} of {cells}.")
