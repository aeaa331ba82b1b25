"""Checks that no Python modules import each other in a circle."""

import ast
import graphlib

import pytest
from conftest import ROOT


def import_graph(package):
    """Maps each module of a package to the modules of that package that it imports.

    Imports inside functions and under `TYPE_CHECKING` count too.
    """
    paths = {}
    for path in package.rglob("*.py"):
        parts = path.relative_to(package.parent).with_suffix("").parts
        paths[".".join(parts).removesuffix(".__init__")] = path

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    yield submodule if submodule in paths else node.module

    return {module: set(imported(path)) & paths.keys() for module, path in paths.items()}


@pytest.mark.parametrize("package", ["python/populace", "benchmarks"])
def test_no_modules_import_each_other_in_a_circle(package):
    graph = import_graph(ROOT / package)
    assert any(graph.values())
    # This raises a CycleError that lists the modules of a circle.
    graphlib.TopologicalSorter(graph).prepare()
