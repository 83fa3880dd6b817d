"""Progress on stderr: bars with the time left on a terminal, plain lines in a log."""

import math
import sys
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

from repro.execution.devices import ANY_DEVICE
from repro.execution.durations import show_seconds
from repro.execution.jobs import Job
from repro.execution.messages import EpochReport

LINE_SECONDS = 30
NEAR_CHANCE = 1.2  # times the accuracy of guessing


def _stage(job: Job, epochs_done: float) -> str:
    if job.epochs is None:
        return f"epoch {int(epochs_done)}"
    return f"epoch {int(epochs_done)} of {job.epochs}" if epochs_done < job.epochs else "evaluating"


def _figures(report: EpochReport) -> dict[str, str]:
    figures = {}
    if report.loss is not None:
        figures["loss"] = f"loss {report.loss:.4g}"
    if report.accuracy is not None:
        figures["accuracy"] = f"accuracy {report.accuracy:.2f}%"
    if report.watts is not None:
        caveat = "" if report.watts_origin == "measured" else f" ({report.watts_origin})"
        figures["watts"] = f"{report.watts:.0f} W{caveat}"
    return figures


def _in_order(figures: dict[str, str]) -> list[str]:
    return [figures[name] for name in ("loss", "accuracy", "watts", "trouble") if name in figures]


def _trouble(report: EpochReport) -> tuple[str, str] | None:
    """One word for what has gone wrong with the training, and the evidence."""
    if report.loss is not None and not math.isfinite(report.loss):
        return "diverged", f"its loss is {report.loss}"
    if report.accuracy is not None and report.chance and report.accuracy <= NEAR_CHANCE * report.chance < 100:
        return (
            "collapsed?",
            f"its accuracy is {report.accuracy:.2f}%, and guessing gives {report.chance:.2f}%",
        )
    return None


class Progress:
    def __init__(self, jobs: Sequence[Job]):
        self.terminal = sys.stderr.isatty()
        self.bars = Bars(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[figures]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=600,
            disable=not self.terminal,
        )
        self.count, self.ended = len(jobs), 0
        # In epochs. The last one stands for the final evaluation.
        self.left = {job.cell.id: float(job.epochs_left() + 1) for job in jobs}
        self.overall = self.bars.add_task(
            "All cells", total=sum(self.left[j.cell.id] * j.epoch_images for j in jobs), figures=""
        )
        self.tasks: dict[str, TaskID] = {}
        self.printed_at: dict[str, float] = {}
        self.figures: dict[str, dict[str, str]] = {}  # each cell's latest loss, accuracy, watts and trouble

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
        name, total = job.cell.id, None if job.epochs is None else job.epochs + 1
        self.tasks[name] = self.bars.add_task(
            job.cell.name, total=total, completed=int((total or 1) - self.left[name]), figures=""
        )
        self.figures[name] = {}
        self.printed_at[name] = time.monotonic()
        if not self.terminal:
            self.say(f"Starting {job.cell.name}" + ("" if device == ANY_DEVICE else f" on {device}"))

    def advance(self, job: Job, epochs_done: float) -> None:
        name = job.cell.id
        self._leave(job, 1 if job.epochs is None else job.epochs + 1 - epochs_done)
        self.bars.update(self.tasks[name], completed=epochs_done)
        if not self.terminal and time.monotonic() - self.printed_at[name] >= LINE_SECONDS:
            self.printed_at[name] = time.monotonic()
            seconds = next(task for task in self.bars.tasks if task.id == self.tasks[name]).time_remaining
            facts = [_stage(job, epochs_done), *_in_order(self.figures[name])]
            if seconds:
                facts.append(f"about {show_seconds(seconds)} left")
            self.say(f"{job.cell.name}: {', '.join(facts)}")

    def report(self, job: Job, report: EpochReport) -> None:
        name, figures = job.cell.id, self.figures[job.cell.id]
        figures |= _figures(report)
        if trouble := _trouble(report):
            if "trouble" not in figures:
                self.say(f"Warning: {name} is not learning. After epoch {report.epoch}, {trouble[1]}.")
            figures["trouble"] = trouble[0]
        elif report.accuracy is not None:
            figures.pop("trouble", None)
        self.bars.update(self.tasks[name], figures=", ".join(_in_order(figures)))

    def pause(self, job: Job, reason: str) -> None:
        """For a cell that will begin again in this run."""
        self.bars.remove_task(self.tasks.pop(job.cell.id))
        self.say(f"{job.cell.name} {reason}.")

    def end(self, job: Job, summary: str) -> None:
        self._leave(job, 0)
        if (task := self.tasks.pop(job.cell.id, None)) is not None:
            self.bars.remove_task(task)
        self.ended += 1
        self.say(f"[{self.ended}/{self.count}] {job.cell.name}: {summary}")

    def _leave(self, job: Job, epochs: float) -> None:
        self.bars.advance(self.overall, (self.left[job.cell.id] - epochs) * job.epoch_images)
        self.left[job.cell.id] = epochs
