"""`repro doctor`."""

import json
from dataclasses import asdict

import typer

from repro.cli.options import ARTIFACTS, DATA, Artifacts, Data, Json
from repro.errors import Exit


def doctor(artifacts: Artifacts = ARTIFACTS, data: Data = DATA, as_json: Json = False) -> None:
    """Check driver, GPU, sensors, load, data, disk and shared memory, and give each problem's remedy."""
    from repro.execution.doctor import examine

    findings = examine(artifacts.expanduser(), data.expanduser())
    if as_json:
        typer.echo(json.dumps({"checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        width = max(len(finding.check) for finding in findings)
        for finding in findings:
            typer.echo(f"{finding.status:7}  {finding.check:{width}}  {finding.detail}")
            # Lines are left unwrapped, so that a command in a remedy can be copied whole.
            for line in (finding.remedy or "").splitlines():
                typer.echo(f"{'':7}  {'':{width}}  -> {line}")
    if any(finding.status == "problem" for finding in findings):
        raise typer.Exit(Exit.BAD_INPUT)
