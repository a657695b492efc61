"""Dates as keys and as numbers.

Every formula is integer arithmetic on the seconds since 1970, so all engines agree on it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from meanfold.data.dates import ISO, require_zone, seconds_of
from meanfold.data.objects import as_column
from meanfold.data.values import Kind, kind_of, to_mask
from meanfold.errors import DataError, MeanfoldError, choices
from meanfold.keys.key import Columns, Key, Naming
from meanfold.keys.member import EngineColumn, Member, Value

if TYPE_CHECKING:
    from narwhals.stable.v2 import Expr

    from meanfold.engines.lazy.members import LazyColumn
    from meanfold.export.sql.dialects import Sql
    from meanfold.export.sql.matching import SqlColumn

_DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS_BEFORE = 400_000
"""The calendar repeats every 400 years, so counting may start before any column's dates."""
_DAYS_BEFORE = _YEARS_BEFORE // 400 * 146_097 + _EPOCH.toordinal() - 1


def _days(seconds: Any) -> Any:
    """Since a Monday, 1 January, long ago. Engines differ in how they divide negative numbers."""
    return (seconds + _DAYS_BEFORE * _DAY) // _DAY


def _quarter_days(days: Any) -> Any:
    """Into the century, of which every fourth is a day longer (Neri and Schneider, 2023)."""
    return (days * 4 + 3) % 146_097 // 4 * 4 + 3


def _into_year(days: Any) -> Any:
    return _quarter_days(days) % 1461 // 4


def _fifth_days(days: Any) -> Any:
    """Since 1 March, from which every five months have 153 days."""
    return _into_year(days + 306) * 5 + 2


def _year(days: Any) -> Any:
    return (days * 4 + 3) // 146_097 * 100 + _quarter_days(days) // 1461 + (1 - _YEARS_BEFORE)


_PARTS: dict[str, Callable[[Any], Any]] = {
    "year": lambda s: _year(_days(s)),
    "month": lambda s: (_fifth_days(_days(s)) // 153 + 2) % 12 + 1,
    "day": lambda s: _fifth_days(_days(s)) % 153 // 5 + 1,
    "weekday": lambda s: _days(s) % 7 + 1,
    "hour": lambda s: (s + _DAYS_BEFORE * _DAY) % _DAY // 3600,
    "week": lambda s: _into_year(_days(s) // 7 * 7 + 3) // 7 + 1,  # that of its Thursday
    "dayofyear": lambda s: _into_year(_days(s)) + 1,
}


@dataclass(frozen=True, repr=False)
class OfDate(Member):
    """A function of a date, which is typed or ISO 8601 text."""

    zoned: bool | None = field(default=None, kw_only=True, compare=False)
    """Whether the dates must have a zone, or none. The fit settles it, unless it sees both."""

    reads = "datetime"

    def of_seconds(self, seconds: Any) -> Any:
        """On an integer, an array or an expression."""
        raise NotImplementedError

    def can_read(self, kind: pa.DataType) -> bool:
        return super().can_read(kind) or kind_of(kind) == Kind.TEXT

    def fitted_to(self, table: Columns) -> Self:
        self.derive(table.first_rows([str(self.column)], 1)[0])  # refuses what is no date
        if self.zoned is not None:
            return self
        zones = table.zones(str(self.column))
        return replace(self, zoned=zones.pop()) if len(zones) == 1 else self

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
        seconds = seconds_of(column, str(self.column))
        require_zone(column, str(self.column), zoned=self.zoned)
        found = self.of_seconds(seconds.fill_null(0).to_numpy())
        return pa.array(found, mask=to_mask(seconds.is_null()))

    def expression(self, column: "LazyColumn") -> "Expr":
        return column.of_seconds(self.of_seconds, zoned=self.zoned)

    def sql(self, column: "SqlColumn") -> "Sql":
        return column.of_seconds(self.of_seconds, zoned=self.zoned)

    def onnx(self, column: EngineColumn[Value]) -> Value:
        return column.of_seconds(self.of_seconds)

    def for_one_row(self) -> Callable[[Any], Any]:
        def derive(value: Any) -> Any:
            moment = _moment(value) if type(value) in (str, date, datetime) else None
            if moment is None or self.zoned not in (None, moment.tzinfo is not None):
                return None if value is None else self.derive(as_column(value))[0].as_py()
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=UTC)
            return self.of_seconds((moment - _EPOCH) // timedelta(seconds=1))

        return derive


def _moment(value: str | date) -> datetime | None:
    """None for text that Python alone cannot be trusted with."""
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
        A column of dates, datetimes or ISO 8601 text such as ``2024-03-31 14:05``. Times with a
        zone or an offset are read in UTC.
    part : str
        One of ``year``, ``month``, ``day``, ``weekday`` (1 is Monday), ``hour``, ``week`` (the ISO
        week) and ``dayofyear``.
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
        if not isinstance(self.part, str) or self.part not in _PARTS:
            raise MeanfoldError(
                f"Calendar({self.column!r}) has no part {self.part!r}. {choices(self.part, _PARTS)}"
            )

    @property
    def label(self) -> str:
        return f"{self.column}_{self.part}"

    def of_seconds(self, seconds: Any) -> Any:
        return _PARTS[self.part](seconds)


class Days(OfDate):
    """A date as a number: the days since 1970, with the time of day as a fraction.

    Listed among the keys, it takes the column's place as ``<column>_days``. It reads no label.

    Parameters
    ----------
    column : str or int
        A column of dates, as for `Calendar`. A missing date gives NaN.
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

    def of_seconds(self, seconds: Any) -> Any:
        return seconds / float(_DAY)  # DuckDB can be set to divide two integers without a rest

    def resolve(self, name_of: Naming) -> list[Key]:
        return [NumberKey((self.named(name_of),), replaces=name_of(self.column))]


@dataclass(frozen=True)
class NumberKey(Key):
    """The value of its one member is the output, so it has no levels and no evidence."""
