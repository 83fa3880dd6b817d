"""What this machine can train and measure, and the remedy for what it cannot."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pynvml

from repro.data import cache, catalog
from repro.energy import memo, sysfs
from repro.energy.family import Family
from repro.energy.neighbours import gpu_neighbours, why_not_quiet
from repro.energy.nvml import Gpu
from repro.energy.power_command import PowerCommand, typed_command
from repro.energy.sensors import Sensor, SensorError
from repro.english import count
from repro.errors import InputError
from repro.execution.devices import START_SECONDS, Card, kernel_advice, try_kernels
from repro.machine import driver
from repro.machine.host import allowed_cores, allowed_memory_bytes
from repro.machine.volumes import in_container, lasting_storage_advice, vanishes

GIB = 2**30
LEAST_FREE_BYTES = 2 * GIB  # room for the downloads, their decoded copies and a few checkpoints
SHARED_MEMORY = Path("/dev/shm")

# Run in a child, so that the doctor survives a broken install.
TORCH_PROBE = """
import json, torch, torchvision
gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
print(json.dumps({"torch": torch.__version__, "torchvision": torchvision.__version__, "gpus": gpus}))
"""


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "problem"]  # a warning limits what can be done; a problem stops a run
    detail: str
    remedy: str | None = None


def examine(artifacts: Path, data: Path) -> list[Finding]:
    """Leaves nothing behind, and downloads nothing."""
    return [
        *_training(),
        *_host_energy(),
        _host_load(),
        *(_dataset(name, data) for name in catalog.TRAIN_IMAGES),
        _results(artifacts),
        _folder("cache", cache.root(), "Point XDG_CACHE_HOME at a folder that you can write, with room."),
        _shared_memory(),
    ]


def probe_torch() -> dict[str, Any]:
    try:
        command = [sys.executable, "-P", "-c", TORCH_PROBE]
        child = subprocess.run(command, capture_output=True, text=True, timeout=START_SECONDS)
    except subprocess.TimeoutExpired:
        return {"error": f"torch did not start within {START_SECONDS} s"}
    if child.returncode:
        return {"error": child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"}
    return json.loads(child.stdout.splitlines()[-1])


def _training() -> Iterator[Finding]:
    probe = probe_torch()
    if "error" in probe:
        remedy = "Reinstall torch and torchvision as a pair; requirements.lock pins one that works."
        yield Finding("torch", "problem", probe["error"], remedy)
        return
    yield Finding("torch", "ok", f"torch {probe['torch']}, torchvision {probe['torchvision']}")
    try:
        installed = driver.installed_driver()
        yield Finding("driver", "ok", f"NVIDIA {installed.version}, for CUDA up to {installed.cuda_major}.x")
    except pynvml.NVMLError as error:
        if probe["gpus"]:
            remedy = "In Docker, add `-e NVIDIA_DRIVER_CAPABILITIES=compute,utility`; else reinstall it."
            yield Finding("driver", "warning", f"CUDA works, but the driver's NVML does not: {error}", remedy)
    if not probe["gpus"]:
        yield Finding("gpu", "warning", "torch sees no CUDA device", driver.no_gpu_advice())
        return
    try:
        cards = try_kernels([f"cuda:{index}" for index in range(probe["gpus"])])
    except InputError as error:
        yield Finding("gpu", "problem", str(error), "Check the driver and the GPUs with `nvidia-smi`.")
        return
    for card in cards:
        yield from _card(card)


def _card(card: Card) -> Iterator[Finding]:
    device, name = card.device, f"{card.name}, {card.memory_bytes / GIB:.0f} GiB"
    if card.error:
        yield Finding(device, "problem", f"{name}: {card.error}", kernel_advice(card.error))
    else:
        yield Finding(device, "ok", name)
    with ExitStack() as cleanup:
        gpu = Gpu(card.uuid, cleanup)
        sensor, limit_watts = gpu.sensor(), gpu.power_limit_watts()
        fault = _fault(sensor)
        neighbours = gpu_neighbours([gpu], Family())
    check, limit = f"{device} energy", f"; power limit {limit_watts:.0f} W" if limit_watts else ""
    if fault:
        remedy = "Measure on a whole GPU, Volta or newer, with MIG off. On a Jetson, use the board's energy."
        yield Finding(check, "warning", f"unknown: {fault}", remedy)
    elif disagreement := memo.recall(gpu.counter_memo):
        detail = f"measured by polling power (nvml_polled), because in an earlier run {disagreement}{limit}"
        remedy = f"To try the counter again, delete {memo.path(gpu.counter_memo)}."
        yield Finding(check, "warning", detail, remedy)
    elif sensor.source == "nvml_polled":
        remedy = "The energy counter needs a whole GPU, Volta or newer."
        yield Finding(check, "warning", f"measured by polling power (nvml_polled){limit}", remedy)
    else:
        yield Finding(check, "ok", f"measured (nvml_counter){limit}")
    if neighbours:
        detail = f"{neighbours[0]}, so its energy would be marked as shared"
        remedy = "Wait, or pick another GPU with --device. On the host, `nvidia-smi` names the process."
        yield Finding(f"{device} sharing", "warning", detail, remedy)
    elif not fault:
        yield Finding(f"{device} sharing", "ok", "no other process is using it")


def _host_load() -> Finding:
    allowed = f"{count(allowed_cores(), 'core')} and {allowed_memory_bytes() / GIB:.1f} GiB"
    if reasons := why_not_quiet():
        detail = f"{reasons[0]}, so energy would be marked as shared"
        return Finding("host load", "warning", detail, "Wait, or stop them. On the host, `top` names them.")
    return Finding("host load", "ok", f"quiet; a run may use {allowed}")


def _host_energy() -> Iterator[Finding]:
    board = None if typed_command() else sysfs.board()
    if typed_command():
        yield _own_meter()
    elif board and (fault := _fault(board)):
        remedy = "Run `sudo modprobe ina3221`. docs/energy.md lists the modules whose rails are known."
        yield Finding("board energy", "warning", f"unknown: {fault}", remedy)
    elif board:
        yield Finding("board energy", "ok", "measured (ina3221); it contains GPU, CPU and RAM")
    for component in ("cpu", "ram"):
        check = f"{component} energy"
        try:
            sysfs.rapl(component)
            yield Finding(check, "ok", "measured (rapl)")
        except SensorError as error:
            detail = f"modelled: {error}"
            # Most hosts have no DRAM counter, and the CPU's remedy serves for both.
            if board or typed_command() or component == "ram":
                yield Finding(check, "ok", detail)
            else:
                yield Finding(check, "warning", detail, _rapl_remedy(error))


def _own_meter() -> Finding:
    try:
        with ExitStack() as cleanup:
            meter = PowerCommand(typed_command(), cleanup)
            return Finding("board energy", "ok", f"measured ({meter.source}), now {meter.read_watts():g} W")
    except (InputError, SensorError) as error:
        return Finding("board energy", "problem", str(error), "Run it in a shell, and see what it prints.")


def _rapl_remedy(error: SensorError) -> str:
    if isinstance(error, sysfs.RaplDeniedError):
        return (
            f"On the host, run `sudo chmod -R a+r /{sysfs.POWERCAP}/intel-rapl`. Until the next boot, every "
            "user can then read these counters, which are a known side channel."
        )
    if in_container():
        step = f"Docker masks RAPL: add `-v /{sysfs.POWERCAP}:/{sysfs.POWERCAP_MOUNT}:ro`."
    else:
        step = "On Intel or AMD hardware, run `sudo modprobe intel_rapl_msr`."
    return f"{step} Virtual machines and WSL have no RAPL."


def _fault(sensor: Sensor) -> str | None:
    sensor.open(0.0)
    reading = sensor.close(0.1, shared=False)
    return reading.note if reading.joules is None else None


def _dataset(name: str, data: Path) -> Finding:
    remedy = "The first run that needs it downloads it. Offline, point --data at a folder that has it."
    try:
        path = catalog.find(name, data)
    except (InputError, OSError) as error:
        return Finding(name, "warning", str(error), "Point --data at a folder with one readable, whole copy.")
    if path is None:
        return Finding(name, "warning", f"not in {data}", remedy)
    return Finding(name, "ok", f"found at {path}; a run checks that it is whole")


def _results(folder: Path) -> Finding:
    finding = _folder("results", folder, "Point --artifacts at a folder that you can write, with room.")
    if finding.status != "problem" and vanishes(folder):
        remedy = lasting_storage_advice(folder.absolute())
        return Finding("results", "warning", f"{folder} would vanish with this container", remedy)
    return finding


def _folder(check: str, folder: Path, remedy: str) -> Finding:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return Finding(check, "problem", f"cannot write {folder}: {error.strerror}", remedy)
    free_bytes = shutil.disk_usage(nearest).free
    detail = f"{folder}, {free_bytes / GIB:.1f} GiB free"
    if free_bytes < LEAST_FREE_BYTES:
        return Finding(check, "warning", detail, remedy)
    return Finding(check, "ok", detail)


def _shared_memory() -> Finding:
    """Batches do not pass through it, so any size will do, but the locks between processes live there."""
    if not os.access(SHARED_MEMORY, os.W_OK):
        remedy = f"Mount a tmpfs at {SHARED_MEMORY}; in Docker, leave out `--ipc none`."
        return Finding("shared memory", "problem", f"cannot write {SHARED_MEMORY}", remedy)
    mebibytes = shutil.disk_usage(SHARED_MEMORY).total // 2**20
    return Finding("shared memory", "ok", f"{mebibytes} MiB")
