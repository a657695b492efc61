"""CSV and TSV. Arrow parses blocks of whole records, and every cell stays text."""

import csv
import io
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from meanfold.cli.files.header import HEAD_ROWS, column_names, filled, find_header, matches
from meanfold.cli.files.limits import LINE_LIMIT, is_nearly_empty
from meanfold.cli.files.source import PLACE, Source
from meanfold.cli.files.text import blocks, checked, lines_of, opened
from meanfold.cli.process.terminal import Refusal, counted
from meanfold.cli.process.workspace import in_threads
from meanfold.cli.values.spelling import TEXT, holds, is_blank

_LINE_END = r"\r\n|\r|\n"
_QUOTED = '"(?:[^"]|"")*"'


def read_delimited(source: Source) -> tuple[Sequence[str], Iterable[pa.Table]]:
    reading = source.reading
    csv.field_size_limit(LINE_LIMIT)
    with opened(source) as text:
        lines = list(islice(lines_of(source, text), reading.skip, (reading.skip or 0) + HEAD_ROWS))
    if "\0" in "".join(lines[:1])[:2]:
        raise Refusal(
            f"{source} is not {reading.encoding}. Give --encoding utf-16-le or utf-16-be."
        )
    if not checked(source, "".join(lines)).strip():
        raise Refusal(f"{source} is empty{' below --skip' if reading.skip else ''}.")

    def merit(separator: str) -> tuple[int, int]:
        rows, _ = _head(source, lines, separator)
        header = rows[find_header(source, rows)] if any(map(filled, rows)) else []
        return matches(source, header) * reading.has_header, len(header)

    separator = max(_separators(source), key=merit)
    rows, ends = _head(source, lines, separator)
    at = find_header(source, rows)
    # Without quotes a space stays in its cell, as pandas and databases read it.
    spaced = len(rows[at]) > 1 and all(cell.startswith(" ") for cell in rows[at][1:])
    opening = re.compile(re.escape(separator).encode() + b' +"')
    if spaced := spaced and not reading.no_quotes and any(map(opening.search, blocks(source))):
        rows, ends = _head(source, lines, separator, spaced)
    names = column_names(source, rows, at, f"line {ends[at] + 1}")
    usual = statistics.mode(len(row) for row in rows[at:] if filled(row))
    width = len(names) if filled(names[usual:]) else usual
    parser = _Parser(source, separator, spaced, names, width, ends[at + reading.has_header])
    source.separator, source.untyped = separator, set(names)
    return names, parser.tables()


def _head(
    source: Source, lines: list[str], separator: str, spaced: bool = False
) -> tuple[list[list[str]], list[int]]:
    """The first rows, to choose a header from, and the number of lines above each."""
    quoting: Any = csv.QUOTE_NONE if source.reading.no_quotes else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=spaced)
    try:
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    except csv.Error as error:
        raise _open_quote(source, reader.line_num) from error
    return list(rows), [(source.reading.skip or 0) + end for end in (0, *ends)]


def _separators(source: Source) -> str:
    if (given := source.reading.sep) is None:
        return "\t,;|" if source.format.ending == "tsv" else ",;\t|"
    separator = "\t" if given in ("tab", r"\t") else given
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise Refusal(f"--sep takes one ASCII character, such as ';', or 'tab', not {given!r}.")
    return separator


def _open_quote(source: Source, line: int) -> Refusal:
    return Refusal(
        f"{source}, line {line}: a field opens with a quote that does not close at its end, or is "
        f"longer than {LINE_LIMIT:,} characters. Mend the quote, or give --no-quotes if quotes "
        "are ordinary characters in this file."
    )


