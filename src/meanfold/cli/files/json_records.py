"""JSON Lines, or one array of objects. Each field also stays JSON, to be written as it came."""

import glob
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import duckdb
import pyarrow as pa

from meanfold.cli.files.limits import FIELD_LIMIT, RECORD_LIMIT, SPARSE_JSON_LIMIT, is_nearly_empty
from meanfold.cli.files.source import Source
from meanfold.cli.files.text import checked, lines_of, opened
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import COLUMNS_AT_ONCE, Workspace, literal

_LARGEST_SEARCHED_ARRAY = 100_000_000
"""In bytes. To find a fault in an array, Python must hold all of it."""

_SHAPES = "The file must be one array of {...} objects, or have one object on each line."


def read_json(source: Source) -> tuple[Sequence[str], Iterable[pa.Table]]:
    work, copy = source.work, source.work.new_file()
    start = b""
    with opened(source) as text, copy.open("wb") as utf8:
        while block := checked(source, text.read(work.block_bytes)):
            start = start or block.lstrip()[:1]
            utf8.write(block.replace(b"\r", b"\n"))  # DuckDB ends a record at a line feed only
    is_array = start == b"["

    def place(record: int) -> str:
        if is_array:
            return f"record {record + 1}"
        return f"line {next(islice(_texts(source, is_array), record, None))[0]}"

    shape = "array" if is_array else "newline_delimited"
    scan = f"read_json_objects({literal(glob.escape(str(copy)))}, format = '{shape}')"
    try:
        objects = work.store([work.db.sql(f"SELECT json FROM {scan}")])
    except duckdb.InvalidInputException as error:
        raise _invalid(source, is_array) from error
    ((rows, stray),) = work.db.sql(
        f"SELECT count(*), min(rowid) FILTER (json_type(json) <> 'OBJECT') FROM {objects}"
    ).fetchall()
    if stray is not None:
        raise Refusal(f"{source}, {place(stray)}: not an object. {_SHAPES}")

    names = _field_names(source, objects, rows)
    pointers = ", ".join(literal("/" + n.replace("~", "~0").replace("/", "~1")) for n in names)
    # One list column holds the fields, as DuckDB sets memory aside for each column of a table.
    fields = f"SELECT json_extract(json, [{pointers}]) AS cells FROM {objects}"
    table = work.store([work.db.sql(fields)])
    work.db.execute(f"DROP TABLE {objects}")
    selects = [
        f"{value} AS c{at}, CAST(cells[{at + 1}] AS VARCHAR) AS original_c{at}"
        for at, value in enumerate(_values(source, table))
    ]
    size = max(rows * work.block_bytes // copy.stat().st_size, 1)
    source.place, source.separator = place, "," if is_array else None
    return names, (_fetch(work, table, start, size, selects) for start in range(0, rows, size))


def _fetch(work: Workspace, table: str, start: int, count: int, selects: list[str]) -> pa.Table:
    """Some rows, with a query for each share of their fields."""
    columns: dict[str, pa.ChunkedArray] = {}
    for at in range(0, len(selects), COLUMNS_AT_ONCE):
        share = work.fetch(table, start, count, ", ".join(selects[at : at + COLUMNS_AT_ONCE]))
        columns.update(zip(share.column_names, share.columns, strict=True))
    return pa.table(columns)


def _texts(source: Source, is_array: bool) -> Iterator[tuple[int, str]]:
    """Each JSON text of the file with its first line."""
    with opened(source) as text:
        lines = enumerate([text.read()] if is_array else lines_of(source, text, RECORD_LIMIT), 1)
        yield from ((number, line.rstrip()) for number, line in lines if line.strip())


def _invalid(source: Source, is_array: bool) -> Refusal:
    """DuckDB does not tell the line."""
    is_too_large = is_array and source.plain.stat().st_size > _LARGEST_SEARCHED_ARRAY
    for line, text in () if is_too_large else _texts(source, is_array):
        try:
            json.dumps(json.loads(text, parse_int=str), ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start])
            where = str(source) if is_array else f"{source}, line {line}"
            return Refusal(
                f"{where}: {half} is half of a character, as where a text was cut inside an emoji. "
                "Remove it."
            )
        except RecursionError:
            continue  # DuckDB reads what is nested too deeply for Python
        except json.JSONDecodeError as error:
            line += error.lineno - 1
            return Refusal(f"{source}, line {line}: not valid JSON ({error.msg}). {_SHAPES}")
    return Refusal(f"{source} is not valid JSON, or has a record of over 16 MB. {_SHAPES}")


def _field_names(source: Source, objects: str, rows: int) -> list[str]:
    """Every field of any row, in order of first appearance."""
    found = source.work.db.sql(
        f"SELECT name, count(*) FROM (SELECT rowid AS record, unnest(names) AS name, "
        f"generate_subscripts(names, 1) AS nth FROM (SELECT rowid, json_keys(json) AS names "
        f"FROM {objects})) GROUP BY name ORDER BY min((record, nth)) LIMIT {FIELD_LIMIT + 1}"
    ).fetchall()
    if not found:
        raise Refusal(f"{source} is empty.")
    if len(found) > FIELD_LIMIT:
        raise Refusal(
            f"{source} has more than {FIELD_LIMIT:,} distinct fields, which is the limit."
        )
    if is_nearly_empty(rows * len(found), sum(count for _, count in found), SPARSE_JSON_LIMIT):
        raise Refusal(
            f"{source} has {len(found):,} distinct fields, but its {rows:,} records lack nearly "
            "all of them. Put such names in a list, which --items encodes."
        )
    return [name for name, _ in found]


def _values(source: Source, table: str) -> Iterator[str]:
    """The `_value` of each field, in their order."""
    # Whole numbers past 64 bits are ids that must keep their digits.
    fields = source.work.db.sql(
        "SELECT nth, list(DISTINCT json_type(cell)), "
        "count(text) = count(TRY_CAST(text AS BIGINT)), "
        r"bool_or(regexp_full_match(text, '-?\d{19,}')) "
        "FROM (SELECT *, cell ->> '$' AS text FROM (SELECT unnest(cells) AS cell, "
        f"generate_subscripts(cells, 1) AS nth FROM {table})) GROUP BY nth ORDER BY nth"
    ).fetchall()
    for nth, types, fit, long in fields:
        yield _value(f"cells[{nth}]", types, fits_integer=fit, has_long_number=long)


def _value(field: str, types: list[str], *, fits_integer: bool, has_long_number: bool) -> str:
    """SQL for a field in the type that all its values share, or else as text."""
    text = f"({field} ->> '$')"
    kinds, whole = set(types) - {None, "NULL"}, {"BIGINT", "UBIGINT"}
    if kinds == {"ARRAY"}:
        return f"CASE WHEN json_type({field}) = 'ARRAY' THEN {field} ->> '$[*]' END"
    if "OBJECT" in kinds:
        return f"CASE WHEN {text} IS NOT NULL THEN {{'json': CAST({field} AS VARCHAR)}} END"
    if kinds == {"BOOLEAN"}:
        return f"CAST({text} AS BOOLEAN)"
    if kinds and kinds <= whole and fits_integer:
        return f"CAST({text} AS BIGINT)"
    is_float = "DOUBLE" in kinds and kinds <= whole | {"DOUBLE"} and not has_long_number
    return f"CAST({text} AS DOUBLE)" if is_float else text
