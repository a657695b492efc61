"""Refusing an `Aggregator` of the target, which would show rows their own labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.frames import Frame, read_frame, read_vector
from meanfold.data.values import Kind, decoded, kind_of, to_floats
from meanfold.errors import ParameterError
from meanfold.plan.aggregates import AggregatePlan, names_of

_FEWEST_ROWS = 10
"""Fewer labels than this can equal a column by chance."""


def require_no_target(plan: AggregatePlan, of: Any, y: Any, frame: Frame | None) -> None:
    """``of`` and ``y`` are as the user gave them. Rows that are not in memory have no ``frame``."""
    read = [*plan.sources, *(key.of for key in plan.keys if key.of), *names_of(of, plan.columns)]
    targets = [name for name in _names_in(y, plan.columns) if name in read]
    # scikit-learn's checks of an estimator take the labels from a column of their array.
    if frame is not None and frame.library != "numpy":
        for label, labels in _vectors_in(y, frame.n_rows):
            by_values = frame.n_rows >= _FEWEST_ROWS
            for name in dict.fromkeys(name for name in read if by_values or name == label):
                if _same(frame.column(name), labels) and len(labels.unique()) > 1:
                    targets.append(name)
    if targets:
        raise ParameterError(
            "Column {column!r} is the target, and an Aggregator has no folds to keep a row from "
            "its own label.",
            "Use TargetEncoder for statistics of the target, with cv=Past(...) for earlier rows.",
            column=targets[0],
        )


def _names_in(y: Any, columns: Sequence[str]) -> list[str]:
    given = y if isinstance(y, list | tuple) else [y]
    if all(isinstance(name, str) and name in columns for name in given):
        return list(given)
    return []


def _vectors_in(y: Any, n_rows: int) -> Iterator[tuple[str | None, pa.Array]]:
    """Each vector of labels that has a value for every row, and its name."""
    if isinstance(y, str) or not hasattr(y, "__len__") or len(y) != n_rows:
        return
    if len(getattr(y, "shape", ())) == 2:
        table = read_frame(y)
        yield from ((name, table.column(name)) for name in table.names)
    else:
        yield getattr(y, "name", None), read_vector(list(y) if isinstance(y, tuple) else y)


def _same(column: pa.Array, labels: pa.Array) -> bool:
    if kind_of(column.type) == kind_of(labels.type) == Kind.NUMBER:
        return bool(np.array_equal(to_floats(column), to_floats(labels), equal_nan=True))
    if kind_of(column.type) == kind_of(labels.type) == Kind.TEXT:
        return bool(decoded(column).cast(pa.large_string()).equals(labels.cast(pa.large_string())))
    return False
