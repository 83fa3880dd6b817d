"""Experiments that run a script: checking their `command` and `inputs`, and filling them in for a cell."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from repro.study.values import nearest, show

SCRIPTS = (".py", ".sh", ".r", ".jl")
OUTPUT = "{output}"
# Columns of `results` and options of `--only`, which a free key would hide.
RESERVED = ("cell_id", "experiment", "experiments", "status")

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^\W\d]\w*)\}")


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("must be a list of arguments, such as [python, train.py]: there is no shell")
    if not isinstance(value, list | tuple):
        return value
    for argument in value:
        if isinstance(argument, dict):
            raise ValueError(f'write "{{{next(iter(argument), "")}}}" in quotes, or YAML reads a mapping')
        if isinstance(argument, list) or "\0" in show(argument):
            raise ValueError("must be a list of single arguments")
    if value and not show(value[0]).strip():
        raise ValueError("must begin with the program to run")
    return [show(argument) for argument in value]


Arguments = Annotated[tuple[str, ...], BeforeValidator(_arguments)]


def placeholders(templates: Iterable[str]) -> list[str]:
    """The keys that arguments name: `["--lr={lr}"]` gives `["lr"]`."""
    return [name for template in templates for name in _PLACEHOLDER.findall(template) if name]


def filled(templates: Iterable[str], settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Arguments with each `{key}` replaced. A value is never split, and never searched for placeholders."""

    def replacement(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0][0]
        if match[1] not in settings:
            raise ValueError(
                f"nothing gives a value to {match[0]}. {nearest(match[1], settings)} "
                "For a plain brace, write two."
            )
        return show(settings[match[1]])

    return tuple(_PLACEHOLDER.sub(replacement, template) for template in templates)


def check_free_key(key: str, value: Any) -> None:
    """Raise a ValueError unless this can be a placeholder, a column of `results` and one argument."""
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", key):
        raise ValueError(f"write the key '{key}' in lower-case letters, digits and _, since SQL reads it.")
    if key in RESERVED:
        raise ValueError(f"'{key}' cannot be a key, since results have a column of that name.")
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError(f"{key}: {show(value)[:60]} must be one number, one text, true or false.")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{key}: put {show(value)} in quotes, since it is not a finite number.")


def check_inputs(inputs: Iterable[str], folder: Path) -> None:
    for name in inputs:
        if folder.resolve().is_relative_to((folder / os.path.expanduser(name)).resolve()):  # noqa: PTH111
            raise ValueError(
                f"the input '{name}' holds the study itself, so every edit of a table would make the cells "
                "stale. Name the script's own files and folders."
            )


def named_files(command: Sequence[str], folder: Path, cwd: str) -> list[str]:
    """The files that a command's arguments name, as paths from the study's folder.

    That includes `--config=a.json`, `-m a.b` and the words of `sh -c "..."`, but no installed program.
    """
    words = [word for argument in command for word in (argument, *re.split(r"[\s;&|<>'\"]+", argument))]
    names = [part for word in words for part in (word, *re.split("[=,@]", word))]
    for option, module in pairwise(words):
        if option == "-m":
            names += [module.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
    paths = dict.fromkeys(os.path.normpath(Path(cwd, name)) for name in names if name)
    return [path for path in paths if _is_own_file(folder / os.path.expanduser(path))]  # noqa: PTH111


def _is_own_file(path: Path) -> bool:
    installed = path.parent.name == "bin" and path.suffix.lower() not in SCRIPTS
    return not installed and os.path.isfile(path)  # noqa: PTH113 (an argument may be too long for a name)
