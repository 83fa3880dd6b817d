"""A study's cells completed in the test's own process, as a worker would."""

from repro.execution.messages import Request
from repro.execution.preflight import prepare_jobs
from repro.execution.tasks import Tasks
from repro.store.snapshots import located, save_snapshot
from repro.study.load import load_with_plugins
from tests.support import TINY


def jobs_of(study, root, plugin=TINY):
    plan, registry = load_with_plugins(study, (), False, [plugin])
    plan, jobs = prepare_jobs(located(plan, root), plan.cells, root, root / "data", [plugin], registry)
    save_snapshot(root, plan)
    return jobs


def run_here(study, root, plugin=TINY, stopping=lambda: False, device="cpu"):
    """Each cell's attempt, or None for one that is still unfinished."""
    jobs = jobs_of(study, root, plugin)
    with Tasks(device, None, stopping, lambda event: None) as tasks:
        for job in jobs:
            if not job.result():
                outcome = tasks.perform(Request("train", job))
                assert outcome.kind in ("done", "stopped"), outcome.value
    return [job.result() for job in jobs]
