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


# A float is the epochs done so far, and a string is a line for the log.
Event = Outcome | float | str
