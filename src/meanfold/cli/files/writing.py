"""Writing tables of rows, of which there is at least one, to a file."""

import datetime
import math
import re
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from meanfold.cli.files.formats import Format
from meanfold.cli.files.packing import packing_into
from meanfold.cli.process.terminal import Refusal, note
from meanfold.cli.process.workspace import COLUMNS_AT_ONCE, Workspace, in_threads, literal
from meanfold.cli.values.spelling import TEXT, as_text, holds, in_sql, joined, text_bytes, without

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767

_TIME_STYLES = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_FIRST_DAY = datetime.datetime(1900, 1, 1)

_UP_TO_NON_NUMBER = re.compile(
    r'((?:"(?:[^"\\]|\\.)*+"|(?!-?inf|-?nan)[^"])*+)(?:(-?)(inf(?:inity)?|nan))?', re.IGNORECASE
)
"""JSON text up to the next NaN or infinity outside a string, and that word."""


def write(
    tables: Iterator[pa.Table],
    path: Path,
    format_: Format,
    work: Workspace,
    separator: str | None,
    as_json: Collection[str],
) -> None:
    """``separator`` is that of `Loaded`. The columns ``as_json`` are JSON text already."""
    first = next(tables)
    schema, size = first.schema, max(work.block_bytes // (8 * first.num_columns), 1)
    tables = chain([first], tables)
    batches = (batch for table in tables for batch in table.to_batches(size) if len(batch))
    with packing_into(path, format_, work) as plain:
        if format_.is_typed:
            _write_columnar(tables, schema, plain, format_)
        elif format_.family == "workbook":
            _write_workbook(batches, schema.names, plain)
        elif format_.family == "json":
            lines = partial(_json_lines, as_json=as_json)
            frame = (b"[\n", ",\n", b"\n]\n") if separator else (b"", "\n", b"\n")
            _write_lines(batches, lines, plain, *frame)
        else:
            lines = partial(_csv_lines, separator=separator or ",")
            header = pa.record_batch([[name] for name in schema.names], names=schema.names)
            _write_lines(chain([header], batches), lines, plain, b"", "\n", b"\n")


def _write_columnar(
    tables: Iterator[pa.Table], schema: pa.Schema, path: Path, format_: Format
) -> None:
    schema = pa.schema((f.name, pa.string() if f.type == TEXT else f.type) for f in schema)
    parquet = partial(pq.ParquetWriter, compression="zstd")
    with (parquet if format_.family == "parquet" else pa.ipc.new_file)(str(path), schema) as writer:
        for table in tables:
            writer.write_table(table.cast(schema))


def _write_lines(
    batches: Iterator[pa.RecordBatch],
    lines_of: Callable[[pa.RecordBatch], pa.Array],
    path: Path,
    opening: bytes,
    between: str,
    closing: bytes,
) -> None:
    def text_of(batch: pa.RecordBatch) -> memoryview:
        lines = pa.LargeListArray.from_arrays([0, len(batch)], lines_of(batch))
        return text_bytes(pc.binary_join(lines, pa.scalar(between, TEXT)))

    with path.open("wb") as file:
        file.write(opening)
        for at, text in enumerate(in_threads(text_of, batches)):
            file.writelines([between.encode() if at else b"", text])
        file.write(closing)


def _csv_lines(batch: pa.RecordBatch, separator: str) -> pa.Array:
    """Arrow's own writer would put quotes around every cell of text, numbers too."""
    columns = []
    for cells in map(as_text, batch.columns):
        if holds(cells, f'{separator}"\r\n'):
            needs_quotes = pc.match_substring_regex(cells, rf'[\x{ord(separator):02x}"\r\n]')
            quoted = joined(['"', pc.replace_substring(cells, '"', '""'), '"'], "")
            cells = pc.if_else(needs_quotes, quoted, cells)
        columns.append(cells)
    # Most readers would skip a blank line.
    return joined(columns, separator) if len(columns) > 1 else columns[0].fill_null('""')


def _json_lines(batch: pa.RecordBatch, as_json: Collection[str]) -> pa.Array:
    columns = range(batch.num_columns)
    shares = (batch.select(columns[at : at + COLUMNS_AT_ONCE]) for at in columns[::COLUMNS_AT_ONCE])
    lines = joined(["{", joined([_json_fields(share, as_json) for share in shares], ","), "}"], "")
    suspects = pc.match_substring_regex(lines, r"(?i)[:,\[]\s*-?(inf|nan)")
    if not suspects.true_count:
        return lines
    valid = [_UP_TO_NON_NUMBER.sub(_as_json, line) for line in lines.filter(suspects).to_pylist()]
    return pc.replace_with_mask(lines, suspects, pa.array(valid, TEXT))


def _json_fields(batch: pa.RecordBatch, as_json: Collection[str]) -> pa.Array:
    """Each row as a JSON object without its braces."""
    names = batch.schema.names
    fields = (f"{literal(n)}: cell.c{at}{'::JSON' * (n in as_json)}" for at, n in enumerate(names))
    rows = pa.StructArray.from_arrays(batch.columns, [f"c{at}" for at in range(len(names))])
    objects = in_sql(rows, f"CAST(to_json({{{', '.join(fields)}}}) AS VARCHAR)")
    return pc.binary_slice(objects.view(pa.large_binary()), 1, -1).view(TEXT)


def _as_json(match: re.Match[str]) -> str:
    """JSON has neither NaN nor infinity, so the one is null and the other text."""
    before, sign, word = match.groups()
    if word is None:
        return before
    return before + ("null" if word.lower() == "nan" else f'"{sign}Infinity"')


def _write_workbook(batches: Iterator[pa.RecordBatch], names: list[str], path: Path) -> None:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    book = xlsxwriter.Workbook(path, {"tmpdir": str(path.parent), "use_zip64": True})
    sheet = book.add_worksheet()
    styles = {kind: book.add_format({"num_format": code}) for kind, code in _TIME_STYLES.items()}
    as_text_: dict[str, None] = {}

    def put(row: int, at: int, value: Any) -> None:
        kind = next((kind for kind in reversed(styles) if isinstance(value, kind)), None)
        if kind and getattr(value, "tzinfo", None) is None:
            if getattr(value, "year", 1900) < 1900:
                raise _unfit(f"Row {row:,} of {names[at]!r} is {value}", "no date before 1900")
            if kind is datetime.datetime and value.date() == _FIRST_DAY.date():
                # XlsxWriter would take a moment of this day for a time of day.
                value = value - _FIRST_DAY + datetime.timedelta(days=1)
            sheet.write_datetime(row, at, value, styles[kind])
        elif isinstance(value, bool):
            sheet.write_boolean(row, at, value)
        elif _is_sheet_number(value):
            sheet.write_number(row, at, float(value))
        elif value is not None:
            if len(text := str(value)) > CELL_CHARACTERS:
                limit = f"{CELL_CHARACTERS:,} characters in a cell"
                raise _unfit(f"Row {row:,} of {names[at]!r} is too long", limit)
            if isinstance(value, int | Decimal):
                as_text_[names[at]] = None
            sheet.write_string(row, at, text)  # `write` would run "=..." as a formula

    start = 0
    for batch in chain([pa.record_batch([[name] for name in names], names=names)], batches):
        if start + len(batch) > SHEET_ROWS or len(names) > SHEET_COLUMNS:
            limit = f"{SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns"
            raise _unfit("The result is too large", limit)
        for at, cells in enumerate(batch.columns):
            for row, value in enumerate(_sheet_values(names[at], cells), start):
                put(row, at, value)
        start += len(batch)
    for name in as_text_:
        note(f"{name!r} has numbers of over 15 digits. A sheet would round them, so they are text.")
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from error


def _sheet_values(name: str, cells: pa.Array) -> list[Any]:
    if zone := getattr(cells.type, "tz", None):
        try:
            pa.scalar(0, cells.type).as_py()
        except (pa.ArrowInvalid, KeyError) as error:  # pytz raises a KeyError
            raise Refusal(
                f"{name!r} has the time zone {zone!r}, which is unknown here. Correct it, or "
                "write CSV or Parquet."
            ) from error
    try:
        return _as_objects(cells)
    except OverflowError as error:
        raise _unfit(f"{name!r} has a date outside the years 1 to 9999", "no such date") from error


def _as_objects(cells: pa.Array) -> list[Any]:
    """What a sheet has no type for is text, as is a time with digits below the microsecond."""
    type_ = cells.type
    is_list = pa.types.is_nested(type_) and not pa.types.is_union(type_)
    if is_list or pa.types.is_duration(type_) or type_ in (pa.binary(), pa.large_binary()):
        return list(as_text(cells).to_pylist())
    if getattr(type_, "unit", None) != "ns":
        return list(cells.to_pylist())
    coarse = pa.time64("us") if pa.types.is_time(type_) else pa.timestamp("us", type_.tz)
    times = cells.cast(coarse, safe=False)
    texts = without(as_text(cells), pc.equal(times.cast(type_), cells))
    return [text or time for text, time in zip(texts.to_pylist(), times.to_pylist(), strict=True)]


def _unfit(problem: str, limit: str) -> Refusal:
    return Refusal(f"{problem}, and a sheet holds {limit}. Write CSV or Parquet.")


def _is_sheet_number(value: object) -> bool:
    """A spreadsheet has no infinity, and would round a long id to 15 digits."""
    if isinstance(value, int | Decimal):
        return -(10**15) < value < 10**15 and Decimal(f"{value:.15g}") == value
    return isinstance(value, float) and math.isfinite(value)
