"""NumPy and pandas columns, and lists of Python objects, as canonical values.

Arrow takes a column's type from its first objects and bends the rest to it: it would cut datetimes
to dates, and merge naive with zoned ones. So it only gets objects of one kind.
"""

from contextlib import suppress
from datetime import date, datetime, time
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from meanfold.data.values import canonical, from_spelled, is_missing, spell_all, value_type
from meanfold.errors import MeanfoldError

_REFUSALS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError, OverflowError)
_LISTS = (list, set, frozenset, np.ndarray)
_PLAIN = {int, float, bool, type(None)}
_COARSE_TIMES = {"m8[W]", "m8[D]", "m8[h]", "m8[m]", "M8[h]", "M8[m]"}
"""NumPy's units of time that Arrow does not have."""


def from_objects(column: Any) -> pa.Array:
    """Canonical values from a NumPy array, a pandas array or a list."""
    dtype = getattr(column, "dtype", np.dtype(object))
    if dtype.kind == "c":
        raise MeanfoldError("Complex data not supported.")
    if isinstance(dtype, np.dtype) and dtype.str[1:] in _COARSE_TIMES:
        column = column.astype(f"{dtype.kind}8[s]")
    if not isinstance(dtype, np.dtype) or dtype.kind != "O":
        return _infer(column)
    if len(column) and isinstance(column[0], str):
        with suppress(*_REFUSALS):  # text, the usual case, is converted without looking twice
            return pa.array(column, pa.large_string(), from_pandas=True)
    types = set(map(type, column))
    if types <= _PLAIN:
        return _infer(column)
    if any(issubclass(kind, _LISTS) for kind in types):
        return as_lists(column)
    if any(issubclass(kind, tuple | UUID) for kind in types):
        return from_spelled(column)
    if any(issubclass(kind, date | np.datetime64 | np.timedelta64) for kind in types):
        return _times(column)
    return _infer(column)


def _infer(column: Any) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except _REFUSALS:
        return spell_all(column)
    # Arrow would show pandas' intervals and periods as their bare storage.
    opaque = isinstance(value_type(array.type), pa.BaseExtensionType)
    return from_spelled(column) if opaque else canonical(array)


def as_lists(column: Any) -> pa.Array:
    """A list column, in which a cell that is no list is one item, or missing."""
    cells = [
        list(cell) if isinstance(cell, (*_LISTS, tuple)) else [] if is_missing(cell) else [cell]
        for cell in column
    ]
    offsets = np.cumsum([0, *map(len, cells)])
    items = [None if isinstance(item, str) and not item else item for c in cells for item in c]
    return pa.LargeListArray.from_arrays(offsets, from_objects(items))


def _times(column: Any) -> pa.Array:
    cells = [None if is_missing(cell) else _plain_time(cell) for cell in column]
    kinds = {(type(c), getattr(c, "tzinfo", None) is None) for c in cells if c is not None}
    if len(kinds) > 1:
        cells = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
        known = [cell for cell in cells if cell is not None]
        if (
            not all(isinstance(c, datetime) for c in known)
            or len({not c.tzinfo for c in known}) > 1
        ):
            return spell_all(cells)
    return _infer(cells)


def _plain_time(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.astype(f"{cell.dtype.kind}8[us]").item()
    return cell


def as_column(value: Any) -> pa.Array:
    """One value as a column of one row."""
    return from_objects(np.array([value]) if isinstance(value, np.generic) else [value])
