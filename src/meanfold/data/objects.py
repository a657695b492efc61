"""NumPy and pandas columns, and lists of Python objects, as canonical values.

Arrow takes a column's type from its first objects and bends the rest to it: it would cut datetimes
to dates, and merge naive with zoned ones. So it only gets objects of one kind.
"""

from contextlib import suppress
from datetime import date, datetime, time
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from meanfold.data.values import canonical, is_missing, spell_all, text_or_mixed, value_type
from meanfold.errors import DataError

_ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError, OverflowError)
"""What Arrow raises for objects that it cannot put into one column."""
_LISTS = (list, set, frozenset, np.ndarray)
_PLAIN = {int, float, bool, type(None)}
_COARSE_TIMES = {"m8[W]", "m8[D]", "m8[h]", "m8[m]", "M8[h]", "M8[m]"}
"""NumPy's units of time that Arrow does not have."""


def from_objects(column: Any) -> pa.Array:
    """Convert a NumPy array, a pandas array or a list to canonical values."""
    dtype = getattr(column, "dtype", np.dtype(object))
    if dtype.kind == "c":
        raise DataError("Complex data not supported.", "Convert it to real numbers or to text.")
    if isinstance(dtype, np.dtype) and dtype.str[1:] in _COARSE_TIMES:
        column = column.astype(f"{dtype.kind}8[s]")
    if not isinstance(dtype, np.dtype) or dtype.kind != "O":
        return _infer(column)
    if len(column) and isinstance(column[0], str):
        # Text is the usual case, so it is tried before the type of every object is looked at.
        with suppress(*_ARROW_ERRORS):
            return pa.array(column, pa.large_string(), from_pandas=True)
    types = set(map(type, column))
    if types <= _PLAIN:
        return _infer(column)
    if any(issubclass(type_, _LISTS) for type_ in types):
        return as_lists(column)
    if any(issubclass(type_, tuple | UUID) for type_ in types):
        return text_or_mixed(column)
    if any(issubclass(type_, date | np.datetime64 | np.timedelta64) for type_ in types):
        return _times(column)
    return _infer(column)


def _infer(column: Any) -> pa.Array:
    """Let Arrow choose the type. If it finds none, the values are mixed."""
    try:
        array = pa.array(column, from_pandas=True)
    except _ARROW_ERRORS:
        return spell_all(column)
    # Arrow would show pandas' intervals and periods as their bare storage.
    opaque = isinstance(value_type(array.type), pa.BaseExtensionType)
    return text_or_mixed(column) if opaque else canonical(array)


def as_lists(column: Any) -> pa.Array:
    """Convert objects to a column of lists, in which empty text is a missing item."""
    cells = [_as_list(cell) for cell in column]
    offsets = np.cumsum([0, *map(len, cells)])
    items = [
        None if isinstance(item, str) and not item else item for item in chain.from_iterable(cells)
    ]
    return pa.LargeListArray.from_arrays(offsets, from_objects(items))


def _as_list(cell: Any) -> list[Any]:
    """Return a cell's items. A cell that is no list is one item or, if it is missing, none."""
    if isinstance(cell, (*_LISTS, tuple)):
        return list(cell)
    return [] if is_missing(cell) else [cell]


def _times(column: Any) -> pa.Array:
    """Convert objects among which are dates, datetimes or durations.

    Dates beside datetimes count as midnight. Any other mixture, such as datetimes with and without
    a zone, gives mixed values.
    """
    cells = [None if is_missing(cell) else _plain_time(cell) for cell in column]
    sorts = {(type(cell), _has_zone(cell)) for cell in cells if cell is not None}
    if len(sorts) <= 1:
        return _infer(cells)
    cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    all_are_dates = all(issubclass(type_, date) for type_, _ in sorts)
    zones_agree = len({has_zone for _, has_zone in sorts}) == 1
    return _infer(cells) if all_are_dates and zones_agree else spell_all(cells)


def _has_zone(cell: object) -> bool:
    return getattr(cell, "tzinfo", None) is not None


def _plain_time(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.astype(f"{cell.dtype.kind}8[us]").item()
    return cell


def as_column(value: Any) -> pa.Array:
    """Convert one value to a column of one row."""
    return from_objects(np.array([value]) if isinstance(value, np.generic) else [value])
