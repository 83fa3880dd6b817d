"""The studies and published results that ship with the package, and finding a study by name or path."""

import os
from pathlib import Path

from repro.errors import InputError
from repro.study.cells import slug
from repro.study.values import fold, nearest


def starter(kind: str) -> Path:
    """The study that `repro init` begins with: for training, for a script or for an audit."""
    return Path(__file__).with_name("starter") / kind / "study.yaml"


def _root() -> Path:
    """A wheel holds them inside the package; a checkout holds them beside it."""
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parent


def published_folder() -> Path:
    return _root() / "artifacts" / "published"


def spelling(name: str) -> str:
    """A file name without the differences that file systems make."""
    return str(fold(os.fsencode(name).decode("utf-8", "replace")))


def bundled_studies() -> dict[str, Path]:
    return {slug(spelling(path.stem)): path for path in sorted((_root() / "spec").glob("*.yaml"))}


def find_study(spec: str) -> Path:
    path = Path(spec).expanduser()
    if path.is_file():
        return path
    # macOS and some editors spell an accent as two code points.
    for sibling in path.parent.glob("*"):
        if spelling(sibling.name) == spelling(path.name) and sibling.is_file():
            return sibling
    bundled = bundled_studies()
    if found := next((p for n, p in bundled.items() if spelling(spec) in (n, spelling(p.stem))), None):
        return found
    raise InputError(f"'{spec}' is neither a file nor a bundled study. {nearest(path.stem, bundled)}")
