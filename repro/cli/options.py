"""The arguments and options that commands share, and what they select."""

from pathlib import Path
from typing import Annotated

import typer

ARTIFACTS = Path("artifacts/runs")
DATA = Path("data")

SPEC_HELP = "A study file, or the name of a bundled study."
Spec = Annotated[str, typer.Argument(metavar="SPEC", help=SPEC_HELP)]
OptionalSpec = Annotated[
    str | None, typer.Argument(metavar="[SPEC]", help=f"{SPEC_HELP} Every study with results if left out.")
]
Artifacts = Annotated[
    Path, typer.Option("--artifacts", envvar="REPRO_ARTIFACTS", metavar="DIR", help="The results folder.")
]
Data = Annotated[
    Path, typer.Option("--data", envvar="REPRO_DATA", metavar="DIR", help="Holds cifar10/ and so on.")
]
Published = Annotated[
    bool, typer.Option("--published", help="Read the results that ship with the package, not your own.")
]
WithPublished = Annotated[
    bool,
    typer.Option("--with-published", help="Count the results that ship with the package beside your own."),
]
Only = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="KEY=VALUE[,VALUE]", help="Keep cells by a setting or by `experiment`."),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, or a param as params.NAME."),
]
Smoke = Annotated[bool, typer.Option("--smoke", help="Shrink data, batch, epochs, warm-up and seeds.")]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Load your own method or backbone.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
All = Annotated[bool, typer.Option("--all", help="List everything, and fold nothing into a line.")]
Device = Annotated[
    str | None,
    typer.Option("--device", metavar="DEVICE", help="cpu, cuda:0, or several: cuda:0,cuda:1. A GPU if any."),
]
Jobs = Annotated[
    str | None,
    typer.Option("--jobs", metavar="N|auto", help="Cells at once on each device. auto: as many as fit."),
]
Shard = Annotated[
    str | None, typer.Option("--shard", metavar="K/N", help="Keep the Kth of N fixed shares of the cells.")
]
