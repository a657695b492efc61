"""Dates as keys (`Calendar`) and as numbers (`Days`).

Each part of a date is a formula of the seconds since 1970 that uses only integer arithmetic. The
same lines therefore run on a Python integer, a NumPy array, a lazy expression, SQL and an ONNX
graph, and all of those agree. The formulas are those of Neri and Schneider (2023).
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.dates import ISO, ISO_READER, DateReader, Dates, require_zones
from meanfold.data.frames import Frame
from meanfold.data.spelled.dates import USUAL_FIRST_YEAR, pattern_of
from meanfold.data.spelled.expressions import has_expression
from meanfold.data.values import Kind, kind_of, to_mask
from meanfold.errors import DataError, ParameterError, choices
from meanfold.keys.columns import Columns, EngineColumn, Naming, Value
from meanfold.keys.key import KeyMaker, NumberKey
from meanfold.keys.member import Form, Member, Obstacle

_Whole: TypeAlias = Any
"""An integer, or whatever stands for an integer of each row on an engine."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS_IN_HOUR = 3600
_SECONDS_IN_DAY = 86_400
_DAYS_IN_400_YEARS = 146_097
_DAYS_IN_4_YEARS = 1461
_DAYS_IN_5_MONTHS = 153
"""Counted from March, every five months have this many days."""
_DAYS_FROM_MARCH_TO_JANUARY = 306

_YEARS_BEFORE = 400_000
"""Days are counted from so many years before the year 1, where the calendar was the same.

That keeps every number positive, as engines differ in how they divide negative ones.
"""
EPOCH_DAY = _YEARS_BEFORE // 400 * _DAYS_IN_400_YEARS + _EPOCH.toordinal() - 1
"""What `days_since_origin` gives for the first day of 1970."""


def _since_origin(seconds: _Whole) -> _Whole:
    """The seconds since the first of the `_YEARS_BEFORE`, which began on a Monday."""
    return seconds + EPOCH_DAY * _SECONDS_IN_DAY


def days_since_origin(seconds: _Whole) -> _Whole:
    return _since_origin(seconds) // _SECONDS_IN_DAY


def _quarter_days_into_century(days: _Whole) -> _Whole:
    """Counting in quarters of a day spreads the extra day of every fourth century or year."""
    return (days * 4 + 3) % _DAYS_IN_400_YEARS // 4 * 4 + 3


def _days_into_year(days: _Whole) -> _Whole:
    return _quarter_days_into_century(days) % _DAYS_IN_4_YEARS // 4


def _fifth_days_since_march(seconds: _Whole) -> _Whole:
    """Counting in fifths of a day makes all months from March to January equally long."""
    return _days_into_year(days_since_origin(seconds) + _DAYS_FROM_MARCH_TO_JANUARY) * 5 + 2


def _year(seconds: _Whole) -> _Whole:
    days = days_since_origin(seconds)
    centuries = (days * 4 + 3) // _DAYS_IN_400_YEARS
    years = centuries * 100 + _quarter_days_into_century(days) // _DAYS_IN_4_YEARS
    return years + (1 - _YEARS_BEFORE)


def _month(seconds: _Whole) -> _Whole:
    months_since_march = _fifth_days_since_march(seconds) // _DAYS_IN_5_MONTHS
    return (months_since_march + 2) % 12 + 1


def _day(seconds: _Whole) -> _Whole:
    return _fifth_days_since_march(seconds) % _DAYS_IN_5_MONTHS // 5 + 1


def _weekday(seconds: _Whole) -> _Whole:
    return days_since_origin(seconds) % 7 + 1


def _hour(seconds: _Whole) -> _Whole:
    return _since_origin(seconds) % _SECONDS_IN_DAY // _SECONDS_IN_HOUR


def _week(seconds: _Whole) -> _Whole:
    """An ISO week belongs to the year of its Thursday."""
    thursday = days_since_origin(seconds) // 7 * 7 + 3
    return _days_into_year(thursday) // 7 + 1


def _day_of_year(seconds: _Whole) -> _Whole:
    return _days_into_year(days_since_origin(seconds)) + 1


_PARTS: dict[str, Callable[[_Whole], _Whole]] = {
    "year": _year,
    "month": _month,
    "day": _day,
    "weekday": _weekday,
    "hour": _hour,
    "week": _week,
    "dayofyear": _day_of_year,
}


