"""Each running cell's curves as TensorBoard event files: ROOT/tensorboard/CELL/."""

from importlib.util import find_spec
from typing import Any

from repro.errors import InputError
from repro.execution.jobs import Job
from repro.execution.messages import EpochReport
from repro.files import WriteError


def check_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise InputError("--tensorboard needs the `tensorboard` extra: pip install tensorboard")


class EventFile:
    def __init__(self, job: Job):
        from tensorboard.summary import Writer

        folder = job.root / "tensorboard" / job.cell.id
        try:
            self._writer: Any = Writer(str(folder))
        except OSError as error:
            raise WriteError(f"Cannot write {folder}: {error.strerror}") from error

    def add(self, report: EpochReport) -> None:
        watts = "watts" if report.watts_origin == "measured" else "watts_modelled"
        for name, value in {"loss": report.loss, "accuracy": report.accuracy, watts: report.watts}.items():
            if value is not None:
                self._writer.add_scalar(name, value, report.epoch)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
