"""Imports point down and never go in a circle, and the rules that hold this can fail.

The rules are in pyproject.toml, where import-linter reads them. They count imports for types too.
"""

import graphlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "meanfold"
FOR_TYPES = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    "


def refusal_of(folder, planted):
    """What import-linter says against a copy of the package that has some more modules."""
    shutil.copytree(SOURCE, folder / "meanfold", ignore=shutil.ignore_patterns("__pycache__"))
    for path, code in planted.items():
        (folder / "meanfold" / path).write_text(code)
    linter = Path(sys.executable).with_name("lint-imports")
    result = subprocess.run(
        [linter, "--no-cache", "--config", ROOT / "pyproject.toml"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    return result.stdout


@pytest.mark.parametrize(
    "code", ["import meanfold.cli", "from ..cli import main", FOR_TYPES + "import meanfold.cli"]
)
def test_the_layers_refuse_an_import_that_points_up(code, tmp_path):
    assert "meanfold.data.upward -> meanfold.cli" in refusal_of(tmp_path, {"data/upward.py": code})


@pytest.mark.parametrize("package", ["keys", "export.sql"])
def test_a_cycle_is_refused_at_any_depth_even_if_it_is_for_types(package, tmp_path):
    folder = package.replace(".", "/")
    planted = {
        f"{folder}/hen.py": f"import meanfold.{package}.egg",
        f"{folder}/egg.py": FOR_TYPES + f"import meanfold.{package}.hen",
    }
    assert f"No cycles are allowed in meanfold.{package}." in refusal_of(tmp_path, planted)


def test_no_module_is_in_a_cycle_with_its_own_package():
    """import-linter compares siblings, so it misses a cycle through an ``__init__.py``."""
    graph = grimp.build_graph("meanfold", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # It raises a CycleError that names the modules.
