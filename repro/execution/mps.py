"""NVIDIA's Multi-Process Service (MPS), without which processes on one GPU take turns."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from repro.errors import InputError
from repro.execution.devices import Card, try_kernels

log = logging.getLogger(__name__)

CONTROL = "nvidia-cuda-mps-control"
PIPES = "CUDA_MPS_PIPE_DIRECTORY"
HOSTS_OWN = Path("/tmp/nvidia-mps/control")
# The shell's input closes however this process ends, so no server is left holding the GPU.
KEEPER = f"""
{CONTROL} -d < /dev/null > /dev/null
echo
read -r closed
echo quit | {CONTROL} > /dev/null
rm -r "${PIPES}"
"""


@contextmanager
def private_server(card: Card) -> Iterator[dict[str, str]]:
    """Run MPS on one GPU, for the processes that have the environment which this yields.

    They see that GPU alone, as cuda:0. The environment is empty if the user has set up MPS, or if it does not
    work here. Close the clients first, since the server waits for them.
    """
    if PIPES in os.environ or HOSTS_OWN.exists():
        yield {}
        return
    problem: str | None = f"{CONTROL} is not installed"
    if shutil.which(CONTROL):
        folder = tempfile.mkdtemp(prefix="repro-mps-")
        # By UUID, because the server numbers its devices afresh.
        environment = {"CUDA_VISIBLE_DEVICES": f"GPU-{card.uuid}", PIPES: folder}
        with subprocess.Popen(
            ["/bin/sh", "-c", KEEPER],
            env=os.environ | environment | {"CUDA_MPS_LOG_DIRECTORY": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # or Ctrl-C would end the server while its clients save their checkpoints
        ) as keeper:
            assert keeper.stdout
            keeper.stdout.readline()
            if not (problem := _why_unusable(environment)):
                yield environment
                return
    log.warning(
        "Cells take turns on %s, which is no quicker than --jobs 1, because MPS cannot be used: %s.",
        *(card.device, problem),
    )
    yield {}


def _why_unusable(environment: dict[str, str]) -> str | None:
    if not Path(environment[PIPES], "control").exists():
        return f"{CONTROL} did not start"
    try:
        return try_kernels(["cuda:0"], environment)[0].error
    except InputError as error:
        return str(error).rstrip(".")
