"""CSV and TSV.

DuckDB reads a regular file directly, in its strict mode: its lenient modes drop fields in
silence. Any other file first goes through Python's `csv`, which either writes a regular copy or
names the broken line.
"""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import duckdb

from meanfold.cli.files.header import HEAD_ROWS, filled, find_header, matches, note_title
from meanfold.cli.files.source import Column, Loaded
from meanfold.cli.files.text import compression, is_utf8, lines
from meanfold.cli.options import Reading
from meanfold.cli.process.terminal import Refusal, counted
from meanfold.cli.process.workspace import Workspace, exact_path, literal

LINE_LIMIT = 2_000_000
"""The bytes in one row: DuckDB's default, which also stops a stray quote from taking a file."""


@dataclass(frozen=True)
class _Layout:
    path: Path
    reading: Reading
    separator: str
    spaced: bool = False
    """Spaces stand between separators and quotes, and so belong to no cell."""
    header_line: int = 1
    names: tuple[str, ...] = ()

    def records(self, start: int, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The records from line ``start`` on, each with the number of its first line."""
        reader = csv.reader(
            islice(lines(self.path, self.reading.encoding), start - 1, None),
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.reading.no_quotes else csv.QUOTE_MINIMAL,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        line = start
        try:
            for fields in reader:
                yield line, fields
                line = start + reader.line_num
        except csv.Error as error:
            raise Refusal(
                f"{self.path}, line {line}: a field opens with a quote that does not close at "
                f"its end, or is longer than {LINE_LIMIT:,} characters. Mend the quote, or give "
                "--no-quotes if quotes are ordinary characters in this file."
            ) from error

    def data(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The records below the header, without blank lines."""
        blanks: list[int] = []
        for line, fields in islice(self.records(self.header_line, strict), 1, None):
            if len(self.names) == 1 and not fields:
                blanks.append(line)  # between the rows of a lone column, it is a missing value
            elif len(self.names) == 1 or len(fields) > 1 or filled(fields):
                yield from ((blank, [""]) for blank in blanks)
                blanks.clear()
                yield line, fields


def read_delimited(
    path: Path, reading: Reading, wanted: Collection[str], work: Workspace
) -> Loaded:
    csv.field_size_limit(LINE_LIMIT)
    layout = _find_layout(path, reading, wanted)
    columns = [Column(name, f"c{at}", untyped=True) for at, name in enumerate(layout.names)]
    types = ", ".join(f"{column.stored}: 'VARCHAR'" for column in columns)

    def load(file: Path, separator: str, quote: str, header: bool) -> str:
        return work.store(
            f"FROM read_csv({exact_path(file)}, auto_detect = false, columns = {{{types}}}, "
            f"sep = {literal(separator)}, quote = '{quote}', escape = '{quote}', "
            f"header = {header}, {compression(file)}, hive_partitioning = false)"
        )

    table = None
    regular = layout.header_line == 1 and not layout.spaced and len(columns) > 1
    if regular and is_utf8(reading.encoding):
        with suppress(duckdb.InvalidInputException, duckdb.IOException):
            table = load(path, layout.separator, "" if reading.no_quotes else '"', header=True)
    if table is None:
        copy = work.folder / f"{work.new_name()}.csv"
        with copy.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(_whole_rows(layout))
        table = load(copy, ",", '"', header=False)
        copy.unlink()

    def place(record: int) -> str:
        return f"line {next(islice(layout.data(), record, None))[0]}"

    return Loaded(table, columns, place, layout.separator)


def _find_layout(path: Path, reading: Reading, wanted: Collection[str]) -> _Layout:
    """Try each separator, and take the one under which a row names the wanted columns."""
    trials = []
    for separator in _separators(path, reading):
        layout = _Layout(path, reading, separator)
        head = list(islice(layout.records((reading.skip or 0) + 1), HEAD_ROWS))
        rows = [fields for _, fields in head]
        if not any(map(filled, rows)):
            raise Refusal(f"{path} is empty{' below --skip' if reading.skip else ''}.")
        at = find_header(rows, wanted) if reading.skip is None else 0
        line, names = head[at]
        spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
        spaced = spaced and _has_spaced_quotes(layout)
        layout = replace(layout, spaced=spaced, header_line=line)
        names = next(layout.records(line))[1]
        merit = (matches(names, wanted), len(names))
        trials.append((merit, replace(layout, names=tuple(names)), rows[:at]))
    _, layout, above = max(trials, key=lambda trial: trial[0])
    if not filled(layout.names):
        raise Refusal(f"{path}, line {layout.header_line}: the header is empty. Check --skip.")
    note_title(path, above, f"line {layout.header_line}")
    return layout


def _has_spaced_quotes(layout: _Layout) -> bool:
    """Without them a space stays in its cell, as pandas and databases read it."""
    opening = re.compile(re.escape(layout.separator) + ' +"')
    found = map(opening.search, lines(layout.path, layout.reading.encoding))
    return not layout.reading.no_quotes and any(found)


def _separators(path: Path, reading: Reading) -> str:
    if reading.sep is None:
        return "\t,;|" if ".tsv" in path.name.lower() else ",;\t|"
    separator = "\t" if reading.sep in ("tab", r"\t") else reading.sep
    if len(separator) != 1 or separator in '"\r\n':
        raise Refusal(f"--sep takes one character, such as ';', or 'tab', not {reading.sep!r}.")
    return separator


def _whole_rows(layout: _Layout) -> Iterator[list[str]]:
    width = len(layout.names)
    named = max(at for at, name in enumerate(layout.names, 1) if name.strip())
    for line, fields in layout.data(strict=True):
        if len(fields) != width:
            if filled(fields[width:]) or (len(fields) < named and filled(fields)):
                remedy = (
                    f"Put quotes around values that contain {layout.separator!r}"
                    if len(fields) > width
                    else "Complete or remove the row"
                )
                raise Refusal(
                    f"{layout.path}, line {line}: the row has {counted(len(fields), 'field')}, "
                    f"but the header at line {layout.header_line} has {width}. {remedy}; or, "
                    "if the header was misread, give --skip or --sep."
                )
            fields = (fields + [""] * width)[:width]
        yield fields
