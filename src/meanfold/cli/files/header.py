"""Finding the header among the first rows of a CSV file or a sheet, where titles may come first."""

import re
import statistics
from collections.abc import Sequence

from meanfold.cli.files.input_file import InputFile, folded
from meanfold.cli.messages import counted, note
from meanfold.errors import DataError

HEAD_ROWS = 100
"""How many rows are searched for the header."""

_Rows = Sequence[Sequence[str]]


def count_filled(row: Sequence[str]) -> int:
    """Count the cells of a row that hold more than spaces."""
    return sum(1 for cell in row if cell.strip())


def count_wanted(file: InputFile, row: Sequence[str]) -> int:
    """Count the columns that the file must have, and that this row names."""
    return len(set(map(folded, row)) & set(map(folded, file.wanted)))


def find_header(file: InputFile, rows: _Rows) -> int:
    """Return the index of the header or, if the file has none, of its first row of data.

    The header is the first row that names the most of the wanted columns. A title may name one too,
    so on a tie a row is preferred that is more than half as wide as the usual row.
    """
    if not file.reading.has_header:
        return next(at for at, row in enumerate(rows) if count_filled(row))
    if file.reading.skip is not None:  # The skipped lines are already gone.
        return 0
    widths = [count_filled(row) for row in rows]
    usual_width = statistics.median(width for width in widths if width)
    merits = [
        (count_wanted(file, row), width > usual_width / 2)
        for row, width in zip(rows, widths, strict=True)
    ]
    return merits.index(max(merits))


def header_names(file: InputFile, rows: _Rows, at: int, place: str) -> Sequence[str]:
    """Return the names of the columns, given the index ``at`` that `find_header` chose.

    ``place`` names that row in messages, as in ``line 3``.
    """
    header = rows[at]
    if not file.reading.has_header:
        return _names_without_header(file, len(header))
    if not count_filled(header):
        raise DataError(
            "{file}, {place}: the header is empty.", "Check --skip.", file=str(file), place=place
        )
    if file.reading.skip is None and _looks_like_data(file, header, rows[at + 1 :]):
        raise DataError(
            "{file}, {place}: this looks like data, not like a header.",
            "Give --no-header and name columns by number, or --names. If it is the header, give "
            "--skip with the number of lines above it.",
            file=str(file),
            place=place,
        )
    n_titles = sum(1 for row in rows[:at] if count_filled(row))
    if n_titles:
        note(f"{file}: the header is at {place}; left out {counted(n_titles, 'line')} above it.")
    return header


def _looks_like_data(file: InputFile, header: Sequence[str], below: _Rows) -> bool:
    """Tell whether the chosen header is really a row of data.

    A label such as ``1`` or ``yes`` can pass for the target's name, which would cost its row. A
    name looks like a value if it comes again in its column, or is a negative or fractional number.
    """
    if _counts_its_columns(header):
        return False
    numbers = [name for name in header if re.fullmatch(r" *-?\d+([.,]\d+)?", name)]
    like_values = {number for number in numbers if not number.strip().isdecimal()}
    for row in below:
        is_repeated_header = "".join(row).lstrip("\ufeff") == "".join(header)
        if not is_repeated_header:
            like_values.update(
                cell for cell, name in zip(row, header, strict=False) if cell == name
            )
    like_values.discard("")
    # One name that looks like a value could be chance. So a wanted column must be among them, and
    # there must be a second such name, or a name that is a number.
    has_wanted = count_wanted(file, list(like_values)) > 0
    return has_wanted and (len(like_values) > 1 or len(numbers) > 0)


def _counts_its_columns(header: Sequence[str]) -> bool:
    """Tell whether the names count from 0, as pandas does, or from 1, as --no-header does."""
    counting = [str(number) for number in range(len(header) + 1)]
    return len(header) > 2 and header in (counting[:-1], counting[1:])


def _names_without_header(file: InputFile, width: int) -> Sequence[str]:
    """Return the names of --names or of the training file, or else numbers from 1.

    New rows may have the training file's columns with or without the labels.
    """
    names = file.reading.names.split(",") if file.reading.names else file.settings.columns
    if not names:
        return [str(number) for number in range(1, width + 1)]
    if width == len(names):
        return names
    labels = set(map(folded, file.labels))
    without_labels = [name for name in names if folded(name) not in labels]
    if width == len(without_labels):
        return without_labels
    raise DataError(
        "{file} has {columns}, but there are {count} names: {names}.",
        "Give one for each column with --names, or check --skip and --sep.",
        parameter="names",
        file=str(file),
        columns=counted(width, "column"),
        count=len(names),
        names=",".join(names),
    )
