"""Finding the copies among a file's rows, by the library's own test."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from meanfold.cli.files.source import Column
from meanfold.cli.process.terminal import note
from meanfold.cli.values.spelling import as_text
from meanfold.schemes.copies import Rows, copies_among

_BYTES_PER_ROW = 64
"""One column of text at a time, and a few numbers."""


def copies_in(
    columns: Sequence[Column], keys: Collection[str], labels: Column
) -> np.ndarray | None:
    """A number for each row that it shares with its copies, or None if there seem to be none."""
    source = labels.source
    if source.rows * _BYTES_PER_ROW > source.work.memory:
        note(
            f"{source} is too large to look for copies of rows within --memory-limit. If it was "
            "oversampled, raise that, or give --group."
        )
        return None
    columns = [column for column in columns if not pa.types.is_nested(column.type)]
    table = Rows(
        source.rows,
        columns=[partial(_cells, column) for column in columns],
        labels=[partial(_cells, labels)],
        keys={place for place, column in enumerate(columns) if column.name in keys},
    )
    return copies_among(table)


def _cells(column: Column, rows: np.ndarray | None) -> pa.Array:
    pieces = []
    for start, part in column.source.parts():
        if rows is not None:
            first, stop = np.searchsorted(rows, [start, start + len(part)])
            part = part.select([column.stored]).take(rows[first:stop] - start)
        pieces.append(as_text(column.of(part)))
    return pa.concat_arrays(pieces)
