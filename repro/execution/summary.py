"""How a run ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from repro.english import count
from repro.errors import Exit
from repro.execution.jobs import Job


@dataclass(frozen=True)
class Summary:
    root: Path
    finished: int = 0
    left: int = 0
    # Each of these gives the reason for each cell, by its name.
    diverged: Mapping[str, str | None] = field(default_factory=dict)
    failed: Mapping[str, str] = field(default_factory=dict)
    spoiled: Mapping[str, str] = field(default_factory=dict)
    published: int = 0  # cells that were left to a published result

    @classmethod
    def of(cls, root: Path, jobs: Sequence[Job], failed: Mapping[str, str], published: int = 0) -> Self:
        done = [(job, result) for job in jobs if job.cell.id not in failed and (result := job.result())]
        diverged = {job.cell.name: result.reason for job, result in done if result.status == "diverged"}
        spoiled = {
            job.cell.name: "an evaluation did not run alone" for job, _ in done if job.spoiled_evaluations()
        }
        spoiled |= {job.cell.name: reason for job, _ in done if (reason := job.spoiled())}
        left = len(jobs) - len(done) - len(failed)
        reasons = {job.cell.name: failed[job.cell.id] for job in jobs if job.cell.id in failed}
        return cls(root, len(done) - len(diverged), left, diverged, reasons, spoiled, published)

    @property
    def exit_status(self) -> Exit:
        if self.failed:
            return Exit.FAILED
        return Exit.INCOMPLETE if self.left else Exit.OK

    def lines(self) -> list[str]:
        lines = [f"{cell} diverged. {reason}" for cell, reason in self.diverged.items()]
        lines += [f"{cell} failed. {reason}" for cell, reason in self.failed.items()]
        if self.spoiled:
            lines.append(f"The energy of {count(len(self.spoiled), 'exclusive cell')} is spoiled:")
            lines += [f"  {cell}: {reason}" for cell, reason in self.spoiled.items()]
            lines.append("No verdict uses it. Run the same command on a quiet machine to measure it again.")
        counts = [f"{self.finished} finished", f"{len(self.failed)} failed", f"{self.left} left"]
        if self.diverged:
            counts.insert(1, f"{len(self.diverged)} diverged")
        if self.published:
            counts.insert(1, f"{self.published} published")
        return [*lines, f"{', '.join(counts)}. Results are in {self.root}."]
