"""Reading JSON Lines, or one JSON array of objects, with DuckDB.

Each field becomes a column in the type that all its values share, or else text. It is also kept as
JSON, so that a JSON result can hold it as it came.
"""

import glob
import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from meanfold.cli.files.input_file import (
    FileContent,
    InputFile,
    is_nearly_empty,
    original_name,
    stored_name,
)
from meanfold.cli.files.text import as_utf8, open_text, read_lines
from meanfold.cli.values.spelling import text_in_sql
from meanfold.cli.workspace import COLUMNS_AT_ONCE, Workspace
from meanfold.errors import FileError

_RECORD_LIMIT = 16 << 20
"""The most bytes in one record, as DuckDB sets it."""

_FIELD_LIMIT = 10_000
"""More distinct fields than this are data, such as ids, that are used as names."""

_SPARSE_CELLS_LIMIT = 50_000_000
"""The most cells of a nearly empty table. It is high, as records may well lack most fields."""

_LARGEST_SEARCHED_ARRAY = 100_000_000
"""The bytes of the largest array in which a fault is located, as Python must hold all of it."""

_SHAPES = "The file must be one array of {{...}} objects, or have one object on each line."


def read_json(file: InputFile) -> FileContent:
    """Store the records in the workspace's database, and start to fetch them as columns."""
    work = file.work
    copy, is_array = _utf8_copy(file)
    place_of = partial(_place_of, file, is_array=is_array)
    objects, n_rows = _store_objects(file, copy, is_array=is_array)
    names = _field_names(file, objects, n_rows)

    # One list column holds the fields, as DuckDB sets memory aside for each column of a table.
    pointers = ", ".join(text_in_sql(_json_pointer(name)) for name in names)
    fields = work.db.sql(f"SELECT json_extract(json, [{pointers}]) AS cells FROM {objects}")
    table = work.store([fields])
    work.db.execute(f"DROP TABLE {objects}")

    selects = []
    for at, value in enumerate(_typed_fields(work, table)):
        name = stored_name(at)
        as_json = f"CAST(cells[{at + 1}] AS VARCHAR)"
        selects.append(f"{value} AS {name}, {as_json} AS {original_name(name)}")
    size = max(n_rows * work.block_bytes // copy.stat().st_size, 1)
    blocks = (_fetch_block(work, table, start, size, selects) for start in range(0, n_rows, size))
    return FileContent(names, blocks, place_of, separator="," if is_array else None)


def _utf8_copy(file: InputFile) -> tuple[Path, bool]:
    """Copy the file in the form that DuckDB reads. Return the copy, and whether it is an array."""
    copy = file.work.new_file()
    first_character = b""
    with open_text(file) as text, copy.open("wb") as utf8:
        while block := as_utf8(file, text.read(file.work.block_bytes)):
            if not first_character:
                first_character = block.lstrip()[:1]
            utf8.write(block.replace(b"\r", b"\n"))  # DuckDB ends a record at a line feed only.
    return copy, first_character == b"["


def _store_objects(file: InputFile, copy: Path, *, is_array: bool) -> tuple[str, int]:
    """Store each record as JSON. Return the name of the table, and the number of records."""
    db = file.work.db
    shape = "array" if is_array else "newline_delimited"
    scan = f"read_json_objects({text_in_sql(glob.escape(str(copy)))}, format = '{shape}')"
    try:
        objects = file.work.store([db.sql(f"SELECT json FROM {scan}")])
    except duckdb.InvalidInputException as error:
        raise _invalid_json(file, is_array=is_array) from error
    ((n_rows, first_stray),) = db.sql(
        f"SELECT count(*), min(rowid) FILTER (json_type(json) <> 'OBJECT') FROM {objects}"
    ).fetchall()
    if first_stray is not None:
        raise FileError(
            "{file}, {place}: not an object.",
            _SHAPES,
            file=str(file),
            place=_place_of(file, first_stray, is_array=is_array),
        )
    return objects, n_rows


def _place_of(file: InputFile, record: int, *, is_array: bool) -> str:
    """Name a record, which is counted from 0, by its line or by its place in the array."""
    if is_array:
        return f"record {record + 1}"
    line, _ = next(islice(_json_texts(file, is_array=False), record, None))
    return f"line {line}"


def _json_texts(file: InputFile, *, is_array: bool) -> Iterator[tuple[int, str]]:
    """Yield each JSON text of the file after the number of its first line. An array is one text."""
    with open_text(file) as text:
        pieces = [text.read()] if is_array else read_lines(file, text, _RECORD_LIMIT)
        for line, piece in enumerate(pieces, 1):
            if piece.strip():
                yield line, piece.rstrip()


def _invalid_json(file: InputFile, *, is_array: bool) -> FileError:
    """Return the refusal of a file that DuckDB rejects. Only Python's parser tells the line."""
    somewhere = FileError(
        "{file} is not valid JSON, or has a record of over 16 MB.", _SHAPES, file=str(file)
    )
    if is_array and file.plain.stat().st_size > _LARGEST_SEARCHED_ARRAY:
        return somewhere
    for line, text in _json_texts(file, is_array=is_array):
        try:
            json.dumps(json.loads(text, parse_int=str), ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            return FileError(
                "{where}: {half} is half of a character, as where a text was cut inside an emoji.",
                "Remove it.",
                where=str(file) if is_array else f"{file}, line {line}",
                half=ascii(error.object[error.start]),
            )
        except RecursionError:
            continue  # DuckDB reads what is nested too deeply for Python.
        except json.JSONDecodeError as error:
            return FileError(
                "{file}, line {line}: not valid JSON ({cause}).",
                _SHAPES,
                file=str(file),
                line=line + error.lineno - 1,
                cause=error.msg,
            )
    return somewhere


def _field_names(file: InputFile, objects: str, n_rows: int) -> list[str]:
    """Return every field of any record, in the order of their first appearance."""
    rows_by_field = dict(
        file.work.db.sql(
            "SELECT name, count(*) FROM (SELECT rowid AS record, unnest(names) AS name, "
            "generate_subscripts(names, 1) AS nth FROM (SELECT rowid, json_keys(json) AS names "
            f"FROM {objects})) GROUP BY name ORDER BY min((record, nth)) LIMIT {_FIELD_LIMIT + 1}"
        ).fetchall()
    )
    n_fields = len(rows_by_field)
    remedy = "Put such names in a list, which --items encodes."
    if not n_fields:
        raise file.empty_error()
    if n_fields > _FIELD_LIMIT:
        raise FileError(
            "{file} has more than {limit:,} distinct fields, which is the limit.",
            remedy,
            file=str(file),
            limit=_FIELD_LIMIT,
        )
    if is_nearly_empty(n_rows * n_fields, sum(rows_by_field.values()), _SPARSE_CELLS_LIMIT):
        raise FileError(
            "{file} has {count:,} distinct fields, but its {rows:,} records lack nearly all of "
            "them.",
            remedy,
            file=str(file),
            count=n_fields,
            rows=n_rows,
        )
    return list(rows_by_field)


def _json_pointer(name: str) -> str:
    return "/" + name.replace("~", "~0").replace("/", "~1")


def _typed_fields(work: Workspace, table: str) -> Iterator[str]:
    """Yield the SQL that gives each field of the stored records its type."""
    fields = work.db.sql(
        "SELECT nth, list(DISTINCT json_type(cell)), "
        "count(text) = count(TRY_CAST(text AS BIGINT)), "
        r"bool_or(regexp_full_match(text, '-?\d{19,}')) "
        "FROM (SELECT *, cell ->> '$' AS text FROM (SELECT unnest(cells) AS cell, "
        f"generate_subscripts(cells, 1) AS nth FROM {table})) GROUP BY nth ORDER BY nth"
    ).fetchall()
    for nth, json_types, fits_integer, has_long_number in fields:
        yield _typed_field(
            f"cells[{nth}]",
            set(json_types) - {None, "NULL"},
            fits_integer=fits_integer,
            has_long_number=has_long_number,
        )


def _typed_field(
    field: str, json_types: set[str], *, fits_integer: bool, has_long_number: bool
) -> str:
    """Return the SQL for a field in the type that all its values share, or else as text."""
    text = f"({field} ->> '$')"
    whole_types = {"BIGINT", "UBIGINT"}
    if json_types == {"ARRAY"}:
        return f"CASE WHEN json_type({field}) = 'ARRAY' THEN {field} ->> '$[*]' END"
    if "OBJECT" in json_types:
        return f"CASE WHEN {text} IS NOT NULL THEN {{'json': CAST({field} AS VARCHAR)}} END"
    if json_types == {"BOOLEAN"}:
        return f"CAST({text} AS BOOLEAN)"
    if json_types and json_types <= whole_types and fits_integer:
        return f"CAST({text} AS BIGINT)"
    # Whole numbers past 64 bits are ids that must keep their digits.
    if json_types - whole_types == {"DOUBLE"} and not has_long_number:
        return f"CAST({text} AS DOUBLE)"
    return text


def _fetch_block(
    work: Workspace, table: str, start: int, count: int, selects: list[str]
) -> pa.Table:
    """Fetch some rows, with a query for each share of their fields."""
    columns: dict[str, pa.ChunkedArray] = {}
    for at in range(0, len(selects), COLUMNS_AT_ONCE):
        share = work.fetch(table, start, count, ", ".join(selects[at : at + COLUMNS_AT_ONCE]))
        columns.update(zip(share.column_names, share.columns, strict=True))
    return pa.table(columns)
