"""Why torch sees no CUDA device, found without importing torch."""

import importlib.util
import os
import runpy
from dataclasses import dataclass
from pathlib import Path

import pynvml

from repro.machine.volumes import in_container

OLDEST_DRIVER = {11: "450.80.02", 12: "525.60.13", 13: "580.65.06"}  # by CUDA's major version, on Linux
WAYS_FORWARD = (
    "A GPU run needs an NVIDIA driver and, in Docker, `--gpus all`. Without a GPU, add `--smoke` for a "
    "shortened run, or `--device cpu` for the whole study, which can take weeks."
)
# What NVML says of a GPU that is there, and out of reach.
BROKEN = (
    pynvml.NVML_ERROR_UNKNOWN,
    pynvml.NVML_ERROR_GPU_IS_LOST,
    pynvml.NVML_ERROR_RESET_REQUIRED,
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH,
)


@dataclass(frozen=True)
class Driver:
    version: str
    cuda_major: int  # the newest CUDA that it runs
    devices: int


def no_gpu_advice() -> str:
    """What to tell a user whose torch sees no CUDA device."""
    return f"{no_gpu_cause()}\n{WAYS_FORWARD}"


def no_gpu_cause() -> str:
    cuda = torch_cuda()
    if cuda is None:
        return "This torch was built without CUDA. Install a CUDA build; requirements.lock pins one."
    major = int(cuda.split(".")[0])
    needed = f"driver {OLDEST_DRIVER[major]} or newer" if major in OLDEST_DRIVER else f"a CUDA {major} driver"
    try:
        driver = installed_driver()
    except pynvml.NVMLError as error:
        if error.value in BROKEN:
            return remedy(error)
        if in_container():
            return (
                "This container was given no GPU. Start it with `docker run --gpus all` (Apptainer: `--nv`). "
                f"The host needs NVIDIA {needed}, and for Docker the NVIDIA Container Toolkit."
            )
        return f"No NVIDIA driver is running ({error}). Install {needed}, and check it with `nvidia-smi`."
    # The image's compatibility library can make an old driver report the image's CUDA as its own.
    release = _release(driver.version)
    if driver.cuda_major < major or release < _release(OLDEST_DRIVER.get(major, "0")):
        runs = max((cuda for cuda, oldest in OLDEST_DRIVER.items() if _release(oldest) <= release), default=0)
        other_torch = f", or a torch built for CUDA {runs}" if 0 < runs < major else ""
        return (
            f"NVIDIA driver {driver.version} is too old for this torch, which was built for CUDA {cuda}. "
            f"Install {needed}{' on the host' if in_container() else ''}{other_torch}."
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and driver.devices:
        state = f"is {visible!r}, which names no usable GPU" if visible else "is empty, which hides every GPU"
        return f"CUDA_VISIBLE_DEVICES {state}. Unset it, or name a device that `nvidia-smi -L` lists."
    if not driver.devices:
        return f"NVIDIA driver {driver.version} finds no GPU. Under Slurm, ask for one with `--gres=gpu:1`."
    return (
        f"NVIDIA driver {driver.version} finds a GPU, but CUDA did not start. "
        'Run `python -c "import torch; torch.cuda.init()"` to see why.'
    )


def _release(version: str) -> int:
    return int(version.partition(".")[0])


def fault(uuid: str) -> pynvml.NVMLError | None:
    """NVML's error, if it says that the GPU with this UUID is out of reach."""
    try:
        pynvml.nvmlInit()
        try:
            pynvml.nvmlDeviceGetPowerUsage(
                pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid.removeprefix('GPU-')}")
            )
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        return error if error.value in BROKEN else None
    return None


def remedy(error: pynvml.NVMLError | None) -> str:
    """What brings back a GPU that is out of reach, given NVML's error if there is one."""
    code = error.value if error else pynvml.NVML_ERROR_UNKNOWN
    if code == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        return "The NVIDIA driver was updated while the old one is still loaded. Reboot."
    if code == pynvml.NVML_ERROR_UNKNOWN and in_container():
        return (
            "The host has probably taken the GPU from this container, as `systemctl daemon-reload` can. "
            "Only a new container gets it back: start one with the same volumes."
        )
    return "The driver cannot reach the GPU. Look for Xid errors in `dmesg`, and reboot the host."


def torch_cuda() -> str | None:
    """The CUDA version that the installed torch was built for."""
    package = importlib.util.find_spec("torch")
    if package is None or package.origin is None:
        return None
    return runpy.run_path(str(Path(package.origin).with_name("version.py")))["cuda"]


def installed_driver() -> Driver:
    """Raises NVMLError where there is none."""
    pynvml.nvmlInit()
    try:
        return Driver(
            pynvml.nvmlSystemGetDriverVersion(),
            pynvml.nvmlSystemGetCudaDriverVersion() // 1000,
            pynvml.nvmlDeviceGetCount(),
        )
    finally:
        pynvml.nvmlShutdown()
