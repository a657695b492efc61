"""Reading CSV and TSV files, in which every cell stays text.

Python's `csv` module reads the first rows, from which the separator and the header are chosen. The
rest is cut into blocks of whole records, which Arrow parses on threads. Every row keeps the number
of its line, although a quoted cell may span several.
"""

import csv
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from meanfold.cli.files.header import (
    HEAD_ROWS,
    count_filled,
    count_wanted,
    find_header,
    header_names,
)
from meanfold.cli.files.input_file import (
    PLACE,
    FileContent,
    InputFile,
    is_nearly_empty,
    stored_name,
)
from meanfold.cli.files.text import LINE_LIMIT, as_utf8, open_text, read_blocks, read_lines
from meanfold.cli.messages import counted
from meanfold.cli.values.spelling import is_blank
from meanfold.cli.workspace import in_threads
from meanfold.data.spelled.cells import TEXT, holds_any
from meanfold.errors import FileError, ParameterError

_LINE_END = r"\r\n|\r|\n"
_QUOTED_FIELD = '"(?:[^"]|"")*"'


def read_delimited(file: InputFile) -> FileContent:
    """Choose the separator and the header of a file, and start to parse its rows."""
    csv.field_size_limit(LINE_LIMIT)
    lines = _first_lines(file)
    separator = max(_possible_separators(file), key=partial(_merit_of, file, lines))
    rows, lines_above = _split_lines(file, lines, separator)
    at = find_header(file, rows)
    is_spaced = _has_spaces_before_quotes(file, rows[at], separator)
    if is_spaced:
        rows, lines_above = _split_lines(file, lines, separator, is_spaced=True)
    names = header_names(file, rows, at, f"line {lines_above[at] + 1}")

    usual_width = statistics.mode(len(row) for row in rows[at:] if count_filled(row))
    first_data_row = at + 1 if file.reading.has_header else at
    parser = _Parser(
        file,
        separator,
        is_spaced,
        names,
        width=len(names) if count_filled(names[usual_width:]) else usual_width,
        lines_above=lines_above[first_data_row],
    )
    return FileContent(names, parser.tables(), "line {}".format, separator, untyped=set(names))


def _first_lines(file: InputFile) -> list[str]:
    """Return the lines among which the header is, and refuse a file that has no readable ones."""
    skip = file.reading.skip or 0
    with open_text(file) as text:
        lines = list(islice(read_lines(file, text), skip, skip + HEAD_ROWS))
    if lines and "\0" in lines[0][:2]:  # UTF-16 without a byte-order mark decodes, with such gaps.
        raise FileError(
            "{file} is not {encoding}.",
            "Give --encoding utf-16-le or utf-16-be.",
            parameter="encoding",
            file=str(file),
            encoding=file.reading.encoding,
        )
    if not as_utf8(file, "".join(lines)).strip():
        raise file.empty_error()
    return lines


def _possible_separators(file: InputFile) -> list[str]:
    """Return the separator of --sep, or else the usual ones, with the likeliest first."""
    stated = file.reading.sep
    if stated is None:
        return ["\t", ",", ";", "|"] if file.format.ending == "tsv" else [",", ";", "\t", "|"]
    separator = "\t" if stated in ("tab", r"\t") else stated
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise ParameterError(
            "--sep takes one ASCII character, such as ';', or 'tab', not {value!r}.",
            "Correct it.",
            parameter="sep",
            value=stated,
        )
    return [separator]


def _merit_of(file: InputFile, lines: list[str], separator: str) -> tuple[int, int]:
    """Rank a separator by the wanted columns that its header names, and then by its width."""
    rows, _ = _split_lines(file, lines, separator)
    if not any(map(count_filled, rows)):
        return 0, 0
    header = rows[find_header(file, rows)]
    n_wanted = count_wanted(file, header) if file.reading.has_header else 0
    return n_wanted, len(header)


def _has_spaces_before_quotes(file: InputFile, header: Sequence[str], separator: str) -> bool:
    """Tell whether the file is written as ``a, "b"``, where the space belongs to no cell.

    In a file without such quotes a space stays in its cell, as pandas and databases read it.
    """
    if file.reading.no_quotes or len(header) < 2:
        return False
    if not all(name.startswith(" ") for name in header[1:]):
        return False
    spaced_quote = re.compile(re.escape(separator).encode() + b' +"')
    return any(spaced_quote.search(block) for block in read_blocks(file))


