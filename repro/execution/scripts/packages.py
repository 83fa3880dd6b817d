"""The Python that a command runs, and the packages that it has."""

import json
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

import psutil

PROBE = "import sys; print('\\n' + sys.version.split()[0], *sys.path, sep='\\0')"
PROBE_SECONDS = 60
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_INSTALLED = re.compile(r"([^-]+)-([^-]+)(-.*)?\.(dist-info|egg-info|egg)")


@dataclass(frozen=True)
class Python:
    program: str
    folder: Path
    environment: Mapping[str, str]

    def packages(self) -> str | None:
        """As JSON, its own version and that of each package. It needs no pip, and imports none of them."""
        try:
            done = subprocess.run(
                [self.program, "-c", PROBE],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PROBE_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        version, *paths = os.fsdecode(done.stdout).rstrip("\n").rpartition("\n")[2].split("\0")
        versions = {"python": version}
        for path in filter(None, paths):
            for entry in sorted((self.folder / path).glob("*-*")):
                if found := _INSTALLED.fullmatch(entry.name):
                    versions.setdefault(re.sub(r"[_.]+", "-", found[1]).lower(), found[2])
        return json.dumps(versions, sort_keys=True)


def python_named(command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Python | None:
    """The Python that a command begins with, after any `env NAME=VALUE`."""
    words = list(dropwhile(lambda word: Path(word).name == "env" or "=" in word, command))
    if not words or not _PYTHON.fullmatch(Path(words[0]).name):
        return None
    assigned = dict(word.split("=", 1) for word in command[: -len(words)] if "=" in word)
    return Python(os.path.expanduser(words[0]), folder, {**environment, **assigned})  # noqa: PTH111


def python_among(pids: Iterable[int]) -> Python | None:
    """The youngest Python among these processes, such as the one that a shell script or launcher started."""
    for pid in sorted(pids, reverse=True):
        with suppress(psutil.Error, IndexError):
            process = psutil.Process(pid)
            if _PYTHON.fullmatch(Path(program := process.cmdline()[0]).name):
                return Python(program, Path(process.cwd()), process.environ())
    return None
