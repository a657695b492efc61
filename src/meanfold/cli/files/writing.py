"""Writing rows to a file in any format.

Arrow writes Parquet and Feather. CSV and JSON lines are put together from whole columns, on
threads. A workbook is written cell by cell, and what a sheet cannot hold is refused.
"""

import datetime
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from meanfold.cli.files.formats import FileFormat, packing_into
from meanfold.cli.messages import note
from meanfold.cli.values.spelling import as_csv_text, in_sql, join_cells, text_in_sql
from meanfold.cli.workspace import COLUMNS_AT_ONCE, Workspace, in_threads
from meanfold.data.spelled.cells import TEXT, holds_any, null_where, text_bytes
from meanfold.errors import DataError

SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767

_BYTES_PER_CELL = 8
"""A rough size of a cell, by which rows are cut into blocks."""

_TIME_STYLES = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_FIRST_DAY = datetime.datetime(1900, 1, 1)
"""The first day that a sheet can hold."""

_UP_TO_NON_NUMBER = re.compile(
    r'((?:"(?:[^"\\]|\\.)*+"|(?!-?inf|-?nan)[^"])*+)(?:(-?)(inf(?:inity)?|nan))?', re.IGNORECASE
)
"""JSON text up to the next NaN or infinity outside a string, then its sign, and that word."""


