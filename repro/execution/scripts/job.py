"""A cell that runs a script, as the runner sees it."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, product
from pathlib import Path

from repro.english import count
from repro.errors import InputError
from repro.execution.devices import ANY_DEVICE
from repro.execution.jobs import Job, WorkerConfig
from repro.execution.scripts import files
from repro.execution.scripts.repository import Repository, repository_of
from repro.quoting import as_typed
from repro.redaction import has_credential, without_home
from repro.store import logs
from repro.store.attempts import Attempt
from repro.store.inputs import GONE, LISTED, Inputs
from repro.study.commands import OUTPUT
from repro.study.digests import digest_of
from repro.study.plan import Cell, Plan, ScriptCell
from repro.study.values import show

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ScriptJob(Job):
    cell: ScriptCell
    watched: dict[str, str]
    """The digest of each file that it may read, when the run began."""
    read_only: list[str]
    """Those of them whose change during the run fails the cell. Any other is taken for its output."""
    left_out: list[Path]
    """What is no input even if it lies among them: the results, the study and its references."""
    repository: Repository

    @property
    def epochs(self) -> None:
        return None

    @property
    def epoch_images(self) -> float:
        return 1

    @property
    def cwd(self) -> Path:
        return files.at(self.study_folder, self.cell.cwd)

    @property
    def paths(self) -> list[Path]:
        return [files.at(self.study_folder, name) for name in ("", self.cell.cwd, *self.cell.inputs)]

    def worker_config(self, device: str, threads: int | None, named: bool = True) -> WorkerConfig:
        return WorkerConfig(device if named else ANY_DEVICE, threads, commands=True)

    def accuracies(self, attempt: Attempt) -> list[str]:
        return (
            [] if attempt.accuracy is None else [f"the script reported an accuracy of {attempt.accuracy:g}"]
        )

    def new_attempt(self) -> Attempt:
        attempt = super().new_attempt()
        attempt.watched = json.dumps(without_home(self.watched))
        attempt.script_command = as_typed(without_home(self.cell.command))
        attempt.script_commit = self.repository.commit
        attempt.script_edits = without_home(list(self.repository.edits))
        return attempt


def script_jobs(plan: Plan, cells: Sequence[Cell], root: Path, allowed: bool) -> tuple[Plan, list[ScriptJob]]:
    """The plan with today's digests of what its commands read, and a job for each of these that runs one.

    Only if commands are `allowed` is git asked, or anything written.
    """
    inputs, chosen, digests, jobs = Inputs(plan, root), {cell.id for cell in cells}, dict(plan.digests), []
    left_out = [files.at(Path(), str(path)) for path in (root, plan.path, *map(plan.beside, plan.companions))]
    declared = {name for cell in inputs.cells for name in cell.inputs}
    named = {(name, files.at(plan.folder, c.cwd)) for c in inputs.cells for name in files.metric_files(c)}
    metrics = {path for name, cwd in named for path in files.find(name, cwd, root)}

    @cache
    def is_read_only(name: str, cwd: str) -> bool:
        output = without_home(name) in inputs.created or files.at(plan.folder, name) in metrics
        return name in declared or (files.is_source(name, cwd) and not output)

    @cache
    def repository(cwd: str, whole: bool) -> Repository:
        found = repository_of(plan.folder, cwd) if allowed else Repository()
        edits = (
            name
            for name in found.edits
            if files.at(plan.folder, name) not in left_out and not inputs.is_output(name, inputs.digest(name))
        )
        return Repository(found.commit, found.tracked if whole else (), tuple(edits))

    for cell in inputs.cells:
        # A study that merely lies somewhere in its author's repository does not rest on all of that.
        theirs = repository(cell.cwd, not cell.inputs and bool(cell.cwd or (plan.folder / ".git").exists()))
        names = [*cell.inputs, *files.files_read(cell, plan.folder, theirs.tracked, left_out)]
        created = inputs.created.difference(theirs.tracked)
        watched = {name: inputs.digest(name) for name in names if without_home(name) not in created}
        watched = {name: digest for name, digest in watched.items() if digest != GONE}
        watched |= dict.fromkeys(files.own_folders(cell, plan.folder), LISTED)
        digests[cell.subjects()["data_digest"]] = inputs.current(cell) or digest_of(without_home(watched))
        if cell.id in chosen:
            if allowed:
                _copy_newly_named_files(cell, inputs.history[cell.id])
            job = ScriptJob(
                cell=cell,
                root=root,
                digests={subject: digests[subject] for subject in cell.subjects().values()},
                study_folder=plan.folder,
                watched=watched,
                read_only=[n for n in watched if watched[n] != LISTED and is_read_only(n, cell.cwd)],
                left_out=left_out,
                repository=theirs,
            )
            jobs.append(job)
    for notice in inputs.notices():
        log.info("%s", notice)
    digests |= {f"file:{name}": digest for name, digest in inputs.digests.items()}
    return plan.model_copy(update={"digests": digests}), jobs


def _copy_newly_named_files(cell: ScriptCell, attempts: Sequence[Attempt]) -> None:
    """What an attempt left in its own folder can be given to a metric that was declared afterwards."""
    own = [name for name in files.metric_files(cell) if name.startswith(OUTPUT)]
    for attempt, name in product(attempts, own):
        wanted = attempt.finished and not logs.copy_of(attempt.folder, name).exists()
        if wanted and (problem := files.keep_copy(name, attempt.folder, attempt.folder, {})):
            log.warning("%s: %s", cell.id, problem)


def check_commands(plan: Plan, cells: Sequence[Cell], allowed: bool) -> None:
    """Refuse a study's own commands, and show them, unless the user has allowed them."""
    scripts = plan.scripts(cells)
    for cell in scripts:
        if has_credential([*cell.command, *(f"{key}={show(value)}" for key, value in cell.settings.items())]):
            raise InputError(
                f"The experiment '{cell.experiments[0]}' seems to be given a token or a password, which "
                "would be stored with its results. Export it in the environment, which the command inherits. "
                """If it must be an argument, write [sh, -c, 'python train.py --token "$MY_TOKEN"']."""
            )
    if scripts and not allowed:
        lines = []
        for cwd, group in groupby(scripts, lambda cell: cell.cwd):
            commands = dict.fromkeys(as_typed(cell.command) for cell in group)
            what = f"{count(len(commands), 'command')} in {as_typed([str(plan.beside(cwd))])}"
            lines.append(f"{plan.study.name} would run {what}, with your permissions:")
            lines += [f"  {command}" for command in commands]
        lines.append("Nothing was run. If you trust them and the files that they run, add --allow-commands.")
        raise InputError("\n".join(lines))
