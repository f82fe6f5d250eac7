"""Imports go one way between the packages' parts, and between the folders inside each."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = "channels", "capacity"


def imports():
    """Each module with each that it imports on loading. Plots and adapters load when called."""
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            importer = path.relative_to(ROOT).with_suffix("").parts
            for node in ast.parse(path.read_text(encoding="utf-8")).body:
                if isinstance(node, ast.ImportFrom) and node.module.startswith(PACKAGES):
                    yield importer, tuple(node.module.split("."))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_no_cycle_of_imports(depth):
    uses = defaultdict(set)
    for importer, imported in imports():
        if len(imported) >= depth and importer[:depth] != imported[:depth]:
            uses[importer[:depth]].add(imported[:depth])
    assert uses
    TopologicalSorter(uses).prepare()
