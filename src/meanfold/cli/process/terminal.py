"""What the command says: results on standard output; notes, errors and progress on standard error.

Column names and values come from users' files, so nothing here reads markup or passes on
control characters.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout

from rich.cells import cell_len

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Refusal(Exception):
    """A mistake that the user can mend. Its message is all that is shown."""


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text))


def saying_beside(out: object) -> AbstractContextManager[object]:
    """Where standard output carries a file, the report goes to standard error."""
    return redirect_stdout(sys.stderr if str(out) == "-" else sys.stdout)


def note(text: str, label: str = "note") -> None:
    print(printable(f"{label}: {text}"), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """Print aligned columns, text to the left and figures to the right, never cut or wrapped."""
    lines = [[printable(cell).replace("\n", r"\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for at, (cell, width) in enumerate(zip(line, widths, strict=True)):
            gap = " " * (width - cell_len(cell))
            cells.append(cell + gap if at < text_columns else gap + cell)
        say("  ".join(cells).rstrip())


@contextmanager
def step(title: str) -> Iterator[None]:
    """Show a running step on a terminal."""
    if not sys.stderr.isatty():
        yield
        return

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as shown:
        shown.add_task(printable(title), total=None)
        yield
