"""Checking and typing the values of one event, so that all events can become columns later."""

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
from meanfold.engines.row.finders import Row
from meanfold.errors import DataError
from meanfold.keys import Member
from meanfold.plan.aggregates import LARGEST_AMOUNT, read_amounts, require_amounts

_USUAL = (str, int, float, type(None))


class LevelReader:
    """Reads one member of the keys from events. ``kind`` is the type of its fitted levels."""

    def __init__(self, member: Member, kind: pa.DataType) -> None:
        self._name, self._derive, self._kind = str(member.column), member.for_one_row(), kind
        self._was_empty = kind_of(kind) == Kind.MISSING

    def read(self, row: Row) -> Any:
        """The event's level, as a value that goes into one column with any other that passes."""
        value = row[self._name]
        self._require_storable(value)
        if self._derive:
            value = self._derive(value)
        if isinstance(value, Decimal):
            value = plain_value(value)
        if type(value) not in _USUAL or self._was_empty:
            column = self._as_column(value)
            value = value if column.type == MIXED else column[0].as_py()
        # Arrow mixes neither booleans nor floats with long integers.
        if type(value) in (bool, float) and abs(value) < 2**63 and value == int(value):
            return int(value)
        return value

    def accept(self, level: Any) -> None:
        """Where the fit had only missing values, the first level settles the type."""
        if self._was_empty and kind_of(self._kind) == Kind.MISSING and level is not None:
            self._kind = as_column(level).type

    def _as_column(self, value: Any) -> pa.Array:
        column = as_column(value)
        if column.type == MIXED and kind_of(self._kind) not in (
            Kind.MIXED,
            Kind.MISSING,
            Kind.NUMBER,
        ):
            refuse_type(self._name, self._kind, MIXED)
        if not column.null_count:
            require_comparable(self._name, self._kind, column.type)
        in_nanoseconds = getattr(self._kind, "unit", None) == "ns"
        if in_nanoseconds and kind_of(column.type) == kind_of(self._kind):
            _, inexact = conform(column, self._kind)
            if inexact is not None and inexact.any():
                problem = "Column {column!r} is in nanoseconds, which cannot hold {value}."
                raise DataError(problem, "Correct the value.", column=self._name, value=value)
        return column

    def _require_storable(self, value: Any) -> None:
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
    """A value in a form that equals any other of the same level. Missing is None."""
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if type(value) not in _USUAL:
        value = as_column(value)[0].as_py()
    if type(value) is date:
        return datetime.combine(value, time())
    return value if value == value else None


def read_amount(row: Row, name: str) -> float:
    """A row's number in a column, or NaN if it is missing."""
    value = row[name]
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
