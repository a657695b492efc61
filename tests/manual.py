"""Runs the examples of the manual. As a script, it writes what they print into the pages.

A page is one session in an empty folder. Its ``python`` blocks run, and so do the ``sh`` blocks
that call ``meanfold``. What a block prints stands in the ``text`` block right after it.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest.mock import patch

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(
    r"^(?P<block>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)(\n```text\n.*?^```\n)?",
    re.MULTILINE | re.DOTALL,
)
ENVIRONMENT = {
    "COLUMNS": "80",  # pandas fits its tables to the terminal
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PYTHONUNBUFFERED": "1",  # keeps a command's notes and results in their order
    "ORT_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def show_warning(message, category, *_):
    if issubclass(category, UserWarning):
        print(textwrap.fill(f"{category.__name__}: {message}", 80))


def run_python(code, name, namespace):
    with redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning
        exec(compile(code, name, "exec"), namespace)
    return printed.getvalue()


def run_shell(code):
    command = ["bash", "-e", "-o", "pipefail", "-c", code]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise RuntimeError(f"{code}ended with status {done.returncode}:\n{done.stdout}")
    return done.stdout


def with_outputs(page):
    """The text of a page, with what each example prints today after it."""
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "example"}

    def run(example):
        code = example["code"]
        if example["language"] == "python":
            lines_above = "\n" * text.count("\n", 0, example.start("code"))  # for tracebacks
            printed = run_python(lines_above + code, str(page), namespace)
        elif re.search(r"(^|\| )meanfold ", code, re.MULTILINE):
            printed = run_shell(code)
        else:
            return example[0]
        printed = "\n".join(line.rstrip() for line in printed.strip("\n").splitlines())
        return example["block"] + (f"\n```text\n{printed}\n```\n" if printed else "")

    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, ENVIRONMENT),
    ):
        return EXAMPLE.sub(run, text)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(with_outputs(page), encoding="utf-8")
