"""`Spans`: dates cut into stretches of equal length, as `Bins` cuts numbers."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.keys.calendar import EPOCH_DAY, OfDate, days_since_origin

_MOST_DAYS = 100_000

_BEYOND_ALL_DAYS = 2**40
"""More than the days between any two dates."""


@dataclass(frozen=True, repr=False)
class Spans(OfDate):
    """Dates cut into spans of equal length, as a key or as a member of one. The column stays.

    The first and the last span are open. So a date in the future is never unseen: it gets what is
    known of the latest span. The key is named ``<column>_span<days>``.

    Parameters
    ----------
    column : str or int
        A column of dates, as for `Calendar`.
    days : int
        The length of a span.
    start : str
        The day on which the first span starts, such as ``"2024-01-01"``.
    count : int
        The number of spans.
    format : str, optional
        A ``strptime`` pattern for text that is not ISO, as for `Calendar`.
    first_year : int, default=1969
        The first of the hundred years in which ``%y`` puts a year of two digits.
    errors : {"raise", "coerce"}, default="raise"
        Whether text that is no date is refused, or is missing.
    zoned : bool, optional
        Whether the times have a zone, as for `Calendar`.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> sales = pd.DataFrame({"date": ["2024-03-01", "2024-03-08", "2024-03-09"]})
    >>> encoder = mf.TargetEncoder(mf.Spans("date", 7, "2024-03-01", 2), smooth=0)
    >>> encoder.fit(sales, [10.0, 30.0, 50.0]).transform_one({"date": "2025-01-04"})
    {'date_span7': 40.0}
    """

    days: int
    start: str
    count: int

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("days", "count"):
            value = getattr(self, option)
            if type(value) is not int or not 1 <= value <= _MOST_DAYS:
                self._refuse(option, f"Give a whole number from 1 to {_MOST_DAYS:,}.")
        try:
            date.fromisoformat(self.start)
        except (TypeError, ValueError):
            self._refuse("start", "Give a day as text, such as '2024-01-31'.")

    @property
    def label(self) -> str:
        return f"{self.column}_span{self.days}"

    @cached_property
    def _first_day(self) -> int:
        """The ``start``, in days since 1970."""
        return (date.fromisoformat(self.start) - date(1970, 1, 1)).days

    def of_seconds(self, seconds: Any) -> Any:
        """The number of the span, from 0."""
        first, into_span = divmod(self._first_day + EPOCH_DAY, self.days)
        span = (days_since_origin(seconds) + -into_span) // self.days
        return _excess(span, first) + _excess(span, first + self.count - 1) * -1

    def shown(self, levels: pa.Array) -> pa.Array:
        """A span is shown by its first day."""
        days = pc.add(pc.multiply(levels.cast(pa.int64()), self.days), self._first_day)
        return days.cast(pa.int32()).cast(pa.date32())


def _excess(number: Any, limit: int) -> Any:
    """``max(number - limit, 0)``, in the few operators that every engine has for dates."""
    is_above = (number + (_BEYOND_ALL_DAYS - limit)) // _BEYOND_ALL_DAYS
    return (number + -limit) * is_above
