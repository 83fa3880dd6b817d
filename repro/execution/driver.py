"""Why torch sees no CUDA device, found without importing torch."""

import importlib.util
import os
import runpy
from dataclasses import dataclass
from pathlib import Path

import pynvml

from repro.execution.volumes import in_container

OLDEST_DRIVER = {11: "450.80.02", 12: "525.60.13", 13: "580.65.06"}  # by CUDA's major version, on Linux
WAYS_FORWARD = (
    "A GPU run needs an NVIDIA driver and, in Docker, `--gpus all`. Without a GPU, add `--smoke` for a "
    "shortened run, or `--device cpu` for the whole study, which can take weeks."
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
        if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
            return "The NVIDIA driver was updated while the old one is still loaded. Reboot."
        if in_container():
            return (
                "This container was given no GPU. Start it with `docker run --gpus all` (Apptainer: `--nv`). "
                f"The host needs NVIDIA {needed}, and for Docker the NVIDIA Container Toolkit."
            )
        return f"No NVIDIA driver is running ({error}). Install {needed}, and check it with `nvidia-smi`."
    if driver.cuda_major < major:
        return (
            f"NVIDIA driver {driver.version} is too old for this torch, which was built for CUDA {cuda}. "
            f"Install {needed}, or a torch built for CUDA {driver.cuda_major}."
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
