"""What passes between the runner and a worker process."""

import signal
from dataclasses import dataclass
from typing import Any, Literal

from repro.execution.jobs import Job
from repro.training.steps import StepForm


@dataclass(frozen=True)
class Request:
    task: Literal["train", "time"]
    job: Job
    shared_components: frozenset[str] = frozenset()
    fastest: StepForm = "compiled"  # the most that it may try


@dataclass(frozen=True)
class Outcome:
    kind: Literal["done", "stopped", "failed", "unwritable", "restart"]
    value: Any = None  # what the task returned, the reason, or the form of step for a new worker to try


@dataclass(frozen=True)
class EpochReport:
    """What is known of a cell at the end of an epoch."""

    epoch: int
    loss: float | None = None
    accuracy: float | None = None  # in per cent, if this epoch was evaluated
    watts: float | None = None
    watts_origin: str = "modelled"  # or measured, or partly modelled
    chance: float | None = None  # the accuracy of always guessing the commonest class


@dataclass(frozen=True)
class Launched:
    """A command has begun, in a process group of its own."""

    process_group: int


# A float is the epochs done so far, and a string is a line for the log.
Event = Outcome | EpochReport | Launched | float | str


def how_it_ended(status: int) -> str:
    """A process's exit status, in words that follow its name."""
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed by SIGKILL, perhaps because the host ran out of memory"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
