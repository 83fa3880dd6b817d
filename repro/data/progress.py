"""Progress on stderr: a bar on a terminal, plain lines in a log."""

import sys
import time

import rich.progress
from rich.console import Console
from rich.markup import escape

LINE_SECONDS = 10.0


class Progress:
    """A count of work done. It has the members of tqdm's bar that pooch uses."""

    def __init__(self, title: str, unit: str, total: int = 0) -> None:
        self.title, self.unit, self.total = title, unit, total  # a total of 0 is unknown
        self.done, self.printed_at = 0, time.monotonic()
        self.bar = None
        if sys.stderr.isatty():
            self.bar = rich.progress.Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self.task = self.bar.add_task(escape(title), total=None)
            self.bar.start()
        else:
            print(title, file=sys.stderr, flush=True)

    def update(self, amount: int) -> None:
        self.done += amount
        if self.bar:
            self.bar.update(self.task, completed=self.done, total=self.total or None)
        elif self.done == self.total or time.monotonic() - self.printed_at >= LINE_SECONDS:
            self.printed_at = time.monotonic()
            total = f" of {self.total:,}" if self.total else ""
            print(f"{self.title}: {self.done:,}{total} {self.unit}", file=sys.stderr, flush=True)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        if self.bar:
            self.bar.stop()
