"""Making an `InputFile` of a path: the steps that follow the reader of each format.

The rows are given their usual types, and are gathered into parts. CSV files and workbooks are
edited by hand, so they are also searched for empty rows, a repeated header and a row of totals.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.columnar import read_columnar
from meanfold.cli.files.delimited import read_delimited
from meanfold.cli.files.formats import Family, input_format, unpacked
from meanfold.cli.files.input_file import (
    PLACE,
    FileColumn,
    FileContent,
    InputFile,
    ReadSettings,
    folded,
    stored_name,
    tidy_name,
)
from meanfold.cli.files.json_records import read_json
from meanfold.cli.files.workbook import read_workbook
from meanfold.cli.messages import counted, note, showing_progress
from meanfold.cli.options import ReadOptions
from meanfold.cli.values.spelling import as_csv_text, is_blank, usual_type
from meanfold.cli.workspace import Workspace
from meanfold.data.spelled.cells import fits
from meanfold.errors import DataError

_READERS: dict[Family, Callable[[InputFile], FileContent]] = {
    "delimited": read_delimited,
    "workbook": read_workbook,
    "json": read_json,
    "parquet": read_columnar,
    "feather": read_columnar,
}
_WORD_FOR_TOTAL = r"(?i)\s*(grand total|totals?|totale|sum|summe|gesamt|somme|итого|合计|合計):?\s*"


def read_file(
    path: Path,
    reading: ReadOptions,
    work: Workspace,
    settings: ReadSettings,
    *,
    wanted: Sequence[str],
    labels: Sequence[str] = (),
) -> InputFile:
    """Read a whole file, in one pass. The arguments become the fields of the `InputFile`."""
    file_format = input_format(path, reading.input_format)
    with showing_progress(f"Reading {path}"):
        plain = unpacked(path, file_format, work)
        file = InputFile(path, plain, file_format, reading, work, settings, wanted, labels)
        content = _READERS[file_format.family](file)
        file.place_of = content.place_of
        file.separator = content.separator

        blocks = _with_usual_types(content.blocks)
        # In a file of one column, an empty row is a missing value, and a title is just a value.
        may_have_other_rows = file_format.is_grid and len(content.names) > 1
        if may_have_other_rows:
            blocks = _only_data_rows(file, content.names, blocks)
        _store_parts(file, blocks)
        file.columns = _named_columns(file, content)
        if may_have_other_rows and file.n_rows and reading.totals != "keep":
            _drop_totals(file)
    return file


def _with_usual_types(blocks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Give each column its `usual_type`, and number the rows unless they know their place."""
    start = 0
    for block in blocks:
        if PLACE not in block.column_names:
            block = block.append_column(PLACE, pa.array(np.arange(start, start + len(block))))
        start += len(block)
        for at, field in enumerate(block.schema):
            if pa.types.is_dictionary(field.type):  # A cast cannot decode records, as of pd.cut.
                decoded = block[at].combine_chunks().dictionary_decode()
                block = block.set_column(at, field.name, decoded)
        yield block.cast(pa.schema((field.name, usual_type(field.type)) for field in block.schema))


def _store_parts(file: InputFile, blocks: Iterable[pa.Table]) -> None:
    """Gather blocks into parts. If one part does not hold them all, every part goes to disk."""
    gathered: list[pa.Table] = []
    n_bytes = 0
    for block in blocks:
        if n_bytes > file.work.part_bytes:
            _store_part(file, gathered, on_disk=True)
            n_bytes = 0
        gathered.append(block)
        n_bytes += block.nbytes
    _store_part(file, gathered, on_disk=bool(file.stored_parts))


def _store_part(file: InputFile, blocks: list[pa.Table], *, on_disk: bool) -> None:
    """Add the blocks to the file as a part, and empty the list to free their memory."""
    table = pa.concat_tables(blocks).combine_chunks()
    blocks.clear()
    file.n_rows += len(table)
    parts = table.to_batches()
    if not parts:
        parts = [pa.record_batch([pa.nulls(0, field.type) for field in table.schema], table.schema)]
    for part in parts:
        if on_disk:
            path = file.work.new_file()
            with pa.ipc.new_file(str(path), part.schema) as writer:
                writer.write_batch(part)
            file.stored_parts.append(path)
        else:
            file.stored_parts.append(part)