def write_file(
    tables: Iterator[pa.Table],
    path: Path,
    file_format: FileFormat,
    work: Workspace,
    separator: str | None,
    json_columns: Collection[str],
) -> None:
    """Write tables of rows, of which there is at least one, as one file.

    ``separator`` stands between the fields of a CSV file. JSON is written as one array if there is
    a separator, and else as lines. The cells of ``json_columns`` are JSON text already.
    """
    first = next(tables)
    schema = first.schema
    tables = chain([first], tables)
    batches = _batches(tables, max(work.block_bytes // (_BYTES_PER_CELL * len(schema)), 1))
    header = pa.record_batch([[name] for name in schema.names], names=schema.names)
    with packing_into(path, file_format, work) as plain:
        if file_format.is_typed:
            _write_columnar(tables, schema, plain, file_format)
        elif file_format.family == "workbook":
            _write_workbook(chain([header], batches), plain)
        elif file_format.family == "delimited":
            csv_lines = partial(_csv_lines, separator=separator or ",")
            _write_lines(chain([header], batches), csv_lines, plain)
        else:
            json_lines = partial(_json_lines, json_columns=json_columns)
            if separator:
                _write_lines(batches, json_lines, plain, start="[\n", between=",\n", end="\n]\n")
            else:
                _write_lines(batches, json_lines, plain)


def _batches(tables: Iterable[pa.Table], n_rows: int) -> Iterator[pa.RecordBatch]:
    """Cut tables into batches of up to ``n_rows``, none of which is empty."""
    for table in tables:
        yield from (batch for batch in table.to_batches(n_rows) if len(batch))


def _write_columnar(
    tables: Iterable[pa.Table], schema: pa.Schema, path: Path, file_format: FileFormat
) -> None:
    schema = pa.schema(
        (field.name, pa.string() if field.type == TEXT else field.type) for field in schema
    )
    if file_format.family == "parquet":
        writer = pq.ParquetWriter(str(path), schema, compression="zstd")
    else:
        writer = pa.ipc.new_file(str(path), schema)
    with writer:
        for table in tables:
            writer.write_table(table.cast(schema))


# CSV and JSON


def _write_lines(
    batches: Iterable[pa.RecordBatch],
    lines_of: Callable[[pa.RecordBatch], pa.Array],
    path: Path,
    *,
    start: str = "",
    between: str = "\n",
    end: str = "\n",
) -> None:
    """Write a line of text for each row, with ``between`` between the lines."""

    def text_of(batch: pa.RecordBatch) -> memoryview:
        all_lines = pa.LargeListArray.from_arrays([0, len(batch)], lines_of(batch))
        return text_bytes(pc.binary_join(all_lines, pa.scalar(between, TEXT)))

    with path.open("wb") as file:
        file.write(start.encode())
        for at, text in enumerate(in_threads(text_of, batches)):
            if at > 0:
                file.write(between.encode())
            file.write(text)
        file.write(end.encode())


def _csv_lines(batch: pa.RecordBatch, separator: str) -> pa.Array:
    """Spell each row as CSV. Arrow's own writer would quote every cell of text, numbers too."""
    columns = []
    for cells in map(as_csv_text, batch.columns):
        if holds_any(cells, f'{separator}"\r\n'):
            needs_quotes = pc.match_substring_regex(cells, rf'[\x{ord(separator):02x}"\r\n]')
            quoted = join_cells(['"', pc.replace_substring(cells, '"', '""'), '"'], "")
            cells = pc.if_else(needs_quotes, quoted, cells)
        columns.append(cells)
    if len(columns) == 1:
        return columns[0].fill_null('""')  # Most readers would skip a blank line.
    return join_cells(columns, separator)


def _json_lines(batch: pa.RecordBatch, json_columns: Collection[str]) -> pa.Array:
    """Spell each row as a JSON object."""
    positions = range(batch.num_columns)
    shares = [
        _json_fields(batch.select(positions[at : at + COLUMNS_AT_ONCE]), json_columns)
        for at in positions[::COLUMNS_AT_ONCE]
    ]
    lines = join_cells(["{", join_cells(shares, ","), "}"], "")
    # DuckDB writes NaN and infinity as bare words, which are not JSON.
    is_suspect = pc.match_substring_regex(lines, r"(?i)[:,\[]\s*-?(inf|nan)")
    if not is_suspect.true_count:
        return lines
    suspects = lines.filter(is_suspect).to_pylist()
    mended = [_UP_TO_NON_NUMBER.sub(_with_valid_non_number, line) for line in suspects]
    return pc.replace_with_mask(lines, is_suspect, pa.array(mended, TEXT))


def _json_fields(batch: pa.RecordBatch, json_columns: Collection[str]) -> pa.Array:
    """Spell each row as a JSON object without its braces."""
    fields = []
    for at, name in enumerate(batch.schema.names):
        cast = "::JSON" if name in json_columns else ""
        fields.append(f"{text_in_sql(name)}: cell.c{at}{cast}")
    rows = pa.StructArray.from_arrays(batch.columns, [f"c{at}" for at in range(len(fields))])
    objects = in_sql(rows, f"CAST(to_json({{{', '.join(fields)}}}) AS VARCHAR)")
    return pc.binary_slice(objects.view(pa.large_binary()), 1, -1).view(TEXT)


def _with_valid_non_number(match: re.Match[str]) -> str:
    """Rewrite a match of `_UP_TO_NON_NUMBER`, so that NaN is null and infinity is text."""
    before, sign, word = match.groups()
    if word is None:
        return before
    return before + ("null" if word.lower() == "nan" else f'"{sign}Infinity"')


# Workbooks


def _write_workbook(batches: Iterable[pa.RecordBatch], path: Path) -> None:
    sheet = _SheetWriter(path)
    for batch in batches:
        sheet.append(batch)
    sheet.close()


class _SheetWriter:
    """A workbook with one sheet, to which rows are appended."""

    def __init__(self, path: Path) -> None:
        import xlsxwriter  # The import is slow, and most runs write no workbook.

        self._book = xlsxwriter.Workbook(path, {"tmpdir": str(path.parent), "use_zip64": True})
        self._sheet = self._book.add_worksheet()
        self._time_styles = {
            time_class: self._book.add_format({"num_format": code})
            for time_class, code in _TIME_STYLES.items()
        }
        self._n_rows = 0
        self._columns_with_long_numbers: dict[str, None] = {}

    def append(self, batch: pa.RecordBatch) -> None:
        if self._n_rows + len(batch) > SHEET_ROWS or batch.num_columns > SHEET_COLUMNS:
            raise _unfit_for_sheet(
                "The result is too large, and a sheet holds {rows:,} rows and {columns:,} columns.",
                rows=SHEET_ROWS - 1,
                columns=SHEET_COLUMNS,
            )
        for at, (name, cells) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
            for row, value in enumerate(_sheet_values(name, cells), self._n_rows):
                if value is not None:
                    self._write_cell(row, at, name, value)
        self._n_rows += len(batch)

    def close(self) -> None:
        from xlsxwriter.exceptions import FileCreateError

        for name in self._columns_with_long_numbers:
            note(
                f"{name!r} has numbers of over 15 digits. A sheet would round them, so they are "
                "text."
            )
        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from error  # It wraps the OSError, such as that of a full disk.

    def _write_cell(self, row: int, at: int, name: str, value: object) -> None:
        if time_class := _sheet_time_class(value):
            style = self._time_styles[time_class]
            self._sheet.write_datetime(row, at, _as_sheet_time(value, row, name), style)
        elif isinstance(value, bool):
            self._sheet.write_boolean(row, at, value)
        elif isinstance(value, int | float | Decimal) and _fits_sheet_number(value):
            self._sheet.write_number(row, at, float(value))
        else:
            text = str(value)
            if len(text) > CELL_CHARACTERS:
                raise _unfit_for_sheet(
                    "Row {row:,} of {column!r} is too long, and a sheet holds {limit:,} characters "
                    "in a cell.",
                    row=row,
                    column=name,
                    limit=CELL_CHARACTERS,
                )
            if isinstance(value, int | Decimal):
                self._columns_with_long_numbers[name] = None
            self._sheet.write_string(row, at, text)  # The method `write` would run "=...".


def _sheet_time_class(value: object) -> type | None:
    """Return the entry of `_TIME_STYLES` for a value. A sheet has no time with a zone."""
    if getattr(value, "tzinfo", None) is not None:
        return None
    for time_class in (datetime.datetime, datetime.date, datetime.time, datetime.timedelta):
        if isinstance(value, time_class):
            return time_class
    return None


def _as_sheet_time(value: object, row: int, name: str) -> object:
    if isinstance(value, datetime.date) and value.year < _FIRST_DAY.year:
        raise _unfit_for_sheet(
            "Row {row:,} of {column!r} is {date}, and a sheet holds no date before 1900.",
            row=row,
            column=name,
            date=str(value),
        )
    if isinstance(value, datetime.datetime) and value.date() == _FIRST_DAY.date():
        # XlsxWriter would take a moment of this day for a time of day.
        return value - _FIRST_DAY + datetime.timedelta(days=1)
    return value


def _fits_sheet_number(value: int | float | Decimal) -> bool:
    """Tell whether a sheet keeps a number. It has no infinity, and rounds to 15 digits."""
    if isinstance(value, float):
        return math.isfinite(value)
    return -(10**15) < value < 10**15 and Decimal(f"{value:.15g}") == value


def _sheet_values(name: str, cells: pa.Array) -> list[object]:
    """Convert a column to Python's values, and refuse the times that Python cannot hold."""
    if zone := getattr(cells.type, "tz", None):
        try:
            pa.scalar(0, cells.type).as_py()
        except (pa.ArrowInvalid, KeyError) as error:  # pytz raises a KeyError.
            raise DataError(
                "{column!r} has the time zone {zone!r}, which is unknown here.",
                "Correct it, or write CSV or Parquet.",
                column=name,
                zone=zone,
            ) from error
    try:
        return _as_objects(cells)
    except OverflowError as error:
        raise _unfit_for_sheet(
            "{column!r} has a date outside the years 1 to 9999, and a sheet holds no such date.",
            column=name,
        ) from error


def _as_objects(cells: pa.Array) -> list[object]:
    """Convert cells to Python's values, or to text where a sheet has no type for them."""
    arrow_type = cells.type
    is_nested = pa.types.is_nested(arrow_type) and not pa.types.is_union(arrow_type)
    is_binary = arrow_type in (pa.binary(), pa.large_binary())
    if is_nested or is_binary or pa.types.is_duration(arrow_type):
        return list(as_csv_text(cells).to_pylist())
    if getattr(arrow_type, "unit", None) != "ns":
        return list(cells.to_pylist())
    # A time with digits below the microsecond is text too, as it would lose them.
    if pa.types.is_time(arrow_type):
        times = cells.cast(pa.time64("us"), safe=False)
    else:
        times = cells.cast(pa.timestamp("us", arrow_type.tz), safe=False)
    texts = null_where(as_csv_text(cells), pc.equal(times.cast(arrow_type), cells))
    pairs = zip(texts.to_pylist(), times.to_pylist(), strict=True)
    return [time if text is None else text for text, time in pairs]


def _unfit_for_sheet(problem: str, **fields: object) -> DataError:
    return DataError(problem, "Write CSV or Parquet.", **fields)
