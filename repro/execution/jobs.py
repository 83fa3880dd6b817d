"""A cell with all that another process needs to run it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.store.attempts import CHECKPOINT, Attempt, new_folder, read_attempts
from repro.store.evaluations import needs_scoring, spoiled_records
from repro.store.spoiled import why_spoiled
from repro.study.plan import Cell
from repro.training.sizes import DataSizes


def current_result(attempts: Sequence[Attempt], cell: Cell) -> Attempt | None:
    """Of a cell's attempts with the current digests, the last to finish, unless work on the cell remains."""
    result = next((attempt for attempt in reversed(attempts) if attempt.finished), None)
    if result is None:
        return None
    if cell.command:
        return result
    last = attempts[-1]
    rerun_to_resume = last.started_at > result.updated_at and (last.folder / CHECKPOINT).exists()
    # It diverged and stopped early, before an experiment came to need its energy.
    cut_short = result.status == "diverged" and result.epochs_done < cell.settings["epochs"]
    return None if rerun_to_resume or (cell.exclusive and cut_short and not result.stopped_by) else result


@dataclass(frozen=True)
class Job:
    cell: Cell
    root: Path
    dataset: str | Path
    data_dir: Path
    plugins: tuple[Path, ...]
    digests: dict[str, str]
    data: DataSizes
    unlabelled: Path | None = None
    weights: Path | None = None
    study_folder: Path = Path()
    not_before: str = ""  # for a cell to be run again, the time before which a result does not count

    @property
    def epochs(self) -> int:
        """How many it trains for. That of a command is not known, and counts as 0."""
        return 0 if self.cell.command else int(self.cell.settings["epochs"])

    @property
    def fast(self) -> bool:
        """Whether it trains in the fast pipeline. The reference one runs as an ordinary script would."""
        return not self.cell.command and self.cell.settings["pipeline"] == "fast"

    def result(self) -> Attempt | None:
        """The finished and evaluated attempt that makes running this job needless, if there is one."""
        attempt = self.trained()
        return None if attempt and needs_scoring(attempt, self.cell, self.digests) else attempt

    def spoiled(self) -> str | None:
        """Why the energy of this job's result cannot be used, if it is an exclusive cell and it cannot."""
        attempt = self.trained() if self.cell.exclusive else None
        return why_spoiled(attempt) if attempt else None

    def spoiled_evaluations(self) -> set[Path]:
        """The files of an exclusive cell's evaluations that were metered while something else ran."""
        attempt = self.trained() if self.cell.exclusive else None
        return spoiled_records(attempt, self.cell, self.digests) if attempt else set()

    def trained(self) -> Attempt | None:
        """The finished attempt that makes training needless, though it may lack evaluations."""
        attempt = current_result(self._attempts(), self.cell)
        return attempt if attempt and attempt.updated_at > self.not_before else None

    def _attempts(self) -> list[Attempt]:
        return [a for a in read_attempts(self.root, self.cell.id) if a.agrees(self.cell, self.digests)]

    def unfinished(self) -> Attempt | None:
        """The latest attempt with this job's digests, if it did not finish."""
        attempts = self._attempts()
        return attempts[-1] if attempts and not attempts[-1].finished else None

    def epochs_left(self) -> int:
        if self.cell.command or self.trained():
            return 0
        attempt = self.unfinished()
        return self.epochs - (attempt.epochs_done if attempt else 0)

    def open_attempt(self) -> Attempt:
        """Under the cell's lock: the attempt to resume, or a new one after a failure with no checkpoint."""
        attempt = self.unfinished()
        if attempt is None or (attempt.status == "failed" and not (attempt.folder / CHECKPOINT).exists()):
            return self.new_attempt()
        attempt.status, attempt.reason = "running", None
        return attempt

    def new_attempt(self) -> Attempt:
        digests = {name: self.digests[subject] for name, subject in self.cell.subjects().items()}
        return Attempt(
            new_folder(self.root, self.cell.id),
            self.cell.id,
            json.dumps(self.cell.settings),
            digests["data_digest"],
            digests["method_revision"],
            digests["plugin_digest"],
        )

    def record_failure(self, reason: str) -> None:
        if self.trained():  # an evaluation failed, which must not hide the training
            return
        attempt = self.open_attempt()
        attempt.status, attempt.reason = "failed", reason
        attempt.save()
