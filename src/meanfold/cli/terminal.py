"""Printing: results go to standard output, and notes, errors and progress to standard error.

Column names and values come from users' files, so nothing here reads markup or passes on
control characters.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path

from meanfold.cli.options import STANDARD

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""Control characters other than the line feed, and the marks that turn the direction of text."""


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    """Print a line of a command's result."""
    print(printable(text))


def saying_beside(output: Path | None) -> AbstractContextManager[object]:
    """Make `say` print to standard error if the file ``output`` goes to standard output."""
    return redirect_stdout(sys.stderr if output == STANDARD else sys.stdout)


def note(text: str, label: str = "note") -> None:
    """Print a remark to standard error, after a label such as ``note`` or ``warning``."""
    print(printable(f"{label}: {text}"), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    """Put a number before its noun, as in ``1 row`` and ``1,000 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def showing_progress(title: str) -> Iterator[None]:
    """Show a spinner and the time taken while the block runs, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        progress.add_task(printable(title), total=None)
        yield
