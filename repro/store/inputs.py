"""Whether the files that a script's attempts read are still as they were. Nothing is run, not even git."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from repro.english import count, listed
from repro.redaction import without_home
from repro.store.attempts import Attempt, read_attempts
from repro.store.snapshots import related_snapshots
from repro.study.commands import named_files
from repro.study.digests import files_digest
from repro.study.plan import Plan, ScriptCell

# What stands in place of a digest.
GONE = "gone"
LISTED = "listed"  # a folder of `inputs` whose files are watched one by one


def first_few(names: Sequence[str]) -> list[str]:
    """As many as a message can list, of what may be thousands of files."""
    return [*names[:4], f"{len(names) - 4:,} other files"] if len(names) > 5 else list(names)


class Inputs:
    """The files of a study's commands as they are today, by their paths from the study's folder."""

    def __init__(self, plan: Plan, root: Path) -> None:
        self.plan, self.cells = plan, plan.scripts(plan.cells)
        # A smoke run or another variant writes into the same folder.
        related = related_snapshots(plan, root) if self.cells else []
        others = [cell for old in related for cell in old.scripts(old.cells)]
        self.history = {id_: read_attempts(root, id_) for id_ in {c.id for c in (*self.cells, *others)}}
        attempts = [attempt for attempts in self.history.values() for attempt in attempts if attempt.watched]
        declared = {without_home(name) for cell in self.cells for name in cell.inputs}
        self.created: set[str] = set()
        """The files that appeared while a command ran, which are no input to any."""
        self.rewritten: dict[str, set[str]] = defaultdict(lambda: {GONE})
        """For a watched file that changed while a command ran, its digests before and after each time."""
        for attempt in attempts:
            for name, after in _parsed(attempt.written or "{}").items():
                if name in declared:
                    continue
                if before := _parsed(attempt.watched).get(name):
                    self.rewritten[name] |= {before, after}
                else:
                    self.created.add(name)
        self.writing = bool(attempts) and max(attempts, key=lambda a: a.started_at).written is None
        """Whether the latest attempt is at work, or was killed before it could record what it left."""
        self.paths = {
            without_home(name): name
            for cell in self.cells
            for name in (*cell.inputs, *named_files(cell.command, plan.folder, cell.cwd))
        }
        """The real path of a file whose stored name hides a home folder."""
        self.digests: dict[str, str] = {}
        self.changed: Counter[tuple[str, ...]] = Counter()
        """How many cells each set of changed files has made stale."""

    def digest(self, name: str) -> str:
        if (stored := without_home(name)) not in self.digests:
            placed = Path(self.plan.path).is_absolute()  # a snapshot alone has only the file's name
            found = placed and files_digest(self.plan.folder, self.paths.get(name, name))
            self.digests[stored] = found or GONE
        return self.digests[stored]

    def is_output(self, name: str, digest: str) -> bool:
        """Whether a file is as a command that rewrites it found it or left it."""
        return name in self.rewritten and (self.writing or digest in self.rewritten[name])

    def current(self, cell: ScriptCell, last_seen: Mapping[str, str] | None = None) -> str | None:
        """The data digest of the cell's latest attempt whose files are unchanged, if it has one.

        A file that is gone has changed, unless there are digests that were `last_seen` to stand in for it.
        """
        attempts = sorted(self.history[cell.id], key=lambda attempt: attempt.finished)
        latest = {attempt.data_digest: attempt for attempt in attempts}
        changes = {a.data_digest: self._changes(a, cell, last_seen) for a in latest.values()}
        current = next((a for a in reversed(attempts) if not changes[a.data_digest]), None)
        if attempts and attempts[-1].finished and not (current and current.finished):
            self.changed[changes[attempts[-1].data_digest]] += 1
        return current.data_digest if current else None

    def _changes(
        self, attempt: Attempt, cell: ScriptCell, last_seen: Mapping[str, str] | None
    ) -> tuple[str, ...]:
        if attempt.watched is None:  # up to format 2, there is one digest of all of `inputs`
            same = attempt.data_digest == cell.inputs_digest(self.plan.digests)
            return () if same else ("`inputs`",)
        recorded = _parsed(attempt.watched)
        changed = [name for name in without_home(cell.inputs) if name not in recorded]
        for name, digest in recorded.items():
            if digest != LISTED:
                if (today := self.digest(name)) == GONE and last_seen is not None:
                    today = last_seen.get(f"file:{name}", digest)
                if today != digest and not self.is_output(name, today):
                    changed.append(name)
        return tuple(changed)

    def notices(self) -> list[str]:
        return [
            f"{listed(first_few(names))} changed after {count(cells, 'cell')} of {self.plan.study.name} ran."
            for names, cells in self.changed.items()
        ]


_parsed = cache(json.loads)  # most of a study's attempts have the same list