@dataclass(frozen=True)
class _Parser:
    source: Source
    separator: str
    spaced: bool
    """Spaces stand between separators and quotes, and so belong to no cell."""
    names: Sequence[str]
    width: int
    """The fields of most rows. Stray separators at their end, or the header's, make it differ."""
    above: int
    """The number of lines above the first row."""

    def tables(self) -> Iterator[pa.Table]:
        """The rows, each with its line."""
        line = self.above + 1
        for table, uneven, is_broken in in_threads(self._parse, self._whole_records()):
            heights = np.ones(len(table), np.int64)
            for cells in table.columns:
                if any(holds(chunk, "\r\n") for chunk in cells.chunks):
                    heights += pc.count_substring_regex(cells, _LINE_END).fill_null(0).to_numpy()
            lines = line + np.cumsum(heights) - heights
            line += int(heights.sum())
            for at, fields in sorted(uneven.items()):
                if remedy := self._remedy(fields):
                    raise Refusal(
                        f"{self.source}, line {lines[at]}: the row has "
                        f"{counted(len(fields), 'field')}, but the header has {len(self.names)}. "
                        f"{remedy}; or, if the header was misread, give --skip or --sep."
                    )
            if is_broken:
                raise _open_quote(self.source, line)
            yield table.select(range(len(self.names))).append_column(PLACE, pa.array(lines))

    def _filled_blocks(self) -> Iterator[bytes]:
        """Blocks of lines. A blank line takes one byte, but becomes a cell in every column."""
        lines = content = 0
        for block in blocks(self.source, self.above):
            data = np.frombuffer(block, np.uint8)
            feeds, returns, spaces = (int(np.count_nonzero(data == byte)) for byte in b"\n\r ")
            lines += max(feeds, returns)
            content += len(block) - feeds - returns - spaces
            if is_nearly_empty(lines * len(self.names), content):
                raise Refusal(
                    f"{self.source}: the first {lines:,} lines below the header are nearly all "
                    "blank. Remove the blank lines."
                )
            yield block

    def _whole_records(self) -> Iterator[tuple[bytes, bool]]:
        """Blocks that end with a record, and whether the next record is broken.

        Arrow takes any quote, so one that never closes would swallow rows in silence.
        """
        gap, pad = rf"\x{ord(self.separator):02x}", " *" if self.spaced else " ?"
        plain = rf'(?:[^"{gap}\r\n][^{gap}\r\n]*)?'
        field = f"(?:{pad}{_QUOTED} *|{plain})"
        records = rf"\A(?:{field}(?:{gap}{field})*(?:{_LINE_END}|\z))*"
        padded = rf"(?:{pad}({_QUOTED}) *|{' *' * self.spaced}({plain}))({gap}|{_LINE_END}|\z)"
        rest = b""
        for block in self._filled_blocks():
            block, rest = rest + block, b""
            if not self.source.reading.no_quotes and (self.spaced or b'"' in block):
                rest = pc.replace_substring_regex(block, records, "").as_py()
                block = block[: len(block) - len(rest)]
                if self.spaced or b' "' in block or b'" ' in block:
                    block = pc.replace_substring_regex(block, padded, r"\1\2\3").as_py()
            yield block, len(rest) > LINE_LIMIT
        yield b"", bool(rest)

    def _parse(self, job: tuple[bytes, bool]) -> tuple[pa.Table, dict[int, list[str]], bool]:
        """A block's rows. Those of another width are cut or filled up, and are listed by index."""
        block, is_broken = job
        schema = pa.schema((f"c{at}", TEXT) for at in range(max(self.width, len(self.names))))
        if not block:
            return schema.empty_table(), {}, is_broken
        uneven: dict[int, list[str]] = {}
        is_refused = False

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            nonlocal is_refused
            if not is_refused:  # the rows after a refused one do not matter
                lines = list(io.StringIO(row.text, newline=""))
                fields = uneven[row.number - 1] = _head(self.source, lines, self.separator)[0][0]
                is_refused = self._remedy(fields) is not None
            return "skip"

        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(
                column_names=schema.names[: self.width],
                use_threads=False,
                block_size=len(block) + 1,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                quote_char=not self.source.reading.no_quotes and '"',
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
        if uneven:
            rows = [zip(schema.names, fields, strict=False) for fields in uneven.values()]
            others = [{name: cell for name, cell in row if cell} for row in rows]
            table = pa.concat_tables([table, pa.Table.from_pylist(others, schema)])
            even = np.delete(np.arange(len(table)), list(uneven))
            table = table.take(np.argsort(np.append(even, list(uneven))))
        for stray in table.columns[len(self.names) :]:
            if (at := pc.index(is_blank(stray), False).as_py()) >= 0:
                uneven.setdefault(at, [cells[at].as_py() or "" for cells in table.columns])
        return table, uneven, is_broken

    def _remedy(self, fields: list[str]) -> str | None:
        """What a row of these fields needs, if anything.

        Only empty fields may be too many, and only nameless ones may be lacking.
        """
        if filled(fields[len(self.names) :]):
            return f"Put quotes around values that contain {self.separator!r}"
        if filled(fields) and filled(self.names[len(fields) :]):
            return "Complete or remove the row"
        return None
