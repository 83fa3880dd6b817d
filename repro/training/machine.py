"""The code and the machine that an attempt ran on. Imports no torch, so that a script's cell can ask too."""

import functools
import json
import os
import subprocess
from contextlib import suppress
from importlib.metadata import distribution, version
from pathlib import Path

from repro.machine.host import allowed_cores, cpu_name

DISTRIBUTION = "edge-ssl-repro"


@functools.cache
def code_version() -> str:
    """The checkout's commit, else the one that the package was built from, else its release."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            commit, changes = (
                subprocess.run(
                    ["git", "-C", checkout, *command], capture_output=True, text=True, check=True
                ).stdout
                for command in (
                    ["rev-parse", "HEAD"],
                    ["--no-optional-locks", "status", "--porcelain", "repro"],
                )
            )
            return f"{commit.strip()}-dirty" if changes else commit.strip()
    origin = json.loads(distribution(DISTRIBUTION).read_text("direct_url.json") or "{}")
    return (
        os.environ.get("REPRO_COMMIT") or origin.get("vcs_info", {}).get("commit_id") or version(DISTRIBUTION)
    )


def hardware_name(gpu_name: str | None) -> str:
    """What an attempt calls its hardware. The CPU counts too: it feeds the GPU, and its joules are added."""
    cpu = f"{cpu_name()} ({allowed_cores()} cores)"
    return f"{gpu_name} with {cpu}" if gpu_name else cpu
