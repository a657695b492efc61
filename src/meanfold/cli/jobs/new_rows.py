"""Encoding a file of new rows with a fitted encoder, whether the command or Python fitted it."""

import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

import meanfold as mf
from meanfold.cli.files.formats import Format
from meanfold.cli.files.source import Column, Source
from meanfold.cli.jobs.assembly import write_encoded
from meanfold.cli.process.terminal import Refusal, note
from meanfold.cli.process.workspace import Workspace
from meanfold.cli.values import cells
from meanfold.cli.values.kinds import kind_of_type
from meanfold.cli.values.na_words import missing_words, without_words
from meanfold.cli.values.spaces import new_key
from meanfold.cli.values.spelling import as_level, in_sql, is_lost, misfits

_MOST_IN_MEMORY = 2_000_000


def encode_new(
    encoder: mf.TargetEncoder, source: Source, path: Path, to: Format
) -> dict[str, float]:
    """Write the encoded file. Returns, by key, the share that is unseen."""
    layout, unseen = encoder.layout(), Counter[str]()
    rows_of = _reader(layout, source)
    is_timed = any(wanted.is_time for wanted in layout.inputs.values())
    if source.settings.digest == source.digest() and not is_timed:
        note(
            f"{source} holds the training rows, so each encoding contains the row's own "
            "label. To train a model, use the train file that `meanfold encode` writes.",
            "warning",
        )
        warnings.simplefilter("ignore", mf.LeakageWarning)  # which would say the same

    def encode(_: int, part: pa.RecordBatch) -> pa.Table:
        rows = rows_of(part)
        encoded = encoder.transform(rows)
        for key in pa.table(encoder.drift(rows)).to_pylist() if len(part) else ():
            if key["unseen"] is not None:
                unseen[key["key"]] += key["unseen"] * len(part) / source.rows
        return encoded

    write_encoded(source, layout, encode, path, to)
    return dict(unseen)


def drift_of(encoder: mf.TargetEncoder, source: Source, work: Workspace) -> pa.Table:
    """A long file is counted in DuckDB."""
    if not source.rows:
        raise Refusal(f"{source} has a header but no rows.")
    tables = map(_reader(encoder.layout(), source), (part for _, part in source.parts()))
    is_long = source.rows > _MOST_IN_MEMORY
    rows = work.db.table(work.store(tables)) if is_long else pa.concat_tables(tables)
    return pa.table(encoder.drift(rows))


def _reader(layout: mf.Layout, source: Source) -> Callable[[pa.RecordBatch], pa.Table]:
    """From a part of the file to the rows that the encoder takes."""
    values = {name: _as_at_fit(source.column(name), own) for name, own in layout.inputs.items()}
    return lambda part: pa.table({n: read_or_blank(values.get(n), part) for n in layout.places})


def read_or_blank(column: Column | None, part: pa.RecordBatch) -> pa.Array:
    """Columns that the encoder only passes on are blank: the output takes them from the file."""
    return column.of(part) if column else pa.nulls(len(part), pa.bool_())


def _as_at_fit(column: Column, wanted: mf.Input) -> Column:
    """A column, read so that it can match the encoder's levels."""
    kind, is_list = kind_of_type(wanted.type), kind_of_type(column.type) == "list"
    is_text = kind in ("text", "empty") or wanted.sep is not None
    if wanted.is_time:
        return cells.time(column, dates=kind == "date")
    if wanted.has_items and (is_list or wanted.sep is None):
        if is_list and column.source.format.is_typed and not is_text:
            return column
        return cells.lists(
            column, "VARCHAR" if is_text else "DOUBLE" if kind == "number" else "BIGINT"
        )
    if column.type.num_fields and not wanted.type.num_fields:
        raise Refusal(
            f"{column.source}: {column.name!r} holds lists or records, but held single values in "
            "training. Give each row a record of its own, as pandas does with orient='records'."
        )
    if is_text:
        if kind == "text" and wanted.levels is not None:
            return new_key(column, wanted.levels)
        words = missing_words(column.source, wanted.merged)
        return column.map(as_level).map(without_words, words)
    if kind == "date":
        return cells.moments(column)
    if wanted.levels is None:
        return cells.number(column)
    if not column.is_text:
        is_counted = pa.types.is_duration(column.type) and kind == "integer"
        return column.map(pc.cast, pa.int64()) if is_counted else column
    if kind == "other":
        raise Refusal(
            f"{column.name!r} held {wanted.type} in training, which text cannot spell without "
            "doubt. Use Parquet, or train on the column as text."
        )
    unsigned = pa.types.is_unsigned_integer(wanted.type)
    cast = f"TRY_CAST(cell AS {'BOOLEAN' if kind == 'boolean' else 'U' * unsigned + 'BIGINT'})"
    text = cells.known(column)
    lost = text.map(is_lost, in_sql, cast)
    if kind == "boolean":
        lost.forbid("but held true and false in training. Correct it.")
    # Long ids would merge if they went through a float, as "123.0" or a 20-digit one else does.
    elif text.map(misfits, r"[+-]?\d+(\.00?)?").first() or lost.first():
        return cells.number(column, "It held numbers in training; correct it.")
    return text.map(in_sql, cast)
