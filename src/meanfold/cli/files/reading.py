"""From a path to a `Source`: what every format needs after its own reader."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from meanfold.cli.files.delimited import read_delimited
from meanfold.cli.files.formats import format_of
from meanfold.cli.files.header import folded, tidy_name
from meanfold.cli.files.json_lines import read_json_lines
from meanfold.cli.files.parquet import read_parquet
from meanfold.cli.files.source import Column, Loaded, Source
from meanfold.cli.files.workbook import read_workbook
from meanfold.cli.options import Reading
from meanfold.cli.process.terminal import Refusal, counted, note
from meanfold.cli.process.workspace import Workspace, literal

_TOTAL = r"(?i)\s*(grand total|totals?|totale|sum|summe|gesamt|somme|итого|合计|合計):?\s*"


def read(path: Path, reading: Reading, wanted: Collection[str], work: Workspace) -> Source:
    """Read a file whole. The ``wanted`` column names tell its header from a title."""
    format_ = format_of(path)
    with work.step(f"Reading {path}"):
        match format_.family:
            case "delimited":
                loaded = read_delimited(path, reading, wanted, work)
            case "workbook":
                loaded = read_workbook(path, reading, wanted, work)
            case "json":
                loaded = read_json_lines(path, reading, work)
            case "parquet":
                loaded = read_parquet(path, work)
        if format_.family in ("delimited", "workbook"):
            _require_one_header(path, loaded, work)
        loaded = replace(loaded, columns=_named_columns(path, loaded, work))
        if format_.family in ("delimited", "workbook"):
            loaded = _without_totals(path, _without_empty_rows(path, loaded, work), reading, work)
    (rows,) = work.first(f"SELECT count(*) FROM {loaded.table}")
    return Source(**vars(loaded), path=path, format=format_, reading=reading, work=work, rows=rows)


def _is_blank(column: Column) -> str:
    return f"coalesce(trim(CAST({column.value} AS VARCHAR)), '') = ''"


def _require_one_header(path: Path, loaded: Loaded, work: Workspace) -> None:
    """A second header would pass for a row, and the target's name for a class."""
    same = [
        f"trim(CAST({column.value} AS VARCHAR), ' ' || chr(65279)) = {literal(name)}"
        for column in loaded.columns
        if (name := tidy_name(column.name))
    ]
    if len(same) > 1 and (
        found := work.first(f"SELECT rowid FROM {loaded.table} WHERE {' AND '.join(same)}")
    ):
        raise Refusal(
            f"{path}, {loaded.place(found[0])}: the header is repeated, as where files were "
            "joined. Remove it."
        )


def _named_columns(path: Path, loaded: Loaded, work: Workspace) -> list[Column]:
    """Tidy the names. A column with neither a name nor values is only a stray separator."""
    columns: dict[str, Column] = {}
    for at, column in enumerate(loaded.columns, 1):
        name = tidy_name(column.name)
        if name or work.first(f"SELECT 1 FROM {loaded.table} WHERE NOT {_is_blank(column)}"):
            name = name or f"column{at}"
            if earlier := columns.get(folded(name)):
                raise Refusal(
                    f"{path} has two columns of one name, {earlier.name!r} and {column.name!r} "
                    f"(column {at}); case and spaces do not count. Rename one."
                )
            columns[folded(name)] = replace(column, name=name)
    if not columns:
        raise Refusal(f"{path} is empty.")
    return list(columns.values())


def _without_empty_rows(path: Path, loaded: Loaded, work: Workspace) -> Loaded:
    empty = " AND ".join(map(_is_blank, loaded.columns))
    count, first = work.first(f"SELECT count(*), min(rowid) FROM {loaded.table} WHERE {empty}")
    if not count or len(loaded.columns) == 1:  # in a lone column, it is a missing value
        return loaded
    note(f"{path}: left out {counted(count, 'empty row')}, from {loaded.place(first)} on.")
    return _without(loaded, empty, work)


def _without_totals(path: Path, loaded: Loaded, reading: Reading, work: Workspace) -> Loaded:
    """A last row of sums would pass for one more row, with a huge target."""
    last = f"rowid = (SELECT max(rowid) FROM {loaded.table})"
    cells = ", ".join(f"CAST({column.value} AS VARCHAR)" for column in loaded.columns)
    row = work.first(f"SELECT {cells} FROM {loaded.table} WHERE {last}")
    at = next((at for at, cell in enumerate(row) if cell and cell.strip()), None)
    if at is None or reading.totals == "keep" or len(row) == 1 or not loaded.columns[at].is_text:
        return loaded
    count, record, is_last = work.first(
        f"SELECT count(*), min(rowid), bool_and({last}) FROM {loaded.table} "
        f"WHERE regexp_full_match({loaded.columns[at].value}, '{_TOTAL}')"
    )
    if count != 1 or not is_last:
        return loaded
    if reading.totals is None:
        raise Refusal(
            f"{path}, {loaded.place(record)}: the last row starts with {row[at]!r} and looks like "
            "a row of totals. Give --totals drop, or --totals keep if it is data."
        )
    note(f"{path}: left out the row of totals at {loaded.place(record)}.")
    return _without(loaded, last, work)


def _without(loaded: Loaded, condition: str, work: Workspace) -> Loaded:
    """Renumber the other rows, so that the folds are those of a clean file."""
    cells = ", ".join(column.stored for column in loaded.columns)
    records = work.store(
        f"SELECT rowid AS record FROM {loaded.table} WHERE NOT ({condition}) ORDER BY 1"
    )
    table = work.store(f"SELECT {cells} FROM {loaded.table} WHERE NOT ({condition}) ORDER BY rowid")
    work.db.execute(f"DROP TABLE {loaded.table}")

    def place(row: int) -> str:
        return loaded.place(work.first(f"SELECT record FROM {records} WHERE rowid = {row}")[0])

    return replace(loaded, table=table, place=place)
