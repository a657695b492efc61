"""Finding the header among the first rows of a sheet or a text file."""

import re
import statistics
from collections.abc import Sequence

from meanfold.cli.files.source import Source, folded
from meanfold.cli.process.terminal import Refusal, counted, note

HEAD_ROWS = 100
"""How far down a header is looked for."""

Rows = Sequence[Sequence[str]]


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def matches(source: Source, row: Sequence[str]) -> int:
    """How many of the wanted columns a row names."""
    return len(set(map(folded, row)) & set(map(folded, source.wanted)))


def find_header(source: Source, rows: Rows) -> int:
    """The index of the first row that names the wanted columns, or else of the first of data.

    A title may name one too, so a row about as wide as the table goes before a narrower one.
    """
    if not source.reading.has_header:
        return next(at for at, row in enumerate(rows) if filled(row))
    usual = statistics.median([count for row in rows if (count := filled(row))])
    merit = [(matches(source, row), filled(row) > usual / 2) for row in rows]
    return merit.index(max(merit)) if source.reading.skip is None else 0


def column_names(source: Source, rows: Rows, at: int, place: str) -> Sequence[str]:
    """The names of the columns, where `find_header` chose the row ``at``, which is at ``place``."""
    header, below = rows[at], rows[at + 1 :]
    if not source.reading.has_header:
        return _given_names(source, len(header))
    if not filled(header):
        raise Refusal(f"{source}, {place}: the header is empty. Check --skip.")
    if source.reading.skip is None and _is_data(source, header, below):
        raise Refusal(
            f"{source}, {place}: this looks like data, not like a header. Give --no-header "
            "and name columns by number, or --names. If it is the header, give --skip with the "
            "number of lines above it."
        )
    if skipped := sum(1 for row in rows[:at] if filled(row)):
        note(f"{source}: the header is at {place}; left out {counted(skipped, 'line')} above it.")
    return header


def _is_data(source: Source, header: Sequence[str], below: Rows) -> bool:
    """A label such as ``1`` or ``yes`` can pass for the target's name, and cost its row."""
    counting = [str(number) for number in range(len(header) + 1)]
    if len(header) > 2 and header in (counting[:-1], counting[1:]):
        return False  # how pandas and --no-header number columns
    rows = [row for row in below if "".join(row).lstrip("\ufeff") != "".join(header)]
    again = {cell for row in rows for cell, name in zip(row, header, strict=False) if cell == name}
    numbers = [name for name in header if re.fullmatch(r" *-?\d+([.,]\d+)?", name)]
    values = {*again, *(name for name in numbers if not name.strip().isdecimal())} - {""}
    named = [name for name in values if matches(source, [name])]
    return bool(named) and (len(values) > 1 or bool(numbers))


def _given_names(source: Source, width: int) -> Sequence[str]:
    """New rows have the training file's columns, with or without the labels."""
    names = source.reading.names.split(",") if source.reading.names else source.settings.columns
    if not names:
        return [str(number) for number in range(1, width + 1)]
    labels = set(map(folded, source.labels))
    unlabelled = [name for name in names if folded(name) not in labels]
    if width not in (len(names), len(unlabelled)):
        raise Refusal(
            f"{source} has {counted(width, 'column')}, but there are {len(names)} names: "
            f"{','.join(names)}. Give one for each column with --names, or check --skip and --sep."
        )
    return names if width == len(names) else unlabelled
