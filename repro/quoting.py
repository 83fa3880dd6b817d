"""Showing a command's arguments, so that they can be read, trusted and pasted into a shell."""

import os
import re
import shlex
from collections.abc import Iterable


def as_typed(arguments: Iterable[str]) -> str:
    """A command on one line. Unlike `shlex.join`, it leaves accents bare and hides no control character."""
    return " ".join(map(_quoted, arguments))


def _quoted(argument: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]+", argument):
        return argument
    if argument.isprintable():
        return shlex.quote(argument)
    return "$'" + "".join(map(_escaped, argument)) + "'"


def _escaped(character: str) -> str:
    if character.isprintable() and character not in "'\\":
        return character
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))
