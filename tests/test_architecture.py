"""Imports point one way, by the layers that docs/contributing.md lists."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "meanfold"


def imports():
    """The parts of the package that each part imports, inside functions too."""
    parts = {path.stem for path in SOURCE.iterdir() if not path.name.startswith(("_", "py."))}
    found = {part: set() for part in parts}
    for path in SOURCE.rglob("*.py"):
        part = Path(path.relative_to(SOURCE).parts[0]).stem
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and part in parts:
                names = [f"{node.module}.{alias.name}".split(".") for alias in node.names]
                found[part] |= {name[1] for name in names if name[0] == "meanfold"} & parts - {part}
    return found


def test_imports_point_down():
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    table = page[page.index("| Layer") : page.index("The formulas take")].splitlines()[2:-1]
    layers = [re.findall(r"`(\w+)`", row.split("|")[2]) for row in table]
    depth = {part: number for number, layer in enumerate(layers) for part in layer}
    found = imports()
    assert set(depth) == set(found)
    assert not [(part, each) for part in found for each in found[part] if depth[each] < depth[part]]
    graphlib.TopologicalSorter(found).prepare()  # raises on a cycle within a layer
