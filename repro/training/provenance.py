"""What an attempt records about the code, the machine and the training that it really did."""

import functools
import json
import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import torch

from repro.energy.meter import Meter
from repro.store.attempts import Attempt
from repro.training.pipelines.reference import ReferencePipeline, cores
from repro.training.trainer import Trainer

DISTRIBUTION = "edge-ssl-repro"
PACKAGES = (DISTRIBUTION, "torch", "torchvision", "lightly", "codecarbon", "numpy", "pillow", "pyarrow")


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
            return commit.strip() + "-dirty" * bool(changes)
    origin = json.loads(distribution(DISTRIBUTION).read_text("direct_url.json") or "{}")
    return (
        os.environ.get("REPRO_COMMIT") or origin.get("vcs_info", {}).get("commit_id") or version(DISTRIBUTION)
    )


@functools.cache
def hardware(device: torch.device) -> str:
    """The CPU counts too: it feeds the GPU, and its joules are in the total."""
    cpu = f"{_proc_field('cpuinfo', 'model name') or platform.machine()} ({cores()} cores)"
    return f"{torch.cuda.get_device_name(device)} with {cpu}" if device.type == "cuda" else cpu


def _proc_field(file: str, name: str) -> str | None:
    with suppress(OSError):
        if found := re.search(rf"^{name}\s*:\s*(.+)$", Path("/proc", file).read_text(), re.MULTILINE):
            return found[1]
    return None


def describe(attempt: Attempt, trainer: Trainer, meter: Meter, resumed: bool) -> None:
    # After a resume these name everything that had a part in the result.
    for name, value in (
        ("code_version", code_version()),
        ("hardware", hardware(trainer.device)),
        ("precision_used", trainer.precision),
    ):
        earlier = getattr(attempt, name).split("; ") if resumed and getattr(attempt, name) else []
        setattr(attempt, name, "; ".join(dict.fromkeys([*earlier, value])))
    for name, fact in meter.facts().items():
        setattr(attempt, name, fact)
    versions = {name: version(name) for name in PACKAGES}
    attempt.packages = json.dumps(
        versions | {"python": platform.python_version(), "cuda": torch.version.cuda}
    )
    attempt.device = str(trainer.device)
    attempt.workers_used = trainer.pipeline.workers if isinstance(trainer.pipeline, ReferencePipeline) else 0
    attempt.notes = trainer.sizes.cautions(len(trainer.dataset.classes))
    attempt.train_images = trainer.sizes.images_trained
    attempt.labelled_images = trainer.sizes.labels_trained
    attempt.steps_per_epoch = len(trainer.batch_sizes)
    attempt.parameters = sum(p.numel() for p in trainer.method.parameters() if p.requires_grad)


def reset_peak_memory(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory(device: torch.device, checkpoint_bytes: int) -> dict[str, Any]:
    """The device's figure leaves out the copy held for checkpoints, which is no cost of the method."""
    host_kib = _proc_field("self/status", "VmHWM")
    on_gpu = device.type == "cuda"
    return {
        "peak_host_bytes": 1024 * int(host_kib.split()[0]) if host_kib else None,
        "peak_device_bytes": torch.cuda.max_memory_allocated(device) - checkpoint_bytes if on_gpu else None,
    }
