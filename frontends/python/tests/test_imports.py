"""The package's modules import each other in one direction."""

import ast
import graphlib
from pathlib import Path

import samewise


def imported_siblings(path):
    """Wherever the import stands, in a function too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == 1:
            yield from [node.module] if node.module else [alias.name for alias in node.names]


def test_the_module_graph_has_no_cycle():
    paths = Path(samewise.__file__).parent.glob("*.py")
    graph = {path.stem: set(imported_siblings(path)) for path in paths}
    assert "_value" in graph["_functions"]
    graphlib.TopologicalSorter(graph).prepare()
