"""A cell that runs a script, as the runner sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.english import count
from repro.errors import InputError
from repro.execution.devices import ANY_DEVICE
from repro.execution.jobs import Job, WorkerConfig
from repro.quoting import as_typed
from repro.study.plan import Cell, Plan


@dataclass(frozen=True, kw_only=True)
class ScriptJob(Job):
    @property
    def epochs(self) -> None:
        return None

    @property
    def epoch_images(self) -> float:
        return 1

    @property
    def paths(self) -> list[Path]:
        return [
            self.study_folder,
            *(self.study_folder / Path(name).expanduser() for name in self.cell.inputs),
        ]

    def worker_config(self, device: str, threads: int | None = None, named: bool = True) -> WorkerConfig:
        return WorkerConfig(device if named else ANY_DEVICE, threads, commands=True)


def script_jobs(plan: Plan, cells: Sequence[Cell], root: Path) -> list[ScriptJob]:
    """A job for each of these cells that runs a script. The plan has today's digests."""
    return [
        ScriptJob(cell=cell, root=root, digests=plan.digests_of(cell), study_folder=plan.folder)
        for cell in cells
        if cell.command
    ]


def check_commands(plan: Plan, cells: Sequence[Cell], allowed: bool) -> None:
    """Refuse a study's own commands, and show them, unless the user has allowed them."""
    commands = list(dict.fromkeys(cell.command for cell in cells if cell.command))
    if commands and not allowed:
        raise InputError(
            f"{plan.study.name} would run {count(len(commands), 'command')} in "
            f"{as_typed([str(plan.folder.absolute())])}, with your permissions:\n"
            + "".join(f"  {as_typed(command)}\n" for command in commands)
            + "Nothing was run. If you trust them and the files that they run, add --allow-commands."
        )
