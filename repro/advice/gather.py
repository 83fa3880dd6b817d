"""A study's candidates, in the groups within which they can be compared."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from repro.advice.candidates import NAMING, Candidate, Grounds, varying
from repro.advice.declared import check_advice, from_tables
from repro.advice.runs import from_runs
from repro.errors import InputError
from repro.results import Results


def gather(
    results: Results, only: Sequence[str] = (), printed: bool = False
) -> tuple[dict[Grounds, list[Candidate]], Counter[str]]:
    """The candidates that can be compared with each other, and how many were left out for each reason.

    A candidate with a cell in `only` keeps all its seeds.
    """
    plan, advice = results.plan, results.plan.study.advice
    if printed and not (advice and advice.printed):
        raise InputError(f"--printed: {plan.study.name} does not declare `advice:` with `printed:` in it.")
    unselected = not only and all(experiment.optional for experiment in plan.study.experiments.values())
    selected = {cell.id for cell in (plan.cells if unselected else plan.select(only))}
    check_advice(results.lineage)
    found = from_tables(results, selected, printed) if advice else from_runs(results, selected)
    groups, left_out = defaultdict(list), Counter[str]()
    for candidate in found:
        if isinstance(candidate, str):
            left_out[candidate] += 1
        else:
            groups[candidate.grounds].append(candidate)
    return {grounds: _told_apart(candidates) for grounds, candidates in groups.items()}, left_out


def _told_apart(candidates: list[Candidate]) -> list[Candidate]:
    def name(one: Candidate) -> tuple[Any, ...]:
        return (*(one.settings[setting] for setting in NAMING), one.label_share)

    namesakes = defaultdict(list)
    for one in candidates:
        namesakes[name(one)].append(one.settings)
    extras = {key: varying(group) for key, group in namesakes.items()}
    return [replace(c, extras={key: c.settings.get(key) for key in extras[name(c)]}) for c in candidates]
