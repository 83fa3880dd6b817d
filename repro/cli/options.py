"""The arguments and options that commands share, and what they select."""

from pathlib import Path
from typing import Annotated

import typer

ARTIFACTS = Path("artifacts/runs")
DATA = Path("data")

SPEC_HELP = "A study file, or the name of a bundled study."
Spec = Annotated[str, typer.Argument(metavar="STUDY", help=SPEC_HELP)]
OptionalSpec = Annotated[
    str | None, typer.Argument(metavar="[STUDY]", help=f"{SPEC_HELP} By default, every study with results.")
]
Artifacts = Annotated[
    Path, typer.Option("--artifacts", envvar="REPRO_ARTIFACTS", metavar="DIR", help="The results folder.")
]
Data = Annotated[
    Path,
    typer.Option(
        "--data", envvar="REPRO_DATA", metavar="DIR", help="The folder that holds the built-in data sets."
    ),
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
    typer.Option(
        "--only",
        metavar="KEY=VALUE[,VALUE]",
        help="Keep only the cells with this value of a setting, `experiment` or `cell_id`.",
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, or a param as params.NAME."),
]
Smoke = Annotated[
    bool, typer.Option("--smoke", help="Try the study quickly, with few images and epochs, and one seed.")
]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Load your own method or backbone.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
All = Annotated[
    bool, typer.Option("--all", help="List everything, also what is usually summed up in one line.")
]
Device = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="DEVICE",
        help="cpu, cuda:0, or several, as cuda:0,cuda:1. By default a GPU, if there is one.",
    ),
]
Jobs = Annotated[
    str | None,
    typer.Option(
        "--jobs",
        metavar="N|auto",
        help="How many cells run at once on each device. auto runs as many as fit.",
    ),
]
Shard = Annotated[
    str | None, typer.Option("--shard", metavar="K/N", help="Keep the Kth of N fixed shares of the cells.")
]
