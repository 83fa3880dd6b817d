"""`repro measure`."""

import errno
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repro.cli.options import Json
from repro.errors import InputError

if TYPE_CHECKING:
    from repro.energy.foreground import Run

NOT_EXECUTABLE, NOT_FOUND = 126, 127  # a shell's exit statuses


def measure(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="What to run, after `--`. No shell reads it.")
    ],
    repeat: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run it N times, and give means with 95% intervals.")
    ] = 1,
    pause: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Rest between runs, so that the machine cools.")
    ] = 0,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the figures to this file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run any command, and then print its time, energy and peak memory. The exit status is the command's."""
    from repro.energy.command import CommandMeter
    from repro.energy.foreground import Foreground, exit_like

    if output:
        _check_writable(output := output.expanduser())
    runs: list[Run] = []
    whole: list[Run] = []
    with CommandMeter() as meter, (foreground := Foreground(meter)).relaying():
        input_offset = _input_offset()
        while len(whole) == len(runs) < repeat and not foreground.stopped_by:
            if runs and input_offset is not None:
                os.lseek(0, input_offset, os.SEEK_SET)
            try:
                runs.append(foreground.run(command))
            except OSError as error:
                print(f"Error: {_cannot_run(command[0], error)}", file=sys.stderr)
                status = NOT_FOUND if error.errno == errno.ENOENT else NOT_EXECUTABLE
                break
            status = runs[-1].status
            if status == 0 and not foreground.stopped_by:
                whole.append(runs[-1])
                foreground.pause(pause if len(runs) < repeat else 0)
        if foreground.stopped_by and (not runs or (status == 0 and len(runs) < repeat)):
            status = -foreground.stopped_by
        if runs:
            _report(command, runs, whole, output, as_json)
    exit_like(status)


def _check_writable(path: Path) -> None:
    """Refuse before the command runs, since its figures could not be kept after it."""
    writable = os.access(path, os.W_OK) if path.exists() else os.access(path.parent, os.W_OK | os.X_OK)
    if path.is_dir() or not writable or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Give --output a file in a folder that you can write.")


def _input_offset() -> int | None:
    """Where standard input stands if it is a file, so that every run can read all of it."""
    try:
        return os.lseek(0, 0, os.SEEK_CUR)
    except OSError:
        return None


def _cannot_run(program: str, error: OSError) -> str:
    message = f"Cannot run {program!r}: {error.strerror}."
    if error.errno == errno.ENOENT and any(character in program for character in " =|;"):
        return f"{message} No shell reads the command: give it as separate words, or after `sh -c`."
    if Path(program).is_file():
        return f"{message} If it is a script, put its interpreter first, as in `python {program}`."
    return message


def _report(
    command: list[str], runs: "list[Run]", whole: "list[Run]", output: Path | None, as_json: bool
) -> None:
    from repro.render.terminal import as_text
    from repro.render.usage import usage_document, usage_grid

    text = (
        json.dumps(usage_document(command, runs, whole))
        if as_json
        else as_text(usage_grid(command, runs, whole))
    )
    if output:
        try:
            output.write_text(f"{text}\n", encoding="utf-8", errors="surrogateescape")
        except OSError as error:
            raise InputError(f"Cannot write {output}: {error.strerror}. The figures were:\n{text}") from error
        return
    # The command's last line may be unfinished, and a reader that has gone must not change its status.
    with suppress(BrokenPipeError), open(1 if as_json else 2, "wb", closefd=False) as stream:
        stream.write(f"\n{text}\n".encode(errors="surrogateescape"))
