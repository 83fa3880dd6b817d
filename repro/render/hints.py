"""Commands to suggest, each with the arguments that make it act on the same study and results."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from repro.results import Results, results_folder
from repro.store.evaluations import Missing, needs_scoring
from repro.study.bundled import bundled_studies, published_folder
from repro.study.values import show
from repro.verdicts.checks import Check, Verdict


def study_arguments(results: Results) -> list[str]:
    """The arguments with which another command reads these same results."""
    plan = results.plan
    path = Path(plan.path).resolve()
    names = [name for name, bundled in bundled_studies().items() if bundled.resolve() == path]
    words = [names[0] if names else _shortest(plan.path)]
    if plan.smoke:
        words.append("--smoke")
    for key, value in plan.overrides.items():
        words += ["--set", f"{key}={show(value)}"]
    for plugin in plan.plugins.files:
        words += ["--plugin", _shortest(plugin.path)]
    if results.root not in (results_folder(None, False), published_folder()):
        words += ["--artifacts", _shortest(str(results.root))]
    return words


def _shortest(path: str) -> str:
    return min(os.path.relpath(path), path, key=len)


def command(results: Results, name: str, *options: str, only: Sequence[str] = ()) -> str:
    words = ["repro", name, *study_arguments(results), *(word for text in only for word in ("--only", text))]
    if name != "audit" and (results.with_published or results.root == published_folder()):
        words.append("--with-published" if results.with_published or name == "run" else "--published")
    if name == "run" and any(cell.command for cell in results.plan.select(only)):
        words.append("--allow-commands")
    return shlex.join([*words, *options])


def run_commands(results: Results, checks: Sequence[Check], only: Sequence[str]) -> Iterator[str]:
    """The runs that settle the checks which are stale or not run, each after a few words on what it does."""
    stored = results.stored
    waiting = [check for check in checks if check.verdict in (Verdict.STALE, Verdict.NOT_RUN)]
    missing, again = set[str](), set[str]()
    for check in waiting if Path(results.plan.path).exists() else ():
        missing |= (unfinished := check.cells - stored.attempts.keys())
        for cell in () if unfinished else check.cells:
            if needs_scoring(stored.attempts[cell], stored.cells[cell], stored.digests):
                missing.add(cell)
            elif _needs_training(results, cell, check):
                # `run --with-published` trains a published cell that lacks something.
                published = stored.attempts[cell].folder.is_relative_to(published_folder())
                (missing if published else again).add(cell)
    if missing:
        kept = only and missing <= {cell.id for cell in results.plan.select(only)}
        filters = only if kept else _reaching(results, missing)
        yield f"To run what is missing: {command(results, 'run', only=filters)}"
    if again:
        filters = [*_reaching(results, again), f"cell_id={','.join(sorted(again))}"]
        yield f"To train again what cannot be scored: {command(results, 'run', '--rerun', only=filters)}"


def _needs_training(results: Results, cell: str, check: Check) -> bool:
    """Whether a finished cell that has nothing left to score is why this check waits."""
    lacking = (found for found in results.stored.evaluations(cell).values() if isinstance(found, Missing))
    return any(found.state != "impossible" and found.reason in check.reason for found in lacking) or any(
        f"'{metric}' is stale" in check.reason for metric in results.stored.stale_metrics(cell)
    )


def _reaching(results: Results, cells: set[str]) -> list[str]:
    """The filter that a run needs if some of these cells belong to optional experiments alone."""
    experiments, own = results.plan.study.experiments, [results.stored.cells[c].experiments for c in cells]
    if not any(all(experiments[name].optional for name in names) for names in own):
        return []
    return [f"experiment={','.join(sorted({names[0] for names in own}))}"]
