"""Checking and typing the values of one event, at the moment when it is observed.

Observed events become columns only later, such as for ``save``. Whatever passes here goes into one
Arrow column with every other value that passed, so that later step cannot fail.
"""

import math
import sys
from collections.abc import Hashable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.objects import as_column
from meanfold.data.values import MIXED, Kind, conform, kind_of, refuse_type, require_comparable
from meanfold.engines.row.program import Row
from meanfold.errors import DataError
from meanfold.keys import Member
from meanfold.plan.aggregates import LARGEST_AMOUNT, read_amounts, require_amounts

_PLAIN_TYPES = (str, int, float, type(None))
"""Values of these types need no detour through Arrow."""
_KINDS_THAT_TAKE_OBJECTS = (Kind.MIXED, Kind.MISSING, Kind.NUMBER)
"""Fitted levels of these kinds can be compared with a value that Arrow has no type for."""
_INT64_LIMIT = 2**63


class LevelReader:
    """Reads one member of the keys from events."""

    def __init__(self, member: Member, level_type: pa.DataType) -> None:
        """``level_type`` is the Arrow type of the member's fitted levels."""
        self._name = str(member.column)
        self._derive = member.for_one_row()
        self._type = level_type
        self._was_empty = kind_of(level_type) == Kind.MISSING

    def read(self, row: Row) -> Any:
        """Return an event's level, or refuse it. This changes nothing: see `accept`."""
        value = row[self._name]
        self._require_storable(value)
        if self._derive:
            value = self._derive(value)
        if isinstance(value, Decimal):
            value = plain_value(value)
        if type(value) not in _PLAIN_TYPES or self._was_empty:
            column = self._as_comparable_column(value)
            if column.type != MIXED:
                value = column[0].as_py()
        # Arrow mixes neither booleans nor floats with long integers.
        if type(value) in (bool, float) and abs(value) < _INT64_LIMIT and value == int(value):
            return int(value)
        return value

    def accept(self, level: object) -> None:
        """Note the level of an event that counts. If the fit had no value, it settles the type."""
        if self._was_empty and kind_of(self._type) == Kind.MISSING and level is not None:
            self._type = as_column(level).type

    def _as_comparable_column(self, value: object) -> pa.Array:
        """Return a value as a column of one row, if the fitted levels can take it."""
        column = as_column(value)
        if column.type == MIXED and kind_of(self._type) not in _KINDS_THAT_TAKE_OBJECTS:
            refuse_type(self._name, self._type, MIXED)
        if not column.null_count:
            require_comparable(self._name, self._type, column.type)
        is_in_nanoseconds = getattr(self._type, "unit", None) == "ns"
        if is_in_nanoseconds and kind_of(column.type) == kind_of(self._type):
            _, inexact = conform(column, self._type)
            if inexact is not None and inexact.any():
                problem = "Column {column!r} is in nanoseconds, which cannot hold {value}."
                raise DataError(problem, "Correct the value.", column=self._name, value=value)
        return column

    def _require_storable(self, value: object) -> None:
        if isinstance(value, str):
            try:
                value.encode()
            except UnicodeEncodeError:
                problem = "Column {column!r} holds text that is not valid Unicode."
                remedy = "Replace its lone surrogates."
                raise DataError(problem, remedy, column=self._name) from None
        elif isinstance(value, int) and abs(value) > sys.float_info.max:
            problem = "Column {column!r} holds a whole number of over 308 digits."
            raise DataError(problem, "Correct it, or give it as text.", column=self._name)


def plain_value(value: Any) -> Hashable:
    """Return a value in a form that equals any other of the same level. A missing one is None."""
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value == int(value)
        value = int(value) if is_whole else float(value)
    if type(value) not in _PLAIN_TYPES:
        value = as_column(value)[0].as_py()
    if type(value) is date:
        return datetime.combine(value, time())
    is_nan = value != value
    return None if is_nan else value


def read_amount(row: Row, name: str) -> float:
    """Return a row's number in a column that is summed up, or NaN if it is missing."""
    value = row[name]
    # To NumPy, a duration is an integer.
    if isinstance(value, np.integer | np.floating) and not isinstance(value, np.timedelta64):
        value = float(value)
    elif isinstance(value, Decimal):
        value = plain_value(value)
    if value is None:
        return math.nan
    if not isinstance(value, int | float):
        return float(read_amounts(as_column(value), name)[0])
    if abs(value) > LARGEST_AMOUNT:
        require_amounts(name, Kind.NUMBER, too_large=1)
    return float(value)