def _split_lines(
    file: InputFile, lines: list[str], separator: str, *, is_spaced: bool = False
) -> tuple[list[list[str]], list[int]]:
    """Return the rows of a few lines, and how many lines lie above each row and above the end."""
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if file.reading.no_quotes else csv.QUOTE_MINIMAL,
        skipinitialspace=is_spaced,
    )
    skip = file.reading.skip or 0
    rows = []
    lines_above = [skip]
    try:
        for row in reader:
            rows.append(row)
            lines_above.append(skip + reader.line_num)
    except csv.Error as error:
        raise _open_quote(file, reader.line_num) from error
    return rows, lines_above


def _open_quote(file: InputFile, line: int) -> FileError:
    return FileError(
        "{file}, line {line}: a field opens with a quote that does not close at its end, or is "
        "longer than {limit:,} characters.",
        "Mend the quote, or give --no-quotes if quotes are ordinary characters in this file.",
        file=str(file),
        line=line,
        limit=LINE_LIMIT,
    )


class _Records(NamedTuple):
    """A block of text that ends with a whole record."""

    text: bytes
    is_next_broken: bool
    """Whether the record after them has a quote that never closes."""


class _ParsedRecords(NamedTuple):
    """The rows of some `_Records`."""

    table: pa.Table
    uneven: dict[int, list[str]]
    """The fields of each row that has more or fewer than it should, by the row's index."""
    is_next_broken: bool


