"""How many cells run at once on a CPU."""

from collections.abc import Iterable, Sequence

from repro.execution.jobs import Job, TrainingJob
from repro.execution.memory import needed_memory
from repro.execution.preflight import training_cells
from repro.machine.host import allowed_cores, allowed_memory_bytes
from repro.study.plan import Plan
from repro.study.registry import Registry

WORKER_BYTES = 2**30  # Python and torch, before any network
ALLOCATOR_FACTOR = 2  # the estimate is a lower bound, and a packed worker keeps what it frees


def packs_by_default(plan: Plan, energy: Iterable[frozenset[str]]) -> bool:
    """Whether the study meters its energy in exclusive cells, and reads that of no other.

    `energy` has the cells whose energy its tables read.
    """
    others = [cell for cell in plan.cells if not cell.exclusive]
    if len(others) == len(plan.cells) or training_cells(others) != others:
        return False
    if any(cell.settings.get("stop_at") for cell in others):
        return False
    return frozenset().union(*energy).isdisjoint(cell.id for cell in others)


def workers_on_cpu(jobs: Sequence[Job], registry: Registry) -> int:
    """One for each allowed core, as far as memory goes."""
    packed = [job for job in jobs if not job.cell.exclusive]
    workers = max(1, min(allowed_cores(), len(packed)))
    trained = [(job.cell, job.data) for job in packed if isinstance(job, TrainingJob)]
    if workers == 1 or not trained:
        return workers
    needed = needed_memory(trained, registry, False)
    each = WORKER_BYTES + ALLOCATOR_FACTOR * max(needed.values())
    return max(1, min(workers, allowed_memory_bytes() // each))
