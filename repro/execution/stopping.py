"""When a run must stop: on a signal, or at the end of its budget."""

import math
import signal
import time
from typing import Self

from repro.execution.worker import STOP_SIGNALS


class Stop:
    """When a run must stop. As a context manager, it catches SIGINT and SIGTERM."""

    def __init__(self, budget_seconds: float | None = None):
        self.deadline = time.monotonic() + (budget_seconds or math.inf)
        self.signalled = False

    def __enter__(self) -> Self:
        self._earlier = {number: signal.signal(number, self._catch) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _catch(self, *_: object) -> None:
        self.signalled = True

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def due(self) -> bool:
        return self.signalled or self.seconds_left <= 0
