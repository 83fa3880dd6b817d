"""Imports point one way, late ones included."""

import ast
import graphlib
from collections import defaultdict

import pytest

from tests.support import CHECKOUT

MODULES = {
    ".".join(path.relative_to(CHECKOUT).with_suffix("").parts): path
    for path in (CHECKOUT / "repro").rglob("*.py")
    if path.stem != "__init__"
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("depth", [2, None], ids=["packages", "modules"])
def test_there_is_no_import_circle(depth):
    graph = defaultdict(set)
    for module, path in MODULES.items():
        user = ".".join(module.split(".")[:depth])
        graph[user] |= {".".join(name.split(".")[:depth]) for name in MODULES.keys() & imported(path)} - {
            user
        }
    order = list(graphlib.TopologicalSorter(graph).static_order())
    packages = [name.split(".")[1] for name in order]
    assert packages.index("errors") < packages.index("__main__")
