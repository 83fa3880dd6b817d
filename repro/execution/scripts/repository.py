"""What git says of a script's repository. Its configuration can make git run a program, so ask only under
--allow-commands.
"""

import logging
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Repository:
    """Paths start at the study's folder."""

    commit: str | None = None
    tracked: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()


def repository_of(study_folder: Path, cwd: str) -> Repository:
    """The repository in which a command runs. Of one that also holds the study, only that folder counts."""
    study_folder = study_folder.resolve()
    folder = (study_folder / os.path.expanduser(cwd)).resolve()  # noqa: PTH111
    if not (top := next((f for f in (folder, *folder.parents) if (f / ".git").exists()), None)):
        return Repository()
    scope = str(folder if study_folder.is_relative_to(top) else top)

    def git(*arguments: str) -> list[str]:
        command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
        done = subprocess.run(command, cwd=top, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return [os.fsdecode(entry) for entry in done.stdout.split(b"\0") if entry]

    def from_study(name: str) -> str:
        return os.path.normpath(Path(cwd, os.path.relpath(top / name, folder)))

    try:
        if not (tracked := git("ls-files", "-z", "--recurse-submodules", "--", scope)):
            return Repository()
        edits = git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--", scope)
        (commit,) = git("rev-parse", "HEAD")
    except (OSError, subprocess.CalledProcessError) as error:
        why = os.fsdecode(error.stderr).strip() if isinstance(error, subprocess.CalledProcessError) else error
        log.warning("git cannot read %s, so its commit and tracked files are not recorded: %s", top, why)
        return Repository()
    return Repository(
        commit.strip(), tuple(map(from_study, tracked)), tuple(from_study(entry[3:]) for entry in edits)
    )