@dataclass(frozen=True, repr=False)
class OfDate(Member):
    """The base of members that are a formula of a date, which is typed or text."""

    format: str | None = field(default=None, kw_only=True)
    """The ``strptime`` pattern of dates that are text, if they are not ISO 8601."""
    first_year: int = field(default=USUAL_FIRST_YEAR, kw_only=True)
    """The first of the hundred years in which ``%y`` puts a year of two digits."""
    errors: Literal["raise", "coerce"] = field(default="raise", kw_only=True, compare=False)
    """Whether text that is no date is refused, or is missing."""
    zoned: bool | None = field(default=None, kw_only=True, compare=False)
    """Whether the dates must have a zone, or none. The fit settles it, unless it sees both."""

    reads = "datetime"
    holds_values = False

    def __post_init__(self) -> None:
        if self.format is not None and not _is_format(self.format):
            self._refuse("format", "Give a strptime pattern with a year, such as '%d/%m/%Y'.")
        if not isinstance(self.first_year, int) or not 1000 <= self.first_year <= 9900:
            self._refuse("first_year", "Give a year of four digits, such as 1930.")
        if self.errors not in ("raise", "coerce"):
            self._refuse("errors", "Use 'raise' or 'coerce'.")

    def _refuse(self, option: str, advice: str) -> None:
        raise ParameterError(
            "{name}({column!r}) got {option}={value!r}.",
            "{advice}",
            parameter="keys",
            name=type(self).__name__,
            column=self.column,
            option=option,
            value=getattr(self, option),
            advice=advice,
        )

    @cached_property
    def reader(self) -> DateReader:
        """How it reads text."""
        return DateReader(self.format, self.first_year, coerces=self.errors == "coerce")

    @property
    def reading(self) -> dict[str, Any]:
        """The parameters with which another key reads the column in the same way."""
        return {"format": self.format, "first_year": self.first_year, "errors": self.errors}

    def part_of(self, part: str) -> "Calendar":
        """A `Calendar` part of the same column, which is read in the same way."""
        return Calendar(self.column, part, **self.reading)

    def of_seconds(self, seconds: _Whole) -> Any:
        """The member's value, from the whole seconds since 1970."""
        raise NotImplementedError

    def can_read(self, column_type: pa.DataType) -> bool:
        return super().can_read(column_type) or kind_of(column_type) in (Kind.TEXT, Kind.MIXED)

    def fitted_to(self, table: Columns) -> Self:
        name = str(self.column)
        [first_row] = table.first_rows([name], 1)
        if self.zoned is None and isinstance(table, Frame) and self.can_read(first_row.type):
            zones = self._dates_in(table).zones
        else:
            self.derive(first_row)  # This refuses a column that holds no dates.
            if self.zoned is not None:
                return self
            zones = table.zones(name)
        return replace(self, zoned=True in zones) if len(zones) == 1 else self

    def lacks(self, form: Form) -> Obstacle | None:
        if form == "onnx" or self.format is None or has_expression(self.format):
            return None
        return Obstacle(
            f"{self!r} reads zones, weeks and days of the year only in memory",
            "Convert the column to dates and fit without format, or use transform in memory.",
        )

    def text_reading(self) -> dict[str, Any] | None:
        return None if self.reader == ISO_READER else asdict(self.reader)

    def needs_zone(self) -> bool | None:
        return self.zoned

    def written(self) -> Self:
        return replace(self, zoned=None)

    def require_same(self, other: Self) -> None:
        if {self.zoned, other.zoned} == {True, False}:
            raise DataError(
                "The encoders cannot be merged: {column!r} had a time zone in only one of them.",
                "Fit both on times with a zone, or both on times without.",
                column=self.column,
            )

    def values(self, column: pa.Array) -> pa.Array:
        return self._of_dates(self.reader.read(column, str(self.column)))

    def read(self, frame: Frame) -> pa.Array:
        if not self.can_read(frame.column(str(self.column)).type):
            return super().read(frame)
        return self._of_dates(self._dates_in(frame))

    def _dates_in(self, frame: Frame) -> Dates:
        """The column is read once, however many of its parts are keys."""
        name = str(self.column)
        return frame.converted(name, self.reader, partial(self.reader.read, name=name))

    def _of_dates(self, dates: Dates) -> pa.Array:
        require_zones(dates.zones, str(self.column), zoned=self.zoned)
        seconds = dates.seconds
        if not seconds.null_count:
            return pa.array(self._of_array(seconds.to_numpy()))
        values = self._of_array(seconds.fill_null(0).to_numpy())
        return pa.array(values, mask=to_mask(seconds.is_null()))

    def _of_array(self, seconds: Integers) -> Any:
        return self.of_seconds(seconds)

    def expression(self, column: EngineColumn[Value]) -> Value:
        return column.of_seconds(self.of_seconds, zoned=self.zoned, reader=self.reader)

    sql = onnx = expression

    def for_one_row(self) -> Callable[[Any], Any]:
        read_text = self.reader.read_one if self.format or self.errors == "coerce" else None

        def level_of(value: Any) -> Any:
            if value is None:
                return None
            if read_text and type(value) is str:
                seconds, has_zone = read_text(value) or (None, None)
                if seconds is None and self.errors == "coerce":
                    return None
                if seconds is None or self.zoned not in (None, has_zone):
                    return self.level_of(value)  # This words the refusal.
                return self.of_seconds(seconds)
            moment = _as_datetime(value) if type(value) in (str, date, datetime) else None
            if moment is None:
                return self.level_of(value)
            has_zone = moment.tzinfo is not None
            if self.zoned is not None and self.zoned != has_zone:
                return self.level_of(value)  # This words the refusal.
            if not has_zone:
                moment = moment.replace(tzinfo=UTC)
            return self.of_seconds((moment - _EPOCH) // timedelta(seconds=1))

        return level_of


def _is_format(date_format: object) -> bool:
    try:
        fields = pattern_of(date_format).groupindex if isinstance(date_format, str) else {}
    except ParameterError:
        return False
    return "year" in fields or "short_year" in fields


def _as_datetime(value: str | date) -> datetime | None:
    """A date as a datetime, or None for text that Python might read otherwise than a column is."""
    if isinstance(value, str) and not ISO.fullmatch(value):
        return None
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        return None


@dataclass(frozen=True, repr=False)
class Calendar(OfDate):
    """A part of a date, as a key or as a member of one. It is named ``<column>_<part>``.

    Parameters
    ----------
    column : str or int
        A column of dates, datetimes, pandas periods or ISO 8601 text such as
        ``2024-03-31 14:05``. Times with a zone or an offset are read in UTC.
    part : str
        One of ``year``, ``month``, ``day``, ``weekday`` (1 is Monday), ``hour``, ``week`` (the ISO
        week) and ``dayofyear``.
    format : str, optional
        A ``strptime`` pattern such as ``"%d/%m/%Y"``, for text that is not ISO. A time of day may
        follow. Typed dates and ISO text are still taken.
    first_year : int, default=1969
        The first of the hundred years in which ``%y`` puts a year of two digits.
    errors : {"raise", "coerce"}, default="raise"
        Whether text that is no date, such as ``unknown``, is refused or is missing.
    zoned : bool, optional
        Whether the times have a zone. The fit finds out, and rows of the other kind are refused.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> sales = pd.DataFrame({"date": ["2024-03-29", "2024-03-30", "2024-04-06"]})
    >>> encoder = mf.TargetEncoder(mf.Calendar("date", "weekday"), smooth=0)
    >>> encoder.fit(sales, [10.0, 30.0, 50.0]).transform_one({"date": "2025-01-04"})  # a Saturday
    {'date_weekday': 40.0}
    """

    part: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.part, str) or self.part not in _PARTS:
            raise ParameterError(
                "Calendar({column!r}) has no part {part!r}.",
                "{choices}",
                parameter="keys",
                column=self.column,
                part=self.part,
                choices=choices(self.part, _PARTS),
            )

    @property
    def label(self) -> str:
        return f"{self.column}_{self.part}"

    def of_seconds(self, seconds: _Whole) -> _Whole:
        return _PARTS[self.part](seconds)

    def _of_array(self, seconds: Integers) -> Any:
        """Work out each day or hour once, if the rows span fewer of them than there are rows."""
        step = _SECONDS_IN_HOUR if self.part == "hour" else _SECONDS_IN_DAY
        steps = seconds // step
        if not len(steps) or (last := steps.max()) - (first := steps.min()) >= len(steps):
            return self.of_seconds(seconds)
        steps -= first
        return self.of_seconds(np.arange(first, last + 1) * step).take(steps, mode="wrap")


