"""The error that users are meant to read, and the exit statuses."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3


class InputError(Exception):
    """Bad input or a missing prerequisite. The CLI prints the message, with no traceback, and exits 2."""
