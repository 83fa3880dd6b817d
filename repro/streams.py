"""Standard output and error that survive a closed pipe or a full disk."""

import io
import sys
from collections.abc import Callable
from typing import Any


class _Forgiving(io.FileIO):
    """Drops what cannot be written, and remembers why."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.error = self.error or error
            return len(data)


def protect_streams() -> Callable[[], OSError | None]:
    """Make both streams UTF-8, and keep their errors from raising.

    Returns a function that flushes standard output and gives the error that it has met, if any. A closed
    pipe is no error: its reader, such as `head`, has all that it wanted.
    """
    files = {}
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and stream is getattr(sys, f"__{name}__"):
            files[name] = _Forgiving(stream.fileno(), "w", closefd=False)
            buffered = io.BufferedWriter(files[name])
            setattr(sys, name, io.TextIOWrapper(buffered, "utf-8", "surrogateescape", line_buffering=True))

    def output_error() -> OSError | None:
        if "stdout" not in files:
            return None
        sys.stdout.flush()
        error = files["stdout"].error
        return None if isinstance(error, BrokenPipeError) else error

    return output_error
