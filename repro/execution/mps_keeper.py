"""A program that keeps an MPS server until its input closes, which it does however the run ends.

The server's folder is named by the environment. A line on standard output says that it has been started.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil

CONTROL = "nvidia-cuda-mps-control"
PIPES = "CUDA_MPS_PIPE_DIRECTORY"
START_SECONDS = 30
QUIT_SECONDS = 5  # Docker gives a container ten to stop in


def _control(options: list[str], command: str, seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(
            [CONTROL, *options], input=command.encode(), stdout=subprocess.DEVNULL, timeout=seconds
        )


def _users_of(folder: str) -> list[psutil.Process]:
    """The daemon, its server and their clients: no other process has this private folder."""
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(PIPES) == folder and process.pid != os.getpid()
    ]


def main() -> None:
    folder = os.environ[PIPES]
    try:
        _control(["-d"], "", START_SECONDS)
        print(flush=True)
        sys.stdin.read()
    finally:
        # A server whose client was killed at work may never answer.
        deadline = time.monotonic() + QUIT_SECONDS
        _control([], "quit\n", QUIT_SECONDS)
        while (left := _users_of(folder)) and time.monotonic() < deadline:
            time.sleep(0.05)
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