@dataclass(frozen=True)
class _Parser:
    """The parser of the rows below the header."""

    file: InputFile
    separator: str
    is_spaced: bool
    """Whether spaces stand between separators and quotes, and so belong to no cell."""
    names: Sequence[str]
    width: int
    """The number of fields in most rows. Stray separators can make it differ from the header's."""
    lines_above: int
    """The number of lines above the first row."""

    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows in blocks, with the line of each row in the column `PLACE`."""
        next_line = self.lines_above + 1
        for table, uneven, is_next_broken in in_threads(self._parse, self._whole_records()):
            heights = _lines_per_row(table)
            lines = next_line + np.cumsum(heights) - heights
            next_line += int(heights.sum())
            for at, fields in sorted(uneven.items()):
                self._require_usable(fields, int(lines[at]))
            if is_next_broken:
                raise _open_quote(self.file, next_line)
            yield table.select(range(len(self.names))).append_column(PLACE, pa.array(lines))

    def _require_usable(self, fields: list[str], line: int) -> None:
        if remedy := self._remedy_for(fields):
            raise FileError(
                "{file}, line {line}: the row has {fields}, but the header has {width}.",
                remedy + "; or, if the header was misread, give --skip or --sep.",
                file=str(self.file),
                line=line,
                fields=counted(len(fields), "field"),
                width=len(self.names),
                separator=self.separator,
            )

    def _remedy_for(self, fields: list[str]) -> str | None:
        """Return the template of what an uneven row needs, or None if it can be used.

        Only empty fields may be too many, and only nameless ones may be lacking.
        """
        if count_filled(fields[len(self.names) :]):
            return "Put quotes around values that contain {separator!r}"
        if count_filled(fields) and count_filled(self.names[len(fields) :]):
            return "Complete or remove the row"
        return None

    def _filled_blocks(self) -> Iterator[bytes]:
        """Yield blocks of lines, unless nearly all lines are blank.

        A blank line takes one byte, but becomes a cell in every column.
        """
        n_lines = 0
        n_filled_bytes = 0
        for block in read_blocks(self.file, self.lines_above):
            data = np.frombuffer(block, np.uint8)
            feeds, returns, spaces = (int(np.count_nonzero(data == byte)) for byte in b"\n\r ")
            n_lines += max(feeds, returns)
            n_filled_bytes += len(block) - feeds - returns - spaces
            if is_nearly_empty(n_lines * len(self.names), n_filled_bytes):
                raise FileError(
                    "{file}: the first {count:,} lines below the header are nearly all blank.",
                    "Remove the blank lines.",
                    file=str(self.file),
                    count=n_lines,
                )
            yield block

    def _whole_records(self) -> Iterator[_Records]:
        """Cut the blocks after their last well-formed record, and remove spaces around quotes.

        Arrow takes any quote, so one that never closes would swallow rows in silence.
        """
        separator = rf"\x{ord(self.separator):02x}"
        before_quoted = " *" if self.is_spaced else " ?"
        before_unquoted = " *" if self.is_spaced else ""
        unquoted = rf'(?:[^"{separator}\r\n][^{separator}\r\n]*)?'
        field = f"(?:{before_quoted}{_QUOTED_FIELD} *|{unquoted})"
        leading_records = rf"\A(?:{field}(?:{separator}{field})*(?:{_LINE_END}|\z))*"
        # Its three groups keep a quoted field, an unquoted field, and what ends the field.
        padded_field = (
            rf"(?:{before_quoted}({_QUOTED_FIELD}) *|{before_unquoted}({unquoted}))"
            rf"({separator}|{_LINE_END}|\z)"
        )
        rest = b""
        for new_lines in self._filled_blocks():
            block = rest + new_lines
            rest = b""
            if not self.file.reading.no_quotes and (self.is_spaced or b'"' in block):
                rest = pc.replace_substring_regex(block, leading_records, "").as_py()
                block = block[: len(block) - len(rest)]
                if self.is_spaced or b' "' in block or b'" ' in block:
                    block = pc.replace_substring_regex(block, padded_field, r"\1\2\3").as_py()
            yield _Records(block, is_next_broken=len(rest) > LINE_LIMIT)
        yield _Records(b"", is_next_broken=bool(rest))

    def _parse(self, records: _Records) -> _ParsedRecords:
        """Parse some records. Rows of another width are cut or filled up, and are listed."""
        n_columns = max(self.width, len(self.names))
        schema = pa.schema((stored_name(at), TEXT) for at in range(n_columns))
        if not records.text:
            return _ParsedRecords(schema.empty_table(), {}, records.is_next_broken)
        table, uneven = self._parse_even_rows(records.text, schema)
        if uneven:
            table = _with_rows_inserted(table, uneven)
        # A row of the usual width is uneven too if it has a value beyond the header's last column.
        for stray_cells in table.columns[len(self.names) :]:
            at = pc.index(is_blank(stray_cells), False).as_py()
            if at >= 0:
                uneven.setdefault(at, [cells[at].as_py() or "" for cells in table.columns])
        return _ParsedRecords(table, uneven, records.is_next_broken)

    def _parse_even_rows(
        self, text: bytes, schema: pa.Schema
    ) -> tuple[pa.Table, dict[int, list[str]]]:
        """Return the rows of the usual width, and the fields of the other rows by their index."""
        uneven: dict[int, list[str]] = {}
        is_refused = False

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            nonlocal is_refused
            if not is_refused:  # The rows after a refused one do not matter.
                lines = list(io.StringIO(row.text, newline=""))
                rows, _ = _split_lines(self.file, lines, self.separator)
                uneven[row.number - 1] = rows[0]
                is_refused = self._remedy_for(rows[0]) is not None
            return "skip"

        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(
                column_names=schema.names[: self.width], use_threads=False, block_size=len(text) + 1
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                quote_char=False if self.file.reading.no_quotes else '"',
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=schema,
                include_columns=schema.names,
                include_missing_columns=True,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table, uneven


def _with_rows_inserted(table: pa.Table, rows: dict[int, list[str]]) -> pa.Table:
    """Insert rows of any width, each at its index in the result."""
    records = [
        {name: cell for name, cell in zip(table.column_names, fields, strict=False) if cell}
        for fields in rows.values()
    ]
    table = pa.concat_tables([table, pa.Table.from_pylist(records, table.schema)])
    indices_of_others = np.delete(np.arange(len(table)), list(rows))
    return table.take(np.argsort(np.append(indices_of_others, list(rows))))


def _lines_per_row(table: pa.Table) -> np.ndarray:
    heights = np.ones(len(table), np.int64)
    for cells in table.columns:
        if any(holds_any(chunk, "\r\n") for chunk in cells.chunks):
            heights += pc.count_substring_regex(cells, _LINE_END).fill_null(0).to_numpy()
    return heights
