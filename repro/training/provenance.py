"""What an attempt records about the code, the machine and the training that it really did."""

import functools
import json
import os
import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from repro.energy.family import memory_fields
from repro.energy.meter import Meter
from repro.store.attempts import Attempt
from repro.training.machine import DISTRIBUTION, code_version, hardware_name
from repro.training.trainer import Trainer

PACKAGES = (DISTRIBUTION, "torch", "torchvision", "lightly", "codecarbon", "numpy", "pillow", "pyarrow")


@functools.cache
def hardware(device: torch.device) -> str:
    return hardware_name(torch.cuda.get_device_name(device) if device.type == "cuda" else None)


def packages(trainer: Trainer) -> str:
    """The versions of what the trainer runs on, as JSON."""
    names = [*PACKAGES, "timm"] if trainer.settings.backbone.startswith("timm/") else PACKAGES
    versions = {name: version(name) for name in names}
    return json.dumps(versions | {"python": platform.python_version(), "cuda": torch.version.cuda})


def describe(attempt: Attempt, trainer: Trainer, meter: Meter, resumed: bool) -> None:
    """Fill in what is known of an attempt when its training starts."""
    # After a resume these name everything that had a part in the result.
    for name, value in (
        ("code_version", code_version()),
        ("hardware", hardware(trainer.device)),
        ("precision_used", trainer.precision),
        ("batch_transport", trainer.pipeline.transport),
    ):
        earlier = getattr(attempt, name).split("; ") if resumed and getattr(attempt, name) else []
        setattr(attempt, name, "; ".join(dict.fromkeys([*earlier, value])))
    for name, fact in meter.facts().items():
        setattr(attempt, name, fact)
    attempt.packages = packages(trainer)
    attempt.weights_digest = trainer.method.encoder.weights_digest
    attempt.image_size_used = trainer.settings.image_size
    attempt.pixel_mean_used = list(trainer.settings.pixel_mean)
    attempt.pixel_std_used = list(trainer.settings.pixel_std)
    attempt.device = str(trainer.device)
    attempt.workers_used = trainer.pipeline.workers
    attempt.pin_memory_used = trainer.pipeline.pin_memory
    attempt.threads_used = torch.get_num_threads()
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
    """The peaks of the process and of the GPU. The GPU's leaves out the copy held for checkpoints."""
    on_gpu = device.type == "cuda"
    return {
        "peak_host_bytes": memory_fields(os.getpid(), "status").get("VmHWM"),
        "peak_device_bytes": torch.cuda.max_memory_allocated(device) - checkpoint_bytes if on_gpu else None,
    }
