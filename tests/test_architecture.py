"""The rules for imports in pyproject.toml, which import-linter holds, can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "meanfold"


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
