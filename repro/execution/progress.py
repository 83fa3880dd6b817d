"""Progress on stderr: bars with the time left on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

from repro.execution.durations import show_seconds
from repro.execution.jobs import Job

LINE_SECONDS = 30


def _images(job: Job) -> float:
    """An epoch's weight in the overall bar."""
    settings = job.cell.settings
    return min(settings["fraction"] * job.train_images, settings["max_images"] or job.train_images)


class Progress:
    def __init__(self, jobs: Sequence[Job]):
        self.terminal = sys.stderr.isatty()
        self.bars = Bars(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=600,
            disable=not self.terminal,
        )
        self.count, self.ended = len(jobs), 0
        self.left = {
            job.cell.id: float(job.epochs_left() + 1) for job in jobs
        }  # the 1 is the final evaluation
        self.overall = self.bars.add_task(
            "All cells", total=sum(self.left[j.cell.id] * _images(j) for j in jobs)
        )
        self.tasks: dict[str, TaskID] = {}
        self.printed_at: dict[str, float] = {}

    def __enter__(self) -> Self:
        if self.terminal:
            self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.terminal:
            self.bars.stop()

    def say(self, line: str) -> None:
        self.bars.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def begin(self, job: Job, device: str) -> None:
        epochs, name = job.cell.settings["epochs"], job.cell.id
        self.tasks[name] = self.bars.add_task(name, total=epochs + 1, completed=epochs + 1 - self.left[name])
        self.printed_at[name] = time.monotonic()
        if not self.terminal:
            self.say(f"Starting {name} on {device}")

    def advance(self, job: Job, epochs_done: float) -> None:
        epochs, name = job.cell.settings["epochs"], job.cell.id
        self._leave(job, epochs + 1 - epochs_done)
        self.bars.update(self.tasks[name], completed=epochs_done)
        if not self.terminal and time.monotonic() - self.printed_at[name] >= LINE_SECONDS:
            self.printed_at[name] = time.monotonic()
            seconds = next(task for task in self.bars.tasks if task.id == self.tasks[name]).time_remaining
            left = f", about {show_seconds(seconds)} left" if seconds else ""
            self.say(f"{name}: epoch {int(epochs_done)} of {epochs}{left}")

    def end(self, job: Job, summary: str) -> None:
        self._leave(job, 0)
        if (task := self.tasks.pop(job.cell.id, None)) is not None:
            self.bars.remove_task(task)
        self.ended += 1
        self.say(f"[{self.ended}/{self.count}] {job.cell.id}: {summary}")

    def _leave(self, job: Job, epochs: float) -> None:
        self.bars.advance(self.overall, (self.left[job.cell.id] - epochs) * _images(job))
        self.left[job.cell.id] = epochs
