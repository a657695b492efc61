"""Where DuckDB has no wheel, the library works and the command says what it lacks."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
REQUIRED = set(PROJECT["project"]["dependencies"])
GROUP = set(PROJECT["dependency-groups"]["without-duckdb"])


def test_the_group_has_the_bounds_of_the_project():
    assert GROUP < REQUIRED


def test_the_main_job_needs_only_the_group(tmp_path):
    absent = [re.match(r"\w+", requirement)[0] for requirement in REQUIRED - GROUP]
    assert "duckdb" in absent
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}))\n"
        f"runpy.run_path({str(ROOT / 'tests/install/without_duckdb.py')!r}, run_name='__main__')"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
