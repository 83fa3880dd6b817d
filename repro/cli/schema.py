"""`repro schema`"""

import json
from typing import Annotated

import typer

from repro.cli.options import Plugins


def schema(
    plugins: Plugins = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="List every setting and its default for people to read.")
    ] = False,
) -> None:
    """Print the JSON Schema of a study, for your editor."""
    from repro.study.manual import settings_page
    from repro.study.registry import load_registry
    from repro.study.schema import study_schema

    registry = load_registry(plugins or ())
    if markdown:
        print(settings_page(registry), end="")
    else:
        print(json.dumps(study_schema(registry), indent=1))
