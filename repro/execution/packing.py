"""How many cells run at once on a CPU."""

from collections.abc import Sequence

from repro.execution.jobs import Job
from repro.execution.preflight import needed_memory
from repro.machine.host import allowed_cores, allowed_memory_bytes
from repro.study.plan import Plan
from repro.study.registry import Registry
from repro.tables.lineage import trace

WORKER_BYTES = 2**30  # Python and torch, before any network
ALLOCATOR_FACTOR = 2  # the estimate is a lower bound, and a packed worker keeps what it frees


def packs_by_default(plan: Plan) -> bool:
    """Whether the study meters its energy in exclusive cells, and reads that of no other."""
    others = [cell for cell in plan.cells if not cell.exclusive]
    if len(others) == len(plan.cells) or any(cell.command or cell.settings.get("stop_at") for cell in others):
        return False
    columns = [column for table in trace(plan).tables.values() for column in table.columns.values()]
    metered = {cell for c in columns if c.energy for cells in c.cells_by_key.values() for cell in cells}
    return metered.isdisjoint(cell.id for cell in others)


def workers_on_cpu(jobs: Sequence[Job], registry: Registry) -> int:
    """One for each allowed core, as far as memory goes."""
    packed = [job for job in jobs if not job.cell.exclusive]
    workers = max(1, min(allowed_cores(), len(packed)))
    trained = {job.cell.id: job for job in packed if not job.cell.command}
    if workers == 1 or not trained:
        return workers
    sizes = {name: job.data for name, job in trained.items()}
    needed = needed_memory([job.cell for job in trained.values()], registry, False, sizes)
    each = WORKER_BYTES + ALLOCATOR_FACTOR * max(needed.values())
    return max(1, min(workers, allowed_memory_bytes() // each))
