"""NumPy and pandas columns, and lists of Python objects, as canonical values.

Arrow takes a column's type from its first objects and bends the rest to it: it would cut datetimes
to dates, and merge naive with zoned ones. So it only gets objects of one kind.
"""

from contextlib import suppress
from datetime import date, datetime, time
from itertools import chain, repeat
from operator import attrgetter, is_
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import (
    canonical,
    is_missing,
    mostly_repeat,
    spell_all,
    text_or_mixed,
    uuid_texts,
    value_type,
)
from meanfold.errors import DataError

_ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError, OverflowError)
"""What Arrow raises for objects that it cannot put into one column."""
_LISTS = (list, set, frozenset, np.ndarray)
_HOLD_ITEMS = (*_LISTS, tuple)
_PLAIN = {int, float, bool, type(None)}
_MAY_BE_MISSING = {"NoneType", "float", "NAType", "NaTType"}
"""The types of missing values. They go by name, because pandas may not be installed."""
_ROWS_GLANCED_AT = 10_000
"""So many evenly spaced rows show whether a column's rows share their objects."""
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
    if isinstance(column, np.ndarray) and _shares_objects(column):
        addresses = pa.array(_addresses(column)).dictionary_encode()
        row_of_object = np.empty(len(addresses.dictionary), np.int32)
        row_of_object[addresses.indices.to_numpy()] = np.arange(len(column), dtype=np.int32)
        return _by_their_types(column.take(row_of_object)).take(addresses.indices)
    return _by_their_types(column)


def _addresses(objects: np.ndarray) -> Integers:
    """Return a number for each row that is the same only where rows hold the very same object."""
    return np.frombuffer(objects.tobytes(), np.uintp)


def _shares_objects(objects: np.ndarray) -> bool:
    """Whether most rows hold an object that other rows hold too, as after a merge or a ``map``.

    It is then less work to convert each object once.
    """
    if len(objects) < 2 * _ROWS_GLANCED_AT:
        return False
    glance = _addresses(objects[:: len(objects) // _ROWS_GLANCED_AT])
    return mostly_repeat(pa.array(glance))


def _by_their_types(column: Any) -> pa.Array:
    """Convert a list or an array of objects that are not all text."""
    types = set(map(type, column))
    if types <= _PLAIN:
        return _infer(column)
    if any(issubclass(type_, _LISTS) for type_ in types):
        return as_lists(column)
    if (values := _of_one_class(column, types)) is not None:
        return values
    if any(issubclass(type_, tuple | UUID) for type_ in types):
        return text_or_mixed(column)
    if any(issubclass(type_, date | np.datetime64 | np.timedelta64) for type_ in types):
        return _times(column)
    return _infer(column)


def _of_one_class(column: Any, types: set[type]) -> pa.Array | None:
    """Convert dates, datetimes or UUIDs that have one class, without Python code for each row.

    Missing values may stand between them. For any other column, the result is None.
    """
    classes = [type_ for type_ in types if type_.__name__ not in _MAY_BE_MISSING]
    if len(classes) != 1 or not (classes[0] is UUID or issubclass(classes[0], date)):
        return None
    [class_] = classes
    if len(types) > 1:
        is_present = np.fromiter(map(is_, map(type, column), repeat(class_)), bool, len(column))
        objects = np.fromiter(column, object, len(column))
        if not all(map(is_missing, objects[~is_present])):
            return None
        values = _of_one_class(objects[is_present], {class_})
        places = pa.array(is_present.cumsum() - 1, mask=~is_present)
        return None if values is None else values.take(places)
    if class_ is UUID:
        numbers = map(attrgetter("int"), column)
        data = np.fromiter(map(int.to_bytes, numbers, repeat(16)), "V16", len(column))
        ids = pa.Array.from_buffers(pa.binary(16), len(column), [None, pa.py_buffer(data)])
        return uuid_texts(ids)
    if class_ is date:
        return pa.array(column, pa.date32())
    if issubclass(class_, datetime):
        is_naive = set(map(is_, map(attrgetter("tzinfo"), column), repeat(None)))
        if len(is_naive) == 1:
            return _infer(column)
    return None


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
    cells = [cell if isinstance(cell, _HOLD_ITEMS) else _as_list(cell) for cell in column]
    offsets = np.cumsum([0, *map(len, cells)])
    items = [
        None if isinstance(item, str) and not item else item for item in chain.from_iterable(cells)
    ]
    return pa.LargeListArray.from_arrays(offsets, from_objects(items))


def _as_list(cell: Any) -> list[Any]:
    """Return the items of a cell that is no list: itself or, if it is missing, none."""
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
