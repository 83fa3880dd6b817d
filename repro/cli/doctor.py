"""`repro doctor`."""

import json
from dataclasses import asdict

import typer

from repro.cli.options import ARTIFACTS, DATA, Artifacts, Data, Json
from repro.errors import Exit


def doctor(artifacts: Artifacts = ARTIFACTS, data: Data = DATA, as_json: Json = False) -> None:
    """Check driver, GPU, sensors, load, data, disk and shared memory, and give each problem's remedy."""
    from repro.doctor import examine
    from repro.render.grid import Field, Grid
    from repro.render.terminal import show

    findings = examine(artifacts.expanduser(), data.expanduser())
    if as_json:
        typer.echo(json.dumps({"checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        rows: list[list[str | Field]] = []
        for finding in findings:
            rows.append([Field(finding.status, finding.status), finding.check, finding.detail])
            rows += [["", "", f"-> {line}"] for line in (finding.remedy or "").splitlines()]
        # Lines are left unwrapped, so that a command in a remedy can be copied whole.
        show(Grid("", ["", "", ""], rows, key_columns=2, prose=True))
    if any(finding.status == "problem" for finding in findings):
        raise typer.Exit(Exit.BAD_INPUT)
