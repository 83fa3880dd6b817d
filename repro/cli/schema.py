"""`repro schema`"""

import json

from repro.cli.options import Plugins


def schema(plugins: Plugins = None) -> None:
    """Print the JSON Schema of a study, for your editor."""
    from repro.study.registry import load_registry
    from repro.study.schema import study_schema

    print(json.dumps(study_schema(load_registry(plugins or ())), indent=1))
