"""`repro merge`"""

from pathlib import Path
from typing import Annotated

import typer

from repro.cli import options


def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="A pack, or a results folder.")],
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Add other people's results to yours. It checks everything first, replaces nothing and runs nothing."""
    from repro.english import count
    from repro.results import write_index
    from repro.store.index import Index
    from repro.store.merging import merge_into

    root = artifacts.expanduser()
    added = merge_into(root, [source.expanduser() for source in sources])
    write_index(root)
    attempts = {tuple(name.split("/")[1:3]) for name in added if name.startswith("cells/")}
    print(f"Added {count(len(added), 'file')} of {count(len(attempts), 'attempt')} to {root}.")
    history = Index(root).attempts({cell for cell, _ in attempts})
    if repeated := sum(sum(attempt.finished for attempt in own) > 1 for own in history.values()):
        print(f"More than one result is now stored for {count(repeated, 'cell')}. See `repro verify`.")
