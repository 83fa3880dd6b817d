"""A cell with all that another process needs to run it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.store.attempts import CHECKPOINT, Attempt, new_folder, read_attempts
from repro.study.plan import Cell


def current_result(attempts: Sequence[Attempt], cell: Cell) -> Attempt | None:
    """Of a cell's attempts with the current digests, the last to finish, unless work on the cell remains."""
    result = next((attempt for attempt in reversed(attempts) if attempt.finished), None)
    if result is None:
        return None
    last = attempts[-1]
    rerun_to_resume = last.started_at > result.updated_at and (last.folder / CHECKPOINT).exists()
    # It diverged and stopped early, before an experiment came to need its energy.
    cut_short = cell.exclusive and result.epochs_done < cell.settings["epochs"]
    return None if rerun_to_resume or cut_short else result


@dataclass(frozen=True)
class Job:
    cell: Cell
    root: Path
    dataset: str | Path
    data_dir: Path
    plugins: tuple[Path, ...]
    digests: dict[str, str]
    train_images: int
    not_before: str = ""  # with --rerun, the time before which a finished attempt does not count

    def result(self) -> Attempt | None:
        """The finished attempt that makes running this job needless, if there is one."""
        attempt = current_result(self._attempts(), self.cell)
        return attempt if attempt and attempt.updated_at > self.not_before else None

    def _attempts(self) -> list[Attempt]:
        return [a for a in read_attempts(self.root, self.cell.id) if a.agrees(self.cell, self.digests)]

    def unfinished(self) -> Attempt | None:
        """The latest attempt with this job's digests, if it did not finish."""
        attempts = self._attempts()
        return attempts[-1] if attempts and not attempts[-1].finished else None

    def epochs_left(self) -> int:
        attempt = self.unfinished()
        return int(self.cell.settings["epochs"]) - (attempt.epochs_done if attempt else 0)

    def open_attempt(self) -> Attempt:
        """Under the cell's claim: the attempt to resume, or a new one after a failure with no checkpoint."""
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
        attempt = self.open_attempt()
        attempt.status, attempt.reason = "failed", reason
        attempt.save()
