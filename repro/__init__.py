"""Measure what a training method costs, and check whether a paper's table holds.

import repro

study = repro.load("fama2025", published=True)
study.query("SELECT method, accuracy FROM results").to_pandas()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from repro.energy.window import measure
    from repro.results import load

__all__ = ["load", "measure"]

# Imported on first use, which keeps `import repro` and `repro --help` quick.
_MODULES = {"load": "repro.results", "measure": "repro.energy.window"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'repro' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
