"""JSON Lines. Each field stays JSON, so that it can be written back as it came."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import duckdb

from meanfold.cli.files.source import Column, Loaded
from meanfold.cli.files.text import compression, is_utf8, lines
from meanfold.cli.options import Reading
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import Workspace, exact_path, literal

FIELD_LIMIT = 10_000
"""More distinct fields than this are data, such as ids, used as names."""

_ONE_A_LINE = "JSON Lines has one {...} object on each line."


def read_json_lines(path: Path, reading: Reading, work: Workspace) -> Loaded:
    def records() -> Iterator[tuple[int, str]]:
        return (pair for pair in enumerate(lines(path, reading.encoding), 1) if pair[1].strip())

    def place(record: int) -> str:
        return f"line {next(islice(records(), record, None))[0]}"

    file = path
    if not is_utf8(reading.encoding):
        file = work.folder / f"{work.new_name()}.jsonl"
        with file.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(lines(path, reading.encoding))
    try:
        objects = work.store(
            f"SELECT json FROM read_ndjson_objects({exact_path(file)}, {compression(file)}, "
            "hive_partitioning = false)"
        )
    except (duckdb.InvalidInputException, duckdb.IOException) as failure:
        for line, text in records():
            try:
                json.loads(text)
            except json.JSONDecodeError as error:
                raise Refusal(
                    f"{path}, line {line}: not valid JSON ({error.msg}). {_ONE_A_LINE}"
                ) from error
        raise Refusal(
            f"{path} cannot be read: its lines must end in a line feed and be below 16 MB."
        ) from failure
    if stray := work.first(f"SELECT rowid FROM {objects} WHERE json_type(json) <> 'OBJECT'"):
        raise Refusal(f"{path}, {place(stray[0])}: not an object. {_ONE_A_LINE}")

    names = _field_names(path, objects, work)
    pointers = ", ".join(literal("/" + n.replace("~", "~0").replace("/", "~1")) for n in names)
    cells = ", ".join(f"cells[{at + 1}] AS c{at}" for at in range(len(names)))
    table = work.store(
        f"SELECT {cells} FROM (SELECT json_extract(json, [{pointers}]) AS cells FROM {objects})"
    )
    work.db.execute(f"DROP TABLE {objects}")
    columns = [_column(name, f"c{at}", table, work) for at, name in enumerate(names)]
    return Loaded(table, columns, place)


def _field_names(path: Path, objects: str, work: Workspace) -> list[str]:
    """Every field of any row, in order of first appearance."""
    found = work.db.execute(
        f"SELECT name FROM (SELECT rowid AS record, unnest(names) AS name, "
        f"generate_subscripts(names, 1) AS nth FROM (SELECT rowid, json_keys(json) AS names "
        f"FROM {objects})) GROUP BY name ORDER BY min((record, nth)) LIMIT {FIELD_LIMIT + 1}"
    ).fetchall()
    if not found:
        raise Refusal(f"{path} is empty.")
    if len(found) > FIELD_LIMIT:
        raise Refusal(f"{path} has more than {FIELD_LIMIT:,} distinct fields, which is the limit.")
    return [name for (name,) in found]


def _column(name: str, stored: str, table: str, work: Workspace) -> Column:
    """Give a field the type that all its values share, or else read them as text."""
    text = f"({stored} ->> '$')"
    kinds, fit = work.first(
        f"SELECT list(DISTINCT json_type({stored})), "
        f"count({text}) = count(TRY_CAST({text} AS BIGINT)) FROM {table}"
    )
    kinds = set(kinds) - {None, "NULL"}
    whole = {"BIGINT", "UBIGINT"}
    if kinds == {"ARRAY"}:
        items = f"CASE WHEN json_type({stored}) = 'ARRAY' THEN {stored} ->> '$[*]' END"
        return Column(name, stored, "VARCHAR[]", unpacked=items)
    if "OBJECT" in kinds:
        return Column(name, stored, "JSON")
    type_ = "VARCHAR"
    if kinds == {"BOOLEAN"}:
        type_ = "BOOLEAN"
    elif kinds and kinds <= whole and fit:
        type_ = "BIGINT"
    elif "DOUBLE" in kinds and kinds <= whole | {"DOUBLE"}:
        # Whole numbers past 64 bits count as DOUBLE, but are ids that must keep their digits.
        long = work.first(f"SELECT 1 FROM {table} WHERE regexp_full_match({text}, '-?\\d{{19,}}')")
        type_ = "VARCHAR" if long else "DOUBLE"
    return Column(name, stored, type_, unpacked=f"CAST({text} AS {type_})")
