"""`repro init`"""

import json
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from repro.errors import InputError
from repro.files import atomic

SCHEMA = "study.schema.json"


class Kind(StrEnum):
    TRAINING = "training"
    SCRIPT = "script"
    AUDIT = "audit"


def init(
    spec: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="A study to copy. A starter if left out.")
    ] = None,
    kind: Annotated[
        Kind | None,
        typer.Option(help="The starter: for training (the default), to meter a script, or to audit a paper."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write into.")] = Path(),
) -> None:
    """Copy a bundled study, or a starter, into a folder to edit."""
    from repro.study.bundled import find_study, starter
    from repro.study.load import companion_files, read_study
    from repro.study.registry import Registry
    from repro.study.schema import study_schema
    from repro.study.source import read_text

    if spec and kind:
        raise InputError("Give a STUDY to copy or the --kind of a starter, not both.")
    path, out = find_study(spec) if spec else starter(kind or Kind.TRAINING), out.expanduser()
    study = out / path.name
    files = {study: f"# yaml-language-server: $schema={SCHEMA}\n{read_text(path)}"}
    for name, text in companion_files(path).items():
        if not (out / name).resolve().is_relative_to(out.resolve()):
            raise InputError(f"{path} names {name}, which lies outside its folder. Copy it yourself.")
        files[out / name] = text
    if existing := next((file for file in files if file.exists()), None):
        raise InputError(f"{existing} exists, so nothing was written. Name another folder with --out.")
    if not (out / SCHEMA).exists():
        files[out / SCHEMA] = json.dumps(study_schema(Registry()), indent=1)
    for file, text in files.items():
        with atomic(file) as scratch:
            scratch.write_text(text, encoding="utf-8")
    experiments = read_study(path)[1].experiments.values()
    words = ["repro", "run" if experiments else "audit", str(study)]
    if any(experiment.command for experiment in experiments):
        words.append("--allow-commands")
    print(f"Wrote {study}. Edit it, then: {shlex.join(words)}")
