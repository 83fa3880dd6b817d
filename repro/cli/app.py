"""The `repro` command."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from repro.cli.advise import advise
from repro.cli.audit import audit
from repro.cli.doctor import doctor
from repro.cli.export import export
from repro.cli.init import init
from repro.cli.measure import measure
from repro.cli.merge import merge
from repro.cli.pack import pack
from repro.cli.predict import predict
from repro.cli.query import query
from repro.cli.report import report
from repro.cli.run import run
from repro.cli.schema import schema
from repro.cli.status import status
from repro.cli.tables import tables
from repro.cli.validate import validate
from repro.cli.verify import verify
from repro.errors import Exit, InputError
from repro.streams import protect_streams

app = typer.Typer(
    name="repro",
    help="Measure what a training method costs in energy, and check whether a paper's table holds.",
    epilog="Exit status: 0 all good; 1 a check or a cell failed; 2 bad input; 3 incomplete.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    init,
    validate,
    run,
    status,
    tables,
    verify,
    audit,
    report,
    pack,
    merge,
    query,
    advise,
    export,
    predict,
    doctor,
    schema,
):
    app.command()(command)
app.command(context_settings={"allow_interspersed_args": False})(measure)  # later options are the command's


def _print_version(asked: bool) -> None:
    if asked:
        print(version("edge-ssl-repro"))
        raise typer.Exit


@app.callback()
def _top(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(program: Callable[[], object] = app) -> None:
    if os.getpid() == 1:  # Linux drops a signal that a container's first process has no handler for
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    gc.set_threshold(50_000)  # results are many small objects with few cycles
    output_error = protect_streams()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("repro").setLevel(logging.INFO)
    try:
        program()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(Exit.BAD_INPUT)
    except SystemExit:
        if failure := output_error():
            print(f"Error: Cannot write the output: {failure.strerror}.", file=sys.stderr)
            sys.exit(Exit.BAD_INPUT)
        raise
    finally:
        gc.freeze()  # which spares the exit a last collection
