"""Choosing the devices of a run, trying each GPU before it starts, and noticing one that is lost."""

import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import pynvml

from repro.english import count
from repro.errors import InputError
from repro.machine import driver
from repro.study.plan import Plan

log = logging.getLogger(__name__)

START_SECONDS = 180
ANY_DEVICE = "any device"  # a command that is left to find its own

# Run in a child, so that no CUDA context stays on the card. The sum is a real kernel: torch lists a card
# that is too old for its build all the same.
TRY_KERNELS = """
import json, sys, torch
cards = []
for device in sys.argv[1:]:
    card, error, free = torch.cuda.get_device_properties(device), None, 0
    try:
        torch.ones(2, device=device).sum().item()
        free = torch.cuda.mem_get_info(device)[0]
    except RuntimeError as failure:
        error = str(failure).partition("\\n")[0]
    cards.append([device, card.name, str(card.uuid), card.total_memory, card.major >= 8, error, free])
print(json.dumps(cards))
"""


@dataclass(frozen=True)
class Card:
    """A GPU, after a kernel was tried on it."""

    device: str
    name: str
    uuid: str
    memory_bytes: int
    native_bf16: bool
    error: str | None = None  # why the kernel did not run
    free_bytes: int = 0  # what other processes had left of its memory


def parse_devices(typed: str | None) -> list[str]:
    if typed is None:
        return []
    names = [name.strip().lower() for name in typed.split(",")]
    devices = list(dict.fromkeys("cuda:0" if name == "cuda" else name for name in names))
    if devices != ["cpu"] and not all(re.fullmatch(r"cuda:(0|[1-9][0-9]*)", device) for device in devices):
        raise InputError(f"--device takes cpu, or GPUs such as cuda:0,cuda:1, not '{typed}'.")
    return devices


def gpu_is_installed() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        return driver.installed_driver().devices > 0
    except pynvml.NVMLError as error:
        return error.value in driver.BROKEN


def choose_devices(typed: str | None, plan: Plan) -> list[str]:
    """The devices that `--device` names or, without it, the first GPU if there is one."""
    devices = parse_devices(typed)
    if devices == ["cpu"]:
        return devices
    import torch

    seen = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if seen:
        _check_numbers(devices, seen, "torch sees")
        return devices or ["cuda:0"]
    # A GPU that torch cannot use is a fault to mend, and no reason to train on the CPU in silence.
    installed = gpu_is_installed()
    if devices or (not plan.smoke and (plan.study.requires == "gpu" or installed)):
        advice = driver.no_gpu_advice()
        raise InputError(f"{plan.study.name} is to run on a GPU, and torch sees none. {advice}")
    if installed:
        log.warning("This shortened run uses the CPU. %s", driver.no_gpu_cause())
    return ["cpu"]


def choose_command_devices(typed: str | None, plan: Plan) -> list[str]:
    """`choose_devices` for cells that all run commands. It needs no torch, which a script may not use."""
    devices = parse_devices(typed)
    if devices == ["cpu"] or not (devices or (plan.study.requires == "gpu" and not plan.smoke)):
        return devices or [ANY_DEVICE]
    seen = len(_visible_gpus())
    if not seen:
        raise InputError(
            f"{plan.study.name} is to run on a GPU, and none is in sight. Check `nvidia-smi` and "
            "CUDA_VISIBLE_DEVICES, and in Docker add `--gpus all`. Or run it with --device cpu."
        )
    _check_numbers(devices, seen, "this machine shows")
    return devices or [ANY_DEVICE]


def _check_numbers(devices: Sequence[str], seen: int, who_sees: str) -> None:
    for device in devices:
        if int(device.removeprefix("cuda:")) >= seen:
            raise InputError(f"--device {device}: {who_sees} {count(seen, 'GPU')}, numbered from cuda:0.")


def _visible_gpus() -> list[str]:
    """What CUDA_VISIBLE_DEVICES calls each GPU that this process may use."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1")]
    try:
        return [str(index) for index in range(driver.installed_driver().devices)]
    except pynvml.NVMLError:
        return []


def command_environment(device: str) -> dict[str, str]:
    """The variables that keep a command to its device, which it then sees as cuda:0."""
    if device == ANY_DEVICE:
        return {}
    if device == "cpu":
        return {"CUDA_VISIBLE_DEVICES": ""}
    index = device.removeprefix("cuda:")
    return {
        "CUDA_VISIBLE_DEVICES": _visible_gpus()[int(index)] if "CUDA_VISIBLE_DEVICES" in os.environ else index
    }


def try_kernels(devices: Sequence[str]) -> list[Card]:
    """Run a kernel on each of these GPUs, in a new process."""
    command = [sys.executable, "-P", "-c", TRY_KERNELS, *devices]
    try:
        child = subprocess.run(command, capture_output=True, text=True, timeout=START_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(f"CUDA did not start within {START_SECONDS} s. Check `nvidia-smi`.") from error
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
        raise InputError(f"CUDA did not start ({cause}).")
    return [Card(*fields) for fields in json.loads(child.stdout.splitlines()[-1])]


def kernel_advice(error: str) -> str:
    """What to do about a GPU on which a kernel failed with this message."""
    if "no kernel image" in error:
        return (
            "This torch has no kernels for that GPU. Pascal and Volta GPUs, such as the V100, need "
            "PyTorch's CUDA 12.6 build, of which 2.14 is the last, and a Jetson needs its own "
            "(docs/running.md#container)."
        )
    if "out of memory" in error or "busy" in error:
        return "Another process holds the GPU. Wait for it, or name another with --device."
    return "Check the GPU with `nvidia-smi`, or name another with --device."


def check_gpus(devices: Sequence[str]) -> list[Card]:
    """The cards among these devices. Raises InputError if one of them cannot run a kernel."""
    cards = [] if list(devices) == ["cpu"] else try_kernels(devices)
    for card in cards:
        if card.error:
            raise InputError(
                f"{card.device} ({card.name}) cannot run a kernel: {card.error}\n{kernel_advice(card.error)}"
            )
    return cards


def why_lost(card: Card, try_kernel: bool) -> str | None:
    """Why a card that worked at the start of the run no longer does, and the remedy."""
    if fault := driver.fault(card.uuid):
        return f"{card.device} was lost (NVML: {fault}). {driver.remedy(fault)}"
    if not try_kernel:
        return None
    try:
        error = try_kernels([card.device])[0].error
    except InputError as failure:
        error = str(failure).rstrip(".")
    # Other cells of this run may be holding the card, or all of its memory.
    if error is None or "out of memory" in error or "busy" in error:
        return None
    return f"{card.device} was lost: {error}. {driver.remedy(None)}"
