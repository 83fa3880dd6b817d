"""Progress on stderr: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LINE_SECONDS = 10.0


@contextmanager
def progress(title: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount done."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(title), total=total)
            yield lambda amount: bar.advance(task, amount)
        return

    done, printed_at = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, printed_at
        done += amount
        if done == total or time.monotonic() - printed_at >= LINE_SECONDS:
            printed_at = time.monotonic()
            print(f"{title}: {done:,}{f' of {total:,}' if total else ''} {unit}", file=sys.stderr, flush=True)

    print(title, file=sys.stderr, flush=True)
    yield advance
