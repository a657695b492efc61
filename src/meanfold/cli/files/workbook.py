"""One sheet of an xlsx workbook."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import pyarrow as pa

from meanfold.cli.files.header import HEAD_ROWS, filled, find_header, matches, note_title
from meanfold.cli.files.source import Column, Loaded
from meanfold.cli.options import Reading
from meanfold.cli.process.terminal import Refusal, note
from meanfold.cli.process.workspace import Workspace
from meanfold.errors import choices, listed

_ERRORS = {"Div0": "#DIV/0!", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!"}
_ERRORS |= {"Ref": "#REF!", "Value": "#VALUE!"}


def read_workbook(path: Path, reading: Reading, wanted: Collection[str], work: Workspace) -> Loaded:
    try:
        book = fastexcel.read_excel(path)
        sheet, head, at = _find_table(book, path, reading, wanted)
        note_title(path, head[:at] if reading.skip is None else [], f"row {at + 1}")
        table, columns = _load(book, sheet, head[at], at + 1, work)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0].rpartition("error: ")[2]
        raise Refusal(f"{path} cannot be read as an xlsx workbook ({cause}).") from error
    return Loaded(table, columns, lambda record: f"row {at + 2 + record}")


def _find_table(
    book: fastexcel.ExcelReader, path: Path, reading: Reading, wanted: Collection[str]
) -> tuple[str, list[list[str]], int]:
    """The sheet that names the wanted columns, its first rows, and the index of its header."""
    if reading.sheet is not None and reading.sheet not in book.sheet_names:
        available = choices(reading.sheet, book.sheet_names)
        raise Refusal(f"{path} has no sheet {reading.sheet!r}. {available}")
    found = {}
    for sheet in book.sheet_names if reading.sheet is None else [reading.sheet]:
        depth = HEAD_ROWS + (reading.skip or 0)
        cells = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=depth, dtypes="string")
        head = [[cell or "" for cell in row.values()] for row in cells.to_arrow().to_pylist()]
        if any(map(filled, head[reading.skip :])):
            at = find_header(head, wanted) if reading.skip is None else reading.skip
            found[sheet] = (matches(head[at], wanted), head, at)
    if not found:
        raise Refusal(f"{path} is empty{' below --skip' if reading.skip else ''}.")
    most = max(named for named, _, _ in found.values())
    best = [sheet for sheet in found if found[sheet][0] == most]
    if most and len(best) > 1:
        raise Refusal(f"{path} has such a table on the sheets {listed(best)}. Choose with --sheet.")
    if len(found) > 1:
        note(f"{path}: read the sheet {best[0]!r} only.")
    return best[0], *found[best[0]][1:]


def _load(
    book: fastexcel.ExcelReader, sheet: str, names: list[str], skip: int, work: Workspace
) -> tuple[str, list[Column]]:
    """Load the cells below the header. A column has a type if all its cells have it.

    fastexcel turns cells that do not fit a column's type into nulls, and rounds numbers that it
    turns into text. So the sheet is read in each type, and the readings are compared.
    """
    read = partial(book.load_sheet, sheet, header_row=None, skip_rows=skip)
    texts = _texts(read(dtypes="string"))
    numbers, times = read(dtypes="float").to_arrow(), read(dtypes="datetime").to_arrow()
    # Text such as "00123" is read as a float too; only the guessed type tells it from a number.
    numeric = [at for at, text in enumerate(texts) if _is_all(numbers.column(at), text)]
    # A list of indices would count from column A, not from the table's first column.
    guesses = read(use_columns=lambda column: column.index in numeric, schema_sample_rows=None)
    guessed = {column.index: column.dtype for column in guesses.selected_columns}

    cells: dict[str, pa.Array] = {}
    parts = []
    for at, text in enumerate(texts):
        number, time = numbers.column(at), times.column(at)
        cells |= {f"text{at}": text, f"number{at}": number, f"time{at}": time}
        if guessed.get(at) == "boolean":
            part = f"CAST(number{at} AS BOOLEAN)"
        elif guessed.get(at) in ("int", "float"):
            values = number.drop_null().to_numpy()
            whole = ((values == values.round()) & (abs(values) < 2**63)).all()
            part = f"CAST(number{at} AS {'BIGINT' if whole else 'DOUBLE'})"
        elif _is_all(time, text) and number.null_count == len(number):
            part = f"CAST(time{at} AS {_time_type(time.drop_null().to_numpy())})"
        else:
            rounded = f"TRY_CAST(text{at} AS DOUBLE) <> number{at}"
            part = f"CASE WHEN {rounded} THEN CAST(number{at} AS VARCHAR) ELSE text{at} END"
        parts.append(f"{part} AS c{at}")
    with work.visiting(pa.table(cells)) as view:
        table = work.store(f"SELECT {', '.join(parts)} FROM {view}")
    types = work.db.table(table).types
    return table, [Column(name, f"c{at}", str(types[at])) for at, name in enumerate(names)]


def _texts(sheet: fastexcel.ExcelSheet) -> list[pa.Array]:
    """Every cell as text, and a formula's error as the sheet shows it."""
    batch, errors = sheet.to_arrow_with_errors()
    texts = list(batch.columns)
    mended: dict[int, list[str | None]] = {}
    for error in errors.errors if errors else []:
        row, at = error.offset_position
        if at not in mended:
            mended[at] = texts[at].to_pylist()
        mended[at][row] = _ERRORS.get(error.detail.rpartition("(")[2].partition(")")[0], "#N/A")
    return [pa.array(mended[at]) if at in mended else text for at, text in enumerate(texts)]


def _is_all(typed: pa.Array, text: pa.Array) -> bool:
    return bool(typed.null_count == text.null_count < len(text))


def _time_type(moments: np.ndarray) -> str:
    if (moments < np.datetime64("1900-01-01")).all():  # how a sheet holds a time of day
        return "TIME"
    return "DATE" if (moments == moments.astype("datetime64[D]")).all() else "TIMESTAMP"
