"""The shape of the package. Its layers are in pyproject.toml, where import-linter reads them."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from meanfold.data.registry import Saveable
from meanfold.keys import Key, KeySpec, Member
from meanfold.schemes import Scheme

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "meanfold"

KINDS = {
    name
    for name, kind in Saveable.by_name.items()
    if issubclass(kind, Key | KeySpec | Scheme) and kind not in (Key, KeySpec, Member, Scheme)
}


def asks_for_a_kind(node):
    """Whether it tests for the class of one kind of key or scheme.

    Reading what every kind declares, such as ``has_splits``, does not count: a new kind answers
    that in its own file.
    """
    match node:
        case ast.Call(func=ast.Name("isinstance" | "issubclass"), args=[_, classes]):
            pass
        case ast.MatchClass(cls=classes):
            pass
        case ast.Compare(left=ast.Call(func=ast.Name("type"))):
            classes = node
        case _:
            return False
    return any(getattr(n, "id", getattr(n, "attr", None)) in KINDS for n in ast.walk(classes))


def test_few_files_ask_for_the_kind_of_a_key_or_scheme():
    asking = [
        str(path.relative_to(SOURCE))
        for path in sorted(SOURCE.rglob("*.py"))
        if path.relative_to(SOURCE).parts[0] not in ("keys", "schemes")
        and any(map(asks_for_a_kind, ast.walk(ast.parse(path.read_text(encoding="utf-8")))))
    ]
    assert 0 < len(asking) <= 15, asking


def test_few_modules_lie_at_the_root():
    assert len(list(SOURCE.glob("*.py"))) <= 8


@pytest.mark.parametrize("line", ["import meanfold.cli", "from ..cli import main"])
def test_the_layers_refuse_an_import_that_points_up(line, tmp_path):
    shutil.copytree(SOURCE, tmp_path / "meanfold", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "meanfold" / "data" / "upward.py").write_text(line)
    linter = Path(sys.executable).with_name("lint-imports")
    result = subprocess.run(
        [linter, "--no-cache", "--config", ROOT / "pyproject.toml"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "meanfold.data.upward -> meanfold.cli" in result.stdout
