"""Keeping home folders and credentials out of what is stored, since results are shared."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

# `token` alone is also a word of language models, so only a value that looks random counts there.
_PASSWORD = r"""(?:secret|passw(?:or)?d|(?:api|access|secret|wandb)[-_]?key)[=\s]+(?!"?\$|-|none|null)\S"""
_TOKEN = r"token[=\s]+(?=[\w.+-]*\d)(?=[\w.+-]*[a-z])[\w.+-]{8,}(?!\S)"
_ISSUED = r"\b(?:hf_|gh[opsu]_|github_pat_|glpat-|sk-)(?=[\w-]*(?-i:[A-Z]))[a-z0-9-]{20,}"
_IN_ADDRESS = r"(?<=://)[^/\s:@]+:[^/\s@$]+(?=@)"
_CREDENTIAL = re.compile("|".join([_PASSWORD, _TOKEN, _ISSUED, _IN_ADDRESS]), re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|_KEY)$", re.IGNORECASE)
SHORTEST_SECRET = 8  # a shorter value would be found in ordinary text too


def has_credential(words: Iterable[str]) -> bool:
    """Whether a command's arguments hold what looks like a token or a password."""
    return bool(_CREDENTIAL.search(" ".join(words)))


@cache
def _homes(own: str) -> re.Pattern[str]:
    homes = [r"(?:home|Users)/[\w.@-]+", "root"]
    if own.count("/") > 1:  # a container's user may be at home in / or /tmp
        homes.insert(0, re.escape(own.removeprefix("/")))
    # A pattern that begins with a fixed character is searched for many times faster.
    return re.compile(rf"/(?<![\w.~}}-]/)(?:{'|'.join(homes)})(?![\w.@-])")


def without_home(value: Any) -> Any:
    """A text, or all the texts in lists and mappings, with `~` in place of anybody's home folder."""
    if isinstance(value, str):
        return _homes(os.path.expanduser("~")).sub("~", value)  # noqa: PTH111
    if isinstance(value, dict):
        return {without_home(key): without_home(item) for key, item in value.items()}
    return type(value)(map(without_home, value)) if isinstance(value, list | tuple) else value


def redacted(content: bytes, environment: Mapping[str, str]) -> bytes:
    """What a program wrote, without home folders, tokens, or the secrets that its environment gave it."""
    text = content.decode(errors="surrogateescape")
    for name, value in environment.items():
        if _SECRET_VARIABLE.search(name) and len(value) >= SHORTEST_SECRET:
            text = text.replace(value, "***")
    text = re.sub(f"{_ISSUED}|{_IN_ADDRESS}", "***", without_home(text), flags=re.IGNORECASE)
    return text.encode(errors="surrogateescape")
