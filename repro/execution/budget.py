"""Choosing the cells that settle the most checks in the time given."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from repro.english import count
from repro.execution.durations import show_seconds
from repro.execution.estimate import estimate, wall_seconds
from repro.execution.jobs import Job
from repro.execution.stopping import Stop
from repro.study.registry import Registry

log = logging.getLogger(__name__)

TIMING_SHARE = 0.25  # of the budget, at most


def within_budget(
    checks: Iterable[frozenset[str]],
    finished: Collection[str],
    pending: Sequence[Job],
    devices: Sequence[str],
    registry: Registry,
    stop: Stop,
) -> list[Job]:
    """The jobs to run, in order. The chosen ones are followed by the rest, in case time is left over."""
    costs = estimate(pending, devices[0], registry, stop, TIMING_SHARE * stop.seconds_left)
    jobs = {job.cell.id: job for job in pending}
    seconds = {name: wall_seconds(cost, jobs[name], len(devices)) for name, cost in costs.items()}
    chosen, settled = choose(checks, set(finished) - jobs.keys(), seconds, stop.seconds_left)
    if untimed := len(jobs) - len(costs):
        log.warning("There is no estimate for %s, which will come last.", count(untimed, "cell"))
    log.info(
        "The %s left will do for %d of %s, and settle %s%s",
        *(show_seconds(max(stop.seconds_left, 0)), len(chosen), count(len(jobs), "cell")),
        *(count(settled, "check"), ":" if chosen else "."),
    )
    for name in chosen:
        log.info("  %s, about %s", name, show_seconds(costs[name].seconds))
    if rest := sorted(jobs.keys() - set(chosen), key=lambda name: (seconds.get(name, math.inf), name)):
        log.info("Any time left goes to the others, cheapest first. The next run resumes them.")
    return [jobs[name] for name in (*chosen, *rest)]


def choose(
    checks: Iterable[frozenset[str]], finished: Collection[str], seconds: Mapping[str, float], budget: float
) -> tuple[list[str], int]:
    """The cells to run, in order, and the number of checks that they settle.

    Each check is the set of cells that it needs, and `seconds` has the cells on offer. Greedily, the next
    pick is the set that settles the most checks a second, counting every check that it completes on the way.
    """
    waiting = Counter(
        rest for check in checks if (rest := check.difference(finished)) and rest <= seconds.keys()
    )
    chosen: list[str] = []
    settled = 0
    while True:
        cost = {need: sum(seconds[cell] for cell in need) for need in waiting}
        affordable = [need for need in waiting if cost[need] <= budget]
        if not affordable:
            break
        gain = {need: sum(n for other, n in waiting.items() if other <= need) for need in affordable}
        best = min(affordable, key=lambda need: (cost[need] / gain[need], sorted(need)))
        chosen += sorted(best)
        budget, settled = budget - cost[best], settled + gain[best]
        still: Counter[frozenset[str]] = Counter()
        for need, number in waiting.items():
            if rest := need - best:
                still[rest] += number
        waiting = still
    return chosen, settled
