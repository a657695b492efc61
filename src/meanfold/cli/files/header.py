"""Finding the header among the first rows of a sheet or a text file."""

import statistics
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from meanfold.cli.process.terminal import counted, note

HEAD_ROWS = 100
"""How far down a header is looked for."""


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name.replace("\0", "")).split())


def folded(name: str) -> str:
    """The form in which two spellings of a column name are equal."""
    return tidy_name(name).casefold()


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def matches(row: Sequence[str], wanted: Collection[str]) -> int:
    """How many of the wanted columns a row names."""
    return len(set(map(folded, row)) & set(map(folded, wanted)))


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The index of the header: the first row that names the wanted columns.

    A title may name one too, so a row about as wide as the table goes before a narrower one.
    """
    usual = statistics.median([count for row in rows if (count := filled(row))] or [0])
    merit = [(matches(row, wanted), filled(row) > usual / 2) for row in rows]
    return merit.index(max(merit))


def note_title(path: Path, above: Sequence[Sequence[str]], place: str) -> None:
    if skipped := sum(1 for row in above if filled(row)):
        note(f"{path}: the header is at {place}; left out {counted(skipped, 'line')} above it.")
