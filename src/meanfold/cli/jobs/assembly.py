"""Putting a result together: the encoded columns, beside the other columns as they were written.

Columns that pass through never go through the encoder. They come straight from the input file, and
are given a type only where the result's format needs one.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

import meanfold as mf
from meanfold.cli.files.formats import FileFormat
from meanfold.cli.files.input_file import FileColumn, InputFile, folded
from meanfold.cli.files.workbook import is_number_cell
from meanfold.cli.files.writing import write_file
from meanfold.cli.jobs.columns import (
    READ_AS_MISSING,
    column_kind,
    decimal_mark_of_file,
    known_text,
    read_numbers,
    spellings_of,
)
from meanfold.cli.messages import note, showing_progress
from meanfold.cli.values.spelling import as_csv_text, once_each
from meanfold.data.spelled.cells import fits, misfits, null_where
from meanfold.data.spelled.kinds import NUMERIC_KINDS, CellKind
from meanfold.data.spelled.numbers import NUMBER
from meanfold.errors import DataError, listed

OutputsOf = Callable[[int, pa.RecordBatch], pa.Table]
"""A function that takes the number of a first row and some rows, and gives their outputs."""

BATCH_VALUES = 20_000_000
"""The most cells that are encoded and written at once."""

_BYTES_PER_VALUE = 16
"""A value is in memory twice on its way to the file."""

_FORMULA = r"(?s)\s*(=.+|[-+@].*[\pL+*].*)"


def rows_for_encoder(
    part: pa.RecordBatch, names: Iterable[str], inputs: Mapping[str, FileColumn]
) -> pa.Table:
    """Return the columns ``names`` of a part. Those that are not among ``inputs`` are blank.

    A blank is false, not missing, as an encoder may leave out a column without any value.
    """
    blank = pa.repeat(False, len(part))
    return pa.table({name: inputs[name].of(part) if name in inputs else blank for name in names})


def write_encoded(
    file: InputFile, layout: mf.Layout, outputs_of: OutputsOf, path: Path, to: FileFormat
) -> None:
    """Write the encoded rows of an input file to ``path``, in the format ``to``."""
    separator = _separator(file, to)
    has_decimal_commas = _keeps_decimal_commas(file, to, separator)
    arranged = _arranged(file, layout)
    passed = {name: _as_passed(column, to) for name, column in arranged.items() if column}
    if to.family == "delimited":
        _note_formulas(list(arranged), list(passed.values()))
    n_cells = min(BATCH_VALUES, file.work.part_bytes // _BYTES_PER_VALUE)
    n_rows = max(n_cells // len(arranged), 1)

    def result_for(start: int, rows: pa.RecordBatch) -> pa.Table:
        outputs = outputs_of(start, rows)
        columns = {}
        for name in arranged:
            if name in passed:
                columns[name] = passed[name].of(rows)
            else:
                columns[name] = _as_written(outputs[name], decimal_commas=has_decimal_commas)
        return pa.table(columns)

    def tables() -> Iterator[pa.Table]:
        for start, part in file.parts():
            # A part without rows gives a table too, from which the result gets its columns.
            for at in range(0, max(len(part), 1), n_rows):
                yield result_for(start + at, part.slice(at, n_rows))

    json_columns = set(passed) if file.format.family == "json" else set()
    with showing_progress(f"Writing {path.name}"):
        write_file(tables(), path, to, file.work, separator, json_columns)


def _separator(file: InputFile, to: FileFormat) -> str | None:
    """Return the separator of the result, which is the input's if their formats are alike."""
    is_same_family = to.family == file.format.family
    if to.family == "delimited":
        is_tsv = to.ending == "tsv"
        if is_same_family and is_tsv == (file.format.ending == "tsv"):
            return file.separator
        return "\t" if is_tsv else ","
    if to.ending == "json" and is_same_family:  # Such a file may be an array, or lines.
        return file.separator
    return None


def _keeps_decimal_commas(file: InputFile, to: FileFormat, separator: str | None) -> bool:
    """Tell whether the encoded columns get decimal commas, to match the columns that pass."""
    if to.family != "delimited" or file.format.family != "delimited" or separator == ",":
        return False
    return (file.reading.decimal or decimal_mark_of_file(file)) == "comma"


def _as_written(values: pa.ChunkedArray, *, decimal_commas: bool) -> pa.Array:
    """Return an encoded column for the file, in which NaN is missing."""
    numbers = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    numbers = null_where(numbers, pc.is_nan(numbers))
    if not decimal_commas:
        return numbers
    return once_each(numbers, lambda cells: pc.replace_substring(as_csv_text(cells), ".", ","))


