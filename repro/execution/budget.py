"""Choosing the cells that settle the most checks in the time given."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from repro.english import count
from repro.execution.chosen import ChosenCells
from repro.execution.durations import show_seconds
from repro.execution.estimate import estimate
from repro.execution.jobs import Job
from repro.execution.packing import Packing
from repro.execution.stopping import Stop

log = logging.getLogger(__name__)

TIMING_SHARE = 0.25  # of the budget, at most


def within_budget(
    chosen: ChosenCells, finished: Collection[str], pending: Sequence[Job], packing: Packing, stop: Stop
) -> tuple[list[Job], list[Job]]:
    """The jobs that are expected to finish in time, in order, and the rest in case time is left over."""
    costs = estimate(pending, packing, chosen.registry, stop, TIMING_SHARE * stop.seconds_left)
    jobs = {job.cell.id: job for job in pending}
    seconds, budget = {name: cost.seconds for name, cost in costs.items()}, stop.seconds_left

    def fits(names: Iterable[str]) -> bool:
        return packing.seconds((jobs[name], seconds[name]) for name in names) <= budget

    order, settled = choose(chosen.lineage.required_cells(), set(finished) - jobs.keys(), seconds, fits)
    others = jobs.keys() - set(order)
    rest: list[str] = []
    for name in sorted(others, key=lambda name: (chosen.seed_ranks[name], seconds.get(name, math.inf), name)):
        (order if name in seconds and fits([*order, name]) else rest).append(name)
    if untimed := len(jobs) - len(costs):
        log.warning("There is no estimate for %s.", count(untimed, "cell"))
    log.info(
        "The %s left will do for %d of %s, and settle %s%s",
        *(show_seconds(max(budget, 0)), len(order), count(len(jobs), "cell")),
        *(count(settled, "check"), ":" if order else "."),
    )
    for name in order:
        log.info("  %s, about %s by itself", name, show_seconds(seconds[name]))
    return [jobs[name] for name in order], [jobs[name] for name in rest]


def choose(
    checks: Iterable[frozenset[str]],
    finished: Collection[str],
    seconds: Mapping[str, float],
    fits: Callable[[list[str]], bool],
) -> tuple[list[str], int]:
    """The cells to run, in order, and the number of checks that they settle.

    Each check is the set of cells that it needs, `seconds` has the cells on offer, and `fits` tells whether
    some would end in time. Greedily, the next pick is the set that settles the most checks a second, counting
    every check that it completes on the way.
    """
    waiting = Counter(
        rest for check in checks if (rest := check.difference(finished)) and rest <= seconds.keys()
    )
    chosen: list[str] = []
    settled = 0
    while True:
        gain = {need: sum(n for other, n in waiting.items() if other <= need) for need in waiting}
        offers = sorted(
            waiting, key=lambda need: (sum(map(seconds.__getitem__, need)) / gain[need], sorted(need))
        )
        if not (best := next((need for need in offers if fits(chosen + sorted(need))), None)):
            return chosen, settled
        chosen += sorted(best)
        settled += gain[best]
        still: Counter[frozenset[str]] = Counter()
        for need, number in waiting.items():
            if rest := need - best:
                still[rest] += number
        waiting = still