def _only_data_rows(
    file: InputFile, names: Sequence[str], blocks: Iterable[pa.Table]
) -> Iterator[pa.Table]:
    """Leave out empty rows, with a note, and refuse a repeated header."""
    n_empty = 0
    first_empty = 0
    for block in blocks:
        if file.reading.has_header:
            _require_no_header(file, names, block)
        is_empty = _true_in_all(is_blank(block[stored_name(at)]) for at in range(len(names)))
        if is_empty is not None:
            places = block[PLACE].filter(is_empty)
            if not n_empty:
                first_empty = places[0].as_py()
            n_empty += len(places)
            block = block.filter(pc.invert(is_empty))
        yield block
    if n_empty:
        empty_rows = counted(n_empty, "empty row")
        note(f"{file}: left out {empty_rows}, from {file.place_of(first_empty)} on.")


def _require_no_header(file: InputFile, names: Sequence[str], block: pa.Table) -> None:
    """Refuse a row that repeats the names of the columns, as it would pass for data."""
    named = [at for at, name in enumerate(names) if name.strip()]
    if len(named) < 2:
        return
    is_header = _true_in_all(_is_name(block[stored_name(at)], names[at]) for at in reversed(named))
    if is_header is not None:
        raise DataError(
            "{file}, {place}: the header is repeated, as where files were joined.",
            "Remove it.",
            file=str(file),
            place=file.place_of(block[PLACE].filter(is_header)[0].as_py()),
        )


def _is_name(cells: pa.ChunkedArray, name: str) -> pa.Array:
    trimmed = pc.utf8_trim(as_csv_text(cells.combine_chunks()), " \xa0\ufeff")
    return pc.equal(trimmed, name.strip())


def _true_in_all(masks: Iterable[pa.Array]) -> pa.Array | None:
    """Return which rows are true in every mask, or None if no row is.

    The first mask usually settles that, and the others are then not computed.
    """
    rows = None
    for mask in masks:
        rows = mask if rows is None else pc.and_(rows, mask)
        if not pc.any(rows).as_py():
            return None
    return rows


def _named_columns(file: InputFile, content: FileContent) -> list[FileColumn]:
    """Return the columns under tidy names, which must all differ."""
    columns: dict[str, FileColumn] = {}
    _, part = next(file.parts())
    for at, written in enumerate(content.names):
        name = tidy_name(written)
        column = FileColumn(
            file,
            name or f"column{at + 1}",
            stored_name(at),
            part[stored_name(at)].type,
            is_untyped=written in content.untyped,
        )
        if not name and not column.map(is_blank).map(pc.invert).first_hit():
            continue  # A column with neither a name nor values is only a stray separator.
        if earlier := columns.get(folded(column.name)):
            raise DataError(
                "{file} has two columns of one name, {column!r} and {other!r} (column {number}); "
                "case and spaces do not count.",
                "Rename one.",
                file=str(file),
                column=earlier.name,
                other=written,
                number=at + 1,
            )
        columns[folded(column.name)] = column
    if not columns:
        raise file.empty_error()
    return list(columns.values())


def _drop_totals(file: InputFile) -> None:
    """Leave out a last row of sums, which would pass for one more row with a huge target."""
    *_, last_row = (part[-1:] for _, part in file.parts() if len(part))
    first_filled = next(
        column for column in file.columns if not is_blank(column.of(last_row)).true_count
    )
    if not first_filled.is_text:
        return
    says_total = first_filled.map(fits, _WORD_FOR_TOTAL)
    if not says_total.of(last_row).true_count:
        return
    hit = says_total.first_hit()
    if hit is None or hit.n_rows > 1:  # If other rows say so too, the word is a level.
        return
    place = file.place_of(last_row[PLACE][0].as_py())
    if file.reading.totals is None:
        raise DataError(
            "{file}, {place}: the last row starts with {word!r} and looks like a row of totals.",
            "Give --totals drop, or --totals keep if it is data.",
            file=str(file),
            place=place,
            word=hit.cell,
        )
    note(f"{file}, {place}: left out the row of totals.")
    file.n_rows -= 1
