"""Cutting and joining tables in the user's library, without copying columns where it allows."""

import sys
from collections.abc import Collection, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.frames import Frame
from meanfold.plan.outputs import Plan


def blanked(frame: Frame, names: Collection[str]) -> Any:
    """Return the table with zeros in some columns, which keep their positions but tell nothing."""
    names = [name for name in names if name in frame.position]
    positions = [frame.position[name] for name in names]
    if not names:
        return frame.native
    if frame.library == "numpy":
        array = frame.native.copy()
        array[:, positions] = 0.0
        return array
    if frame.library == "pandas":
        table = frame.native.copy(deep=False)
        for position in positions:
            table.isetitem(position, np.zeros(frame.n_rows))
        return table
    native = pa.table(frame.native) if frame.library == "pyarrow" else frame.native
    zeros = {str(frame.labels[position]): nw.lit(0.0) for position in positions}
    return nw.from_native(native, eager_only=True).with_columns(**zeros).to_native()


def new_columns(result: Any, plan: Plan, frame: Frame) -> Any:
    """Return a part's result without the columns that ``keep`` has left in it."""
    if len(plan.order) == len(plan.encoded):
        return result
    positions = [place for place, name in enumerate(plan.order) if name in plan.encoded]
    if frame.library == "pandas":
        return result.iloc[:, positions]
    if frame.library == "pyarrow":
        return result.select(positions)
    if frame.library == "numpy":  # Beside text, the numbers are objects.
        return result[:, positions].astype(plan.options.dtype)
    return result[:, positions]


def side_by_side(tables: Sequence[Any], names: Sequence[str], frame: Frame) -> Any:
    """Join tables that were made of the rows in ``frame``. ``names`` are those of all columns."""
    if frame.library == "numpy":
        return np.hstack(tables)
    if frame.library == "pyarrow":
        return pa.table([column for table in tables for column in table.columns], list(names))
    if frame.library == "polars":
        columns = [column for table in tables for column in table.get_columns()]
        return sys.modules["polars"].DataFrame(columns)
    result = sys.modules["pandas"].concat(tables, axis=1)
    # Labels that are not text survive unless they would stand beside new, textual ones.
    if result.columns.nlevels == 1 and not all(name in frame.position for name in names):
        result.columns = list(names)
    return result