class Days(OfDate, KeyMaker):
    """A date as a number: the days since 1970, with the time of day as a fraction.

    Listed among the keys, it takes the column's place as ``<column>_days``. It reads no label.

    Parameters
    ----------
    column : str or int
        A column of dates, as for `Calendar`. A missing date gives NaN.
    format : str, optional
        A ``strptime`` pattern for text that is not ISO, as for `Calendar`.
    first_year : int, default=1969
        The first of the hundred years in which ``%y`` puts a year of two digits.
    errors : {"raise", "coerce"}, default="raise"
        Whether text that is no date is refused, or gives NaN.
    zoned : bool, optional
        Whether the times have a zone, as for `Calendar`.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> sales = pd.DataFrame({"date": ["2024-03-29", "2024-03-30"], "sold": [0, 1]})
    >>> encoder = mf.TargetEncoder(mf.Days("date")).fit(sales, "sold")
    >>> encoder.transform_one({"date": "1970-01-03 12:00"})
    {'date_days': 2.5}
    """

    def of_seconds(self, seconds: _Whole) -> Any:
        # The divisor is a float because DuckDB can be set to divide two integers without a rest.
        return seconds / float(_SECONDS_IN_DAY)

    def resolve(self, name_of: Naming) -> list[NumberKey]:
        return [NumberKey((self.named(name_of),), replaces=name_of(self.column))]
