"""NVIDIA's Multi-Process Service (MPS), without which processes on one GPU take turns."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from repro.execution import mps_keeper
from repro.execution.devices import Card
from repro.execution.mps_keeper import CONTROL, PIPES, QUIT_SECONDS, START_SECONDS

log = logging.getLogger(__name__)

HOSTS_OWN = Path("/tmp/nvidia-mps/control")
# Opening a context is what reaches the server. The driver's library does that with no wait for torch.
CONNECT = """
import ctypes, sys
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
if status := cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
    sys.exit(f"a client got CUDA error {status}")
"""


def _users_own() -> bool:
    return PIPES in os.environ or HOSTS_OWN.exists()


def is_available() -> bool:
    return _users_own() or shutil.which(CONTROL) is not None


@contextmanager
def private_server(card: Card) -> Iterator[dict[str, str]]:
    """Run MPS on one GPU, for the processes that have the environment which this yields.

    They see that GPU alone, as cuda:0. The environment is empty if the user has set up MPS, or if it does not
    work here. Close the clients first, since any that remain are killed.
    """
    if _users_own():
        yield {}
        return
    problem: str | None = f"{CONTROL} is not installed"
    if shutil.which(CONTROL):
        # By UUID, because the server numbers its devices afresh.
        environment = {
            "CUDA_VISIBLE_DEVICES": f"GPU-{card.uuid}",
            PIPES: tempfile.mkdtemp(prefix="repro-mps-"),
        }
        with _kept(environment):
            if not (problem := _why_unusable(environment)):
                yield environment
                return
    log.warning(
        "Cells take turns on %s, which is no quicker than --jobs 1, because MPS cannot be used: %s.",
        *(card.device, problem),
    )
    yield {}


@contextmanager
def _kept(environment: dict[str, str]) -> Iterator[None]:
    keeper = subprocess.Popen(
        [sys.executable, "-P", mps_keeper.__file__],
        env=os.environ | environment | {"CUDA_MPS_LOG_DIRECTORY": environment[PIPES]},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # or Ctrl-C would end the server while its clients save their checkpoints
    )
    try:
        assert keeper.stdout
        keeper.stdout.readline()
        yield
    finally:
        with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver cannot be killed
            keeper.communicate(timeout=QUIT_SECONDS + 2)


def _why_unusable(environment: dict[str, str]) -> str | None:
    if not Path(environment[PIPES], "control").exists():
        return f"{CONTROL} did not start"
    command, variables = [sys.executable, "-S", "-P", "-c", CONNECT], os.environ | environment
    try:
        client = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=START_SECONDS)
    except subprocess.TimeoutExpired:
        return f"a client got no answer within {START_SECONDS} s"
    return (client.stderr.strip().rpartition("\n")[2] or "a client crashed") if client.returncode else None
