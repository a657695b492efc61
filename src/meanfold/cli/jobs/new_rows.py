"""Applying a fitted encoder to a file of new rows, whether the command or Python fitted it.

The encoder's `Layout` says which columns it reads, and what they held at the fit. Each is read as
that again, so that its cells can match the levels.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import meanfold as mf
from meanfold.cli.files.formats import FileFormat
from meanfold.cli.files.input_file import FileColumn, InputFile, folded
from meanfold.cli.jobs.assembly import rows_for_encoder, write_encoded
from meanfold.cli.jobs.columns import (
    known_text,
    read_lists,
    read_moments,
    read_numbers,
    read_time_column,
)
from meanfold.cli.jobs.levels import read_new_levels, without_words, words_for_missing
from meanfold.cli.messages import note
from meanfold.cli.values.spelling import as_level_text, in_sql, is_lost
from meanfold.data.spelled.cells import misfits
from meanfold.data.spelled.kinds import declared_kind
from meanfold.errors import DataError

_MOST_IN_MEMORY = 2_000_000
"""The drift of a file with more rows than this is counted in DuckDB."""

_WHOLE_NUMBER = r"[+-]?\d+(\.00?)?"


def encode_file(
    encoder: mf.TargetEncoder, file: InputFile, path: Path, file_format: FileFormat
) -> dict[str, float]:
    """Write the encoded file to ``path``. Return for each key the share of rows that are unseen."""
    layout = encoder.layout()
    rows_of = _row_reader(layout, file)
    unseen: dict[str, float] = defaultdict(float)

    def outputs_of(_: int, part: pa.RecordBatch) -> pa.Table:
        rows = rows_of(part)
        encoded = encoder.transform(rows)
        if len(part):
            for key in pa.table(encoder.drift(rows)).to_pylist():
                if key["unseen"] is not None:
                    unseen[key["key"]] += key["unseen"] * len(part) / file.n_rows
        return encoded

    with _warning_of_training_rows(layout, file):
        write_encoded(file, layout, outputs_of, path, file_format)
    return dict(unseen)


def drift_of_file(encoder: mf.TargetEncoder, file: InputFile) -> pa.Table:
    """Return the encoder's ``drift`` for the rows of a file."""
    file.require_rows()
    rows_of = _row_reader(encoder.layout(), file)
    tables = (rows_of(part) for _, part in file.parts())
    if file.n_rows > _MOST_IN_MEMORY:
        rows = file.work.db.table(file.work.store(tables))
    else:
        rows = pa.concat_tables(tables)
    return pa.table(encoder.drift(rows))


@contextmanager
def _warning_of_training_rows(layout: mf.Layout, file: InputFile) -> Iterator[None]:
    """Warn if the file is the training file, or if the encoder meets training rows in the block.

    Under --time neither is a leak. The encoder's own `LeakageWarning` speaks of its methods, so it
    is put in the words of the command.
    """
    remedy = "To train a model, use the train file that `meanfold encode` writes."
    show_other = warnings.showwarning

    def show(message: Warning | str, *details: Any) -> None:
        if isinstance(message, mf.LeakageWarning):
            note(
                f"{file} holds rows that the encoder was fitted on, so their encodings contain "
                "their own labels, and a model trained or scored on them looks better than it is. "
                f"{remedy}",
                "warning",
            )
        else:
            show_other(message, *details)

    has_time = any(fitted.is_time for fitted in layout.inputs.values())
    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        if not has_time and file.settings.digest == file.digest():
            note(
                f"{file} holds the training rows, so each encoding contains the row's own label. "
                f"{remedy}",
                "warning",
            )
            warnings.simplefilter("ignore", mf.LeakageWarning)  # It would only say the same.
        yield


def _row_reader(layout: mf.Layout, file: InputFile) -> Callable[[pa.RecordBatch], pa.Table]:
    """Return the function from a part of the file to the rows that the encoder takes."""
    inputs = {name: _as_at_fit(file.column(name), fitted) for name, fitted in layout.inputs.items()}
    return lambda part: rows_for_encoder(part, layout.places, inputs)


def _as_at_fit(column: FileColumn, fitted: mf.Input) -> FileColumn:
    """Read a column as the kind of values that it held at the fit."""
    kind = declared_kind(fitted.type)
    if fitted.is_time:
        return read_time_column(column, as_dates=kind == "date")
    # If the command read the dates of the training file, it reads them again.
    if fitted.is_spelled and folded(column.name) not in column.file.settings.date_formats:
        return column
    is_list = declared_kind(column.type) == "list"
    if fitted.has_items and (is_list or fitted.sep is None):
        return _as_lists(column, fitted)
    if column.type.num_fields and not fitted.type.num_fields:
        raise DataError(
            "{file}: {column!r} holds lists or records, but held single values in training.",
            "Give each row a record of its own, as pandas does with orient='records'.",
            file=str(column.file),
            column=column.name,
        )
    if kind == "text" and fitted.levels is not None:
        return read_new_levels(column, fitted.levels)
    if _was_text(fitted):
        words = words_for_missing(column.file, fitted.merged)
        return column.map(as_level_text).map(without_words, words)
    if kind == "date":
        return read_moments(column)
    if fitted.levels is None:
        return read_numbers(column)
    if column.is_text:
        return _as_typed_levels(column, fitted.type)
    if kind == "integer" and pa.types.is_duration(column.type):
        return column.map(pc.cast, pa.int64())  # The levels of durations are counts of their unit.
    return column


def _was_text(fitted: mf.Input) -> bool:
    """Tell whether the values or the items were text. A column that was empty counts as text."""
    return declared_kind(fitted.type) in ("text", "empty") or fitted.sep is not None


def _as_lists(column: FileColumn, fitted: mf.Input) -> FileColumn:
    if _was_text(fitted):
        return read_lists(column, "VARCHAR")
    if declared_kind(column.type) == "list" and column.file.format.is_typed:
        return column
    return read_lists(column, "DOUBLE" if declared_kind(fitted.type) == "number" else "BIGINT")


def _as_typed_levels(column: FileColumn, level_type: pa.DataType) -> FileColumn:
    """Read text as levels that were booleans or numbers at the fit."""
    kind = declared_kind(level_type)
    if kind == "other":
        raise DataError(
            "{column!r} held {type} in training, which text cannot spell without doubt.",
            "Use Parquet, or train on the column as text.",
            column=column.name,
            type=str(level_type),
        )
    text = known_text(column)
    if kind == "boolean":
        cast = "TRY_CAST(cell AS BOOLEAN)"
        text.map(is_lost, in_sql, cast).forbid(
            "{cell}, but held true and false in training.", "Correct it."
        )
        return text.map(in_sql, cast)
    # Whole numbers are cast straight to integers. `read_numbers` would make floats of "123.0" and
    # of 20 digits, in which long ids would merge.
    sql_type = "UBIGINT" if pa.types.is_unsigned_integer(level_type) else "BIGINT"
    cast = f"TRY_CAST(cell AS {sql_type})"
    if text.map(misfits, _WHOLE_NUMBER).first_hit() or text.map(is_lost, in_sql, cast).first_hit():
        return read_numbers(column, "It held numbers in training; correct it.")
    return text.map(in_sql, cast)
