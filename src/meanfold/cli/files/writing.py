"""Writing the rows of a query to a file."""

import datetime
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from meanfold.cli.files.formats import format_of
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import Workspace, literal

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[+-][0-9]{1,2})?")
_TIME_STYLES = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
}


def write(query: str, path: Path, work: Workspace, separator: str, mixed: Collection[str]) -> None:
    """Write a query's rows. In a workbook, the numbers in ``mixed`` text columns are numbers."""
    format_ = format_of(path)
    if format_.family == "workbook":
        _write_workbook(query, path, work, mixed)
        return
    packing = "COMPRESSION " + ("gzip" if format_.gzipped else "uncompressed")
    options = {
        "delimited": f"FORMAT csv, HEADER, SEP {literal(separator)}, {packing}",
        "json": f"FORMAT json, {packing}",
        "parquet": "FORMAT parquet, COMPRESSION zstd",
    }
    work.db.execute(f"COPY ({query}) TO {literal(str(path))} ({options[format_.family]})")


def _write_workbook(query: str, path: Path, work: Workspace, mixed: Collection[str]) -> None:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    rows = work.db.sql(query).limit(SHEET_ROWS).to_arrow_table()
    if rows.num_rows >= SHEET_ROWS or rows.num_columns > SHEET_COLUMNS:
        raise Refusal(
            f"A sheet holds {SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns. "
            "Write CSV or Parquet."
        )
    book = xlsxwriter.Workbook(path, {"tmpdir": str(work.folder), "use_zip64": True})
    sheet = book.add_worksheet()
    styles = {kind: book.add_format({"num_format": code}) for kind, code in _TIME_STYLES.items()}

    def put(row: int, at: int, value: Any) -> None:
        if type(value) in styles and getattr(value, "tzinfo", None) is None:
            sheet.write_datetime(row, at, value, styles[type(value)])
        elif isinstance(value, bool):
            sheet.write_boolean(row, at, value)
        elif _is_sheet_number(value):
            sheet.write_number(row, at, value)
        elif value is not None:
            if len(text := str(value)) > CELL_CHARACTERS:
                raise Refusal(
                    f"Row {row:,} of {rows.column_names[at]!r} is longer than the "
                    f"{CELL_CHARACTERS:,} characters that a cell holds. Write CSV or Parquet."
                )
            sheet.write_string(row, at, text)  # `write` would run "=..." as a formula

    for at, name in enumerate(rows.column_names):
        put(0, at, name)
        for row, value in enumerate(rows.column(at).to_pylist(), 1):
            is_number = name in mixed and value and _PLAIN_NUMBER.fullmatch(value)
            put(row, at, float(value) if is_number else value)
    try:
        book.close()
    except FileCreateError as error:
        raise OSError(str(error)) from error


def _is_sheet_number(value: object) -> bool:
    """A spreadsheet has no infinity, and would round a long id to 15 digits."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and abs(value) < 10**15
