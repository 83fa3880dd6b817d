"""The numbers that a script reports: JSON lines, appended to the file that REPRO_METRICS names."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any

from repro.errors import InputError
from repro.store.attempts import split_of

MAX_LINE_BYTES = 1 << 20
SPLITS = ("test", "validation")
VALIDATION = "validation_"
APPEND = 'Open it for appending, as in open(os.environ["REPRO_METRICS"], "a").'


class Reported:
    """Reads the file as it grows. A line that cannot be understood raises an InputError that names it.

    A validation metric's name begins with `validation_` here, whichever way the script marked it.
    """

    def __init__(self, path: Path):
        self.path = path
        self.latest: dict[str, float] = {}
        self.epochs: dict[int, dict[str, float | None]] = {}
        self._offset, self._lines, self._unfinished = 0, 0, b""
        self._digest = hashlib.sha256()

    def read(self, to_end: bool = False) -> list[int]:
        """Take in the new lines, and return the epochs that they name. `to_end` is for after the script."""
        try:
            if self.path.stat().st_size == self._offset and not to_end:
                return []
            with self.path.open("rb") as file:
                if to_end and hashlib.sha256(file.read(self._offset)).digest() != self._digest.digest():
                    raise InputError(f"The script overwrote the file that REPRO_METRICS names. {APPEND}")
                file.seek(self._offset)
                new = file.read()
        except OSError as error:
            raise InputError(
                f"The file that REPRO_METRICS names is lost ({error.strerror}). {APPEND}"
            ) from error
        self._offset += len(new)
        self._digest.update(new)
        *lines, self._unfinished = (self._unfinished + new).split(b"\n")
        if to_end or len(self._unfinished) > MAX_LINE_BYTES:
            lines.append(self._unfinished)
        epochs = [self._take(line) for line in lines]
        return list(dict.fromkeys(epoch for epoch in epochs if epoch is not None))

    def rows(self) -> list[dict[str, Any]]:
        """The last value of each metric, as rows of split, metric and value."""
        return [
            {"split": split_of(name), "metric": name.removeprefix(VALIDATION), "value": value}
            for name, value in self.latest.items()
        ]

    def _take(self, line: bytes) -> int | None:
        self._lines += 1
        if not line.strip():
            return None
        try:
            epoch, values = _parse(line)
            last = next(reversed(self.epochs), 0)
            if epoch is not None and epoch < last:
                raise ValueError(f"goes back from epoch {last} to {epoch}")
        except ValueError as error:
            text = line[:120].decode(errors="replace").strip()
            raise InputError(
                f"Line {self._lines} of REPRO_METRICS {error}: {text}\n"
                'Append one line for each report, such as {"epoch": 3, "accuracy": 91.2}.'
            ) from error
        # Some languages write NaN as null, so an earlier value must not stand in for it.
        self.latest |= {name: math.nan if value is None else value for name, value in values.items()}
        if epoch is not None:
            self.epochs.setdefault(epoch, {}).update(values)
        return epoch


def _parse(line: bytes) -> tuple[int | None, dict[str, float | None]]:
    """A line's epoch and metrics. A ValueError completes the sentence "This line ..."."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError("is longer than the limit of 1 MiB")
    try:
        record = json.loads(line, parse_int=float)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError("is not a JSON object")
    epoch, split = record.pop("epoch", None), record.pop("split", "test")
    if epoch is not None and not (isinstance(epoch, float) and epoch.is_integer() and 0 <= epoch < 2**31):
        raise ValueError("has an epoch that is not a whole number from 0 up")
    if split not in SPLITS:
        raise ValueError('has a split other than "test" or "validation"')
    values = {}
    for name, value in record.items():
        if not name.removeprefix(VALIDATION) or not name.isprintable():
            raise ValueError("has a metric with no readable name")
        if value is not None and not isinstance(value, float):
            raise ValueError(f"gives '{name}' a value that is not a number")
        values[VALIDATION + name.removeprefix(VALIDATION) if split == "validation" else name] = value
    return None if epoch is None else int(epoch), values
