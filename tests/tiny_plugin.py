"""A backbone that trains in milliseconds, and a method that fails on request."""

import os
import signal
import time
from pathlib import Path

import torch
from torch import nn

from repro.study.methods import SupervisedSettings
from repro.training.methods.supervised import Supervised


def tiny():
    """Batch norm and dropout give it buffers and a random stream, which a resume must get right."""
    return nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.1), nn.Flatten())


class FaultyOptions(SupervisedSettings):
    fault: str = "none"


class Faulty(Supervised):
    """Its fault strikes while the file that FAULT_SWITCH names exists."""

    Options = FaultyOptions

    def forward(self, batch):
        switch = Path(os.environ["FAULT_SWITCH"])
        if switch.exists():
            match self.options.fault:
                case "memory":
                    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
                case "crash":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "error":
                    raise ZeroDivisionError("a bug in the method")
                case "slow":
                    time.sleep(0.1)
                case "count":
                    with switch.open("a") as tally:
                        tally.write(".")
        return super().forward(batch)


BACKBONES = {"tiny": tiny}
METHODS = {"faulty": Faulty}
