"""Following the epochs that a script reports while it runs."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from repro.energy.reading import origin_of
from repro.energy.usage import Usage
from repro.execution.messages import EpochReport, Event
from repro.execution.scripts.windows import MAX_EPOCHS, Windows
from repro.store import logs
from repro.store.attempts import LIVE_EPOCHS, Attempt
from repro.store.numbers import epoch_of, filed_by_split, usual_name
from repro.store.parquet import EPOCHS, write_rows

LIVE_SECONDS = 5  # between writes of the epochs so far, for whoever is watching


class Reports:
    """Reads the file that REPRO_METRICS names as it grows, and ends a window at each report of an epoch."""

    def __init__(self, attempt: Attempt, windows: Windows, send: Callable[[Event], None]) -> None:
        self.attempt, self.windows, self.send = attempt, windows, send
        self.path = attempt.folder.absolute() / logs.REPORTED
        self.rows: list[logs.Row] = []
        self._offset, self._shown_at = 0, time.monotonic()

    def read(self, take_usage: Callable[[], Usage], to_end: bool = False) -> None:
        """Take in the new lines. `to_end` is for after the script, and ends the last window."""
        new = b""
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(self._offset)
            new = file.read()
        new = new if to_end else new[: new.rfind(b"\n") + 1]
        self._offset += len(new)
        rows = logs.json_lines(new.decode(errors="replace"))
        self.rows += rows
        epochs = [epoch for row in rows if (epoch := epoch_of(row)) is not None]
        if epochs or to_end:
            self.windows.add(epochs, take_usage())
            self._announce(rows)

    def _announce(self, rows: list[logs.Row]) -> None:
        usage = self.windows.all[-1].usage
        watts = usage.joules / usage.seconds if usage.joules is not None and usage.seconds else None
        origin = origin_of(reading.measured for reading in usage.readings)
        for epoch, values in _by_epoch(rows).items():
            self.send(EpochReport(epoch, values.get("loss"), values.get("accuracy"), watts, origin))
            self.send(float(epoch))
        if time.monotonic() - self._shown_at >= LIVE_SECONDS:
            write_rows(self.attempt.folder / LIVE_EPOCHS, self.epoch_rows(), EPOCHS)
            self._shown_at = time.monotonic()

    def epoch_rows(self) -> list[dict[str, Any]]:
        """Rows of `epochs`."""
        if self.windows.why_undivided() or not self.windows.all[0].epochs:
            return []
        values = _by_epoch(self.rows)
        return [
            values.get(row["epoch"], {})
            | {"cell_id": self.attempt.cell_id, "epoch": row["epoch"], "seconds": row["seconds"]}
            for row in self.windows.rows()
            if (row["component"], row["phase"]) == ("cpu", "train")
        ]


def _by_epoch(rows: list[logs.Row]) -> dict[int, dict[str, float]]:
    epochs: dict[int, dict[str, float]] = {}
    for row in filed_by_split(rows)[0]:
        if (epoch := epoch_of(row)) is not None and epoch <= MAX_EPOCHS:
            names = sorted(row, key=lambda name: name == usual_name(name))  # `loss` wins over `test_loss`
            numbers = {usual_name(name): value for name in names if isinstance(value := row[name], float)}
            known = epochs.setdefault(math.ceil(epoch), {})
            known |= numbers
            known |= {name: known[f"train_{name}"] for name in ("loss", "lr") if f"train_{name}" in known}
    return epochs
