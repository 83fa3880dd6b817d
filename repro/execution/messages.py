"""What passes between the runner and a worker process."""

from dataclasses import dataclass
from typing import Any, Literal

from repro.execution.jobs import Job


@dataclass(frozen=True)
class Request:
    task: Literal["train", "probe"]
    job: Job
    shared_components: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Outcome:
    kind: Literal["done", "stopped", "failed", "unwritable"]
    value: Any = None  # what the task returned, or the reason


@dataclass(frozen=True)
class EpochReport:
    """What is known of a cell at the end of an epoch."""

    epoch: int
    loss: float | None = None
    accuracy: float | None = None  # in per cent, if this epoch was evaluated
    watts: float | None = None
    watts_measured: bool = False  # whether every component's joules came from a sensor
    chance: float | None = None  # the accuracy of always guessing the commonest class


# A float is the epochs done so far, and a string is a line for the log.
Event = Outcome | EpochReport | float | str
