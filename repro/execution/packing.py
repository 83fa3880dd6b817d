"""How many cells run at once on each device, and how long they then take together."""

import heapq
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from repro.execution import mps
from repro.execution.devices import Card
from repro.execution.jobs import Job, TrainingJob
from repro.execution.memory import GIB, MemoryNeeds
from repro.execution.preflight import training_cells
from repro.machine.host import allowed_cores, allowed_memory_bytes
from repro.study.plan import Plan

WORKER_BYTES = GIB  # Python and torch, before any network
GPU_WORKER_BYTES = 4 * GIB  # the same with CUDA's libraries, and the compiler
GPU_OVERHEAD_BYTES = 2 * GIB  # on the card: a context, the images and cuDNN's workspaces
ALLOCATOR_FACTOR = 2  # the estimate is a lower bound, and a packed worker keeps what it frees
CORES_A_GPU_WORKER = 2  # one launches kernels, and one is for its other threads
MOST_ON_A_GPU = 4  # no more have been tried
GPU_SHARING_GAIN = 1.1  # of the four published cells that shared an H100; like cells have gained more


@dataclass(frozen=True)
class Packing:
    """Where cells run: `per_device` at once on each device, and an exclusive one alone on the first."""

    devices: Sequence[str]
    per_device: int = 1

    @property
    def workers(self) -> int:
        return len(self.devices) * self.per_device

    @property
    def shares_gpus(self) -> bool:
        return self.per_device > 1 and self.devices[0].startswith("cuda")

    def threads(self, job: Job) -> int | None:
        """A cell's share of the cores, or None if it runs alone."""
        return None if job.cell.exclusive or self.workers == 1 else max(1, allowed_cores() // self.workers)

    def seconds(self, timed: Iterable[tuple[Job, float]]) -> float:
        """The length of a run of these jobs in this order, given the seconds that each takes by itself."""
        # Cells on one GPU divide its time, where cells on a CPU each have cores of their own.
        ends = [0.0] * (len(self.devices) if self.shares_gpus else self.workers)
        longest = 0.0
        for job, seconds in timed:
            if job.cell.exclusive:
                ends = [longest := max(*ends, longest) + seconds] * len(ends)
            else:
                longest = max(longest, seconds)
                heapq.heapreplace(ends, ends[0] + seconds / (GPU_SHARING_GAIN if self.shares_gpus else 1))
        return max(*ends, longest)


def packs_by_default(plan: Plan, metered: Collection[str]) -> bool:
    """Whether the study has exclusive cells, and no other is among the `metered`, whose energy it reads."""
    others = [cell for cell in plan.cells if not cell.exclusive]
    if len(others) == len(plan.cells) or training_cells(others) != others:
        return False
    return not any(cell.id in metered or cell.settings.get("stop_at") for cell in others)


def most_at_once(
    jobs: Sequence[Job], devices: Sequence[str], cards: Sequence[Card], needs: MemoryNeeds
) -> int:
    """What `--jobs auto` means: as many cells on each device as its cores and memory allow."""
    packed = [job for job in jobs if not job.cell.exclusive]
    training = [job for job in packed if isinstance(job, TrainingJob)]
    on_cpu = list(devices) == ["cpu"]
    # Without MPS a GPU gains nothing, and a script's memory there is not known.
    if len(packed) <= len(devices) or not (on_cpu or (len(training) == len(packed) and mps.is_available())):
        return 1
    network_bytes = ALLOCATOR_FACTOR * max((needs.of(job.cell, job.data) for job in training), default=0)
    if on_cpu:
        limits = [allowed_cores(), allowed_memory_bytes() // (WORKER_BYTES + network_bytes)]
    else:
        limits = [
            MOST_ON_A_GPU,
            allowed_cores() // CORES_A_GPU_WORKER // len(devices),
            allowed_memory_bytes() // GPU_WORKER_BYTES // len(devices),
            *(card.free_bytes // (GPU_OVERHEAD_BYTES + network_bytes) for card in cards),
        ]
    return max(1, min(math.ceil(len(packed) / len(devices)), *limits))
