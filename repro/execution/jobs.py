"""A cell with all that another process needs to run it."""

import json
from dataclasses import dataclass
from pathlib import Path

from repro.store.attempts import CHECKPOINT, Attempt, latest_finished, new_folder, read_attempts
from repro.study.plan import Cell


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
        attempt = latest_finished(read_attempts(self.root, self.cell.id), self.cell, self.digests)
        return attempt if attempt and attempt.updated_at > self.not_before else None

    def unfinished(self) -> Attempt | None:
        """The latest attempt with this job's digests, if it did not finish."""
        attempts = [a for a in read_attempts(self.root, self.cell.id) if a.agrees(self.cell, self.digests)]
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
