"""The arguments and options that commands share, and what they select."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repro.errors import InputError

if TYPE_CHECKING:
    from repro.study.plan import Plan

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
Device = Annotated[
    str | None,
    typer.Option("--device", metavar="DEVICE", help="cpu, cuda:0, or several: cuda:0,cuda:1. A GPU if any."),
]


def results_folder(artifacts: Path, published: bool) -> Path:
    from repro.study.bundled import published_folder

    return published_folder() if published else artifacts.expanduser()


def open_plans(
    spec: str | None, root: Path, overrides: list[str] | None, smoke: bool, plugins: list[Path] | None
) -> list["Plan"]:
    """The study that SPEC names or, without one, each variant stored in `root`. There may be none.

    Plugins that a stored run used are recalled from its snapshot, so reading results imports no torch.
    """
    from repro.store.snapshots import located, read_snapshots, stored_variants, with_stored_digests
    from repro.study.bundled import find_study
    from repro.study.load import load_with_plugins

    snapshots = read_snapshots(root)
    if spec is None:
        if overrides or smoke:
            raise InputError("--set and --smoke need a SPEC. Without one, every stored variant is read.")
        return stored_variants(snapshots)
    recalled = [snapshot.plugins for snapshot in reversed(snapshots)]
    plan, registry = load_with_plugins(find_study(spec), overrides or (), smoke, plugins or (), recalled)
    plan = with_stored_digests(located(plan, root), snapshots)
    loaded = [
        cell
        for cell in plan.cells
        if registry.has_code_for(cell.settings["method"], cell.settings["backbone"])
    ]
    return [plan.with_code_digests(loaded, registry)]