def _arranged(file: InputFile, layout: mf.Layout) -> dict[str, FileColumn | None]:
    """Return the result's columns in order: each name, with the input's column or None if encoded.

    The names and the order are the training file's. A column that it did not have stays in its
    place.
    """
    trained = {folded(name): name for name in file.settings.columns if file.find(name)}
    trained_in_order = iter(trained.values())
    encoded = {name for outputs in layout.outputs.values() for name in outputs}
    arranged: list[tuple[str, FileColumn | None]] = []
    for column in file.columns:
        if folded(column.name) not in trained:
            arranged.append((column.name, column))
            continue
        source = next(trained_in_order)
        for name in layout.places.get(source, [source]):
            arranged.append((name, None if name in encoded else file.column(source)))
    arranged += [(name, None) for name in layout.appended]

    counts = Counter(folded(name) for name, _ in arranged)
    clashing = [name for name, _ in arranged if counts[folded(name)] > 1]
    if clashing:
        raise DataError(
            "The result for {file} would have several columns of one name, as case does not "
            "count: {names}.",
            "Rename a column; or is the file encoded already?",
            file=str(file),
            column=clashing[0],
            names=listed(clashing),
        )
    return dict(arranged)


def _as_passed(column: FileColumn, to: FileFormat) -> FileColumn:
    """Return a column that passes through, in the form in which the format ``to`` holds it best."""
    family = column.file.format.family
    if family == "json" and pa.types.is_struct(column.type):
        return column.as_it_came()
    if family in ("json", "workbook") and to.family == family:
        return column.as_it_came()
    if to.family == "delimited":
        if family == "delimited":
            _note_words_among_numbers(column)
        return column
    if column.is_untyped or (family == "workbook" and _may_hide_numbers(column)):
        return _with_type(column)
    return column


def _may_hide_numbers(column: FileColumn) -> bool:
    """Tell whether a sheet's column may be text only because of a few cells, such as ``NA``.

    Digits that were all typed as text are meant so.
    """
    if not column.is_text:
        return False
    if any(is_number.true_count for is_number in column.as_it_came().map(is_number_cell).parts()):
        return True
    return column.map(misfits, r"-?[\d.]+").first_hit() is not None


def _with_type(column: FileColumn) -> FileColumn:
    """Give a text column that is all numbers or booleans that type."""
    kind = _kind_to_write(column)
    if kind == "boolean":
        return known_text(column).map(pc.cast, pa.bool_())
    if kind in NUMERIC_KINDS:
        arrow_type = pa.int64() if kind == "integer" else pa.float64()
        with suppress(DataError):  # The decimal mark is unclear, and the text loses nothing.
            return read_numbers(column).map(lambda cells: cells.cast(arrow_type, safe=False))
    return column


def _kind_to_write(column: FileColumn) -> CellKind:
    """Return the kind that a text column had in the training file if that fits, or else its own."""
    kind = column_kind(column)
    training_kind = column.file.settings.kinds.get(folded(column.name), kind)
    is_wider = training_kind in ("text", "amount") or (kind, training_kind) == ("integer", "number")
    if is_wider or not spellings_of(column).known:
        return training_kind
    return kind


def _note_words_among_numbers(column: FileColumn) -> None:
    """Tell of a word such as ``-`` that is missing to the command, but not to pandas."""
    counts = spellings_of(column)
    if counts.known == counts.written or column_kind(column) not in NUMERIC_KINDS:
        return
    if hit := column.map(misfits, f" *({NUMBER}) *|{READ_AS_MISSING}").first_hit():
        note(
            f"{hit.description} among numbers. It is written as it is, so the column will not read "
            "back as numbers. In Parquet, such cells become missing."
        )


def _note_formulas(names: list[str], passed: list[FileColumn]) -> None:
    """Tell of the first name or cell that a spreadsheet may run.

    The cells stay as they are, since a program that reads the file must find them so.
    """
    risk = (
        "which a spreadsheet may run as a formula. To open the result in one, give --format xlsx."
    )
    at = pc.index(_is_formula(pa.array(names)), True).as_py()
    if at >= 0:
        note(f"A column of the result is named {names[at]!r}, {risk}")
        return
    for column in passed:
        if not column.is_text or column_kind(column) in NUMERIC_KINDS:
            continue
        if hit := column.map(_is_formula).first_hit():
            note(f"{hit.description}, {risk}")
            return


def _is_formula(cells: pa.Array) -> pa.Array:
    is_suspect = fits(cells, _FORMULA)
    if not is_suspect.true_count:
        return is_suspect
    return pc.and_(is_suspect, misfits(cells, NUMBER))  # A number such as -1e5 is no formula.
