"""What a first fit settles about its times, and what it refuses.

It settles the period and its zone, and refuses dates as numbers and durations that do not fit.
Later rows are not judged again, so a chunk of a single day or month is always taken.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.dates import zones_in
from meanfold.data.frames import Frame
from meanfold.data.values import Kind, decoded, is_text, kind_of
from meanfold.errors import MeanfoldError, ParameterError, SpelledDatesError
from meanfold.keys import Columns
from meanfold.schemes.past import Past
from meanfold.schemes.periods import OF_PANDAS, Period, is_shorter
from meanfold.schemes.scheme import Scheme
from meanfold.schemes.times import (
    GIVE_PERIOD,
    Duration,
    is_calendar,
    parsed_times,
    read_times,
    ticks,
)
from meanfold.schemes.zones import offsets_in, only_offset

_Scheme = TypeVar("_Scheme", bound=Scheme)
_Past = TypeVar("_Past", bound=Past)

_HOUR = int(ticks("1h"))
_DAY = int(ticks("1d"))
_FIRST_ROWS = 20
"""So many rows clear most columns, which then need no pass over all of their times."""
_MOST_TIMES = 100_000
"""The distinct times that are looked at. They are more than the days of two centuries."""
_FEWEST_TIMES = 3
"""Fewer datetimes can fall on midnight, or on the first of a month, by chance."""
_FEWEST_STEPS = 3
"""Fewer steps between dates can all be whole weeks, or whole quarters, by chance."""
_ALL_TIMES = 2**62
_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
"""How a whole number spells a date, by its number of digits."""


def fitted_to_times(scheme: _Scheme, columns: Columns) -> _Scheme:
    """A `Past` with the period and the zone of this table's times, if it does not state them.

    One whose durations would not mean what they say is refused. Other schemes stay as they are.
    """
    if not isinstance(scheme, Past):
        return scheme
    name = scheme.time_column
    if isinstance(columns, Frame) and (frequency := columns.frequency(name)):
        return _with_own_period(scheme, frequency)
    if columns.kind(name) == Kind.NUMBER:
        _require_no_spelled_dates(name, columns)
    elif scheme.period is not None:
        _require_resolved_period(scheme, columns)
        return replace(scheme, zone=_zone_for(scheme, columns))
    elif _calendar_durations(scheme) and scheme.label_time_column in columns.names:
        _require_resolved_durations(scheme, columns)
    return scheme


def _with_own_period(past: _Past, frequency: str) -> _Past:
    """Take the period from a column of pandas' periods, unless a longer one is given."""
    if frequency not in OF_PANDAS:
        raise ParameterError(
            "The time column {column!r} holds periods of {frequency!r}, which are no hours, days, "
            "ISO weeks, months, quarters or years of the calendar.",
            "Count them with .astype('int64'), or convert them to dates.",
            parameter="cv",
            column=past.time_column,
            frequency=frequency,
        )
    own = OF_PANDAS[frequency]
    _require_no_finer(past, own)
    _require_no_zone(past)
    return replace(past, period=past.period or own)


def _require_no_finer(past: Past, own: Period) -> None:
    """Refuse a period that is shorter than the rows' own, as most would then be without rows."""
    if past.period is not None and is_shorter(past.period, own):
        raise ParameterError(
            "The rows' period in {column!r} is a {own}, so most periods of `period={period!r}` "
            "would be empty.",
            "Give `period={own!r}`, or a longer one.",
            parameter="cv",
            column=past.time_column,
            own=own,
            period=past.period,
        )


def _require_resolved_period(past: Past, columns: Columns) -> None:
    """Where all times are whole dates, refuse a period that is too fine for them."""
    dates = _whole_dates(past.time_column, columns)
    if dates is None:
        return
    _, days = dates
    months = _months_apart(days)
    if months is None:
        are_weekly = len(days) > _FEWEST_STEPS and not (np.diff(days) % 7).any()
        _require_no_finer(past, "week" if are_weekly else "day")
    elif len(months) < _FEWEST_STEPS or (months % 3).any():
        _require_no_finer(past, "month")
    else:
        _require_no_finer(past, "quarter" if (months % 12).any() else "year")


def _zone_for(past: Past, columns: Columns) -> str | None:
    """The zone in which the periods begin: the one that is given, or else the column's own."""
    name = past.time_column
    first = decoded(columns.first_rows([name], _FIRST_ROWS)[0])
    if not is_text(first.type):
        own: str | None = getattr(first.type, "tz", None)
    elif True not in zones_in(first):
        own = None
    else:
        own = past.zone or only_offset(offsets_in(columns.distinct(name, _ALL_TIMES)), name)
    if own is None:
        _require_no_zone(past)
    return past.zone or own


def _require_no_zone(past: Past) -> None:
    if past.zone is not None:
        raise ParameterError(
            "The times in {column!r} have no time zone, so `zone` cannot apply to them.",
            "Leave it out, or give the times the zone in which they were written.",
            parameter="cv",
            column=past.time_column,
        )


def _values_if(columns: Columns, name: str, holds: Callable[[pa.Array], bool]) -> pa.Array | None:
    """The distinct values of a column if something holds for all of them, and else None."""
    first = decoded(columns.first_rows([name], _FIRST_ROWS)[0]).drop_null()
    if len(first) and not holds(first):
        return None
    values = columns.distinct(name, _MOST_TIMES)
    return values if len(values) and holds(values) else None


def _require_no_spelled_dates(name: str, columns: Columns) -> None:
    """Refuse a numeric time whose values are all dates, such as 20240131."""
    numbers = _values_if(columns, name, _spell_dates)
    if numbers is not None:
        example = int(pc.min(numbers).as_py())
        raise SpelledDatesError(
            "The time column {column!r} holds whole numbers that all spell dates, such as "
            "{example}. As numbers they jump at the end of a month or year, so windows and delays "
            "would be wrong.",
            "Convert them to dates by the format {format!r}, and give `period` to count in days or "
            "months. If they are a count already, subtract the smallest.",
            column=name,
            example=example,
            format=_FORMATS[len(str(example))],
        )


def _spell_dates(column: pa.Array) -> bool:
    """Whether all numbers read as dates of 1900 to 2099, in one of the `_FORMATS`."""
    if kind_of(column.type) != Kind.NUMBER or pa.types.is_boolean(column.type):
        return False
    numbers = column.to_numpy(zero_copy_only=False)
    digits = next((count for count in _FORMATS if numbers[0] < 10**count), None)
    if digits is None:
        return False
    year = 10 ** (digits - 4)
    if numbers.min() < 1900 * year or numbers.max() >= 2100 * year or (numbers % 1).any():
        return False
    whole = numbers.astype(np.int64)
    # Month, day, hour, minute and second take two digits each.
    limits = [(1, 12), (1, 31), (0, 23), (0, 59), (0, 59)]
    for place, (low, high) in zip(range(digits - 6, -1, -2), limits, strict=False):
        part = whole // 10**place % 100
        if part.min() < low or part.max() > high:
            return False
    return True


def _calendar_durations(past: Past) -> list[tuple[str, Duration]]:
    """The durations for dates, each with the name of its parameter."""
    return [(parameter, span) for parameter, span in past.durations if is_calendar(span)]


def _whole_dates(name: str, columns: Columns) -> tuple[np.ndarray, Integers] | None:
    """A column's distinct times in order, as ticks and as days, if they count as whole dates."""
    values = _values_if(columns, name, lambda column: _day_numbers(column, name) is not None)
    if values is None:
        return None
    times = np.unique(read_times(values, name).ticks)
    if len(times) < _FEWEST_TIMES and not _has_no_clock(values):
        return None
    days = _day_numbers(values, name)
    assert days is not None
    return times, days


def _require_resolved_durations(past: Past, columns: Columns) -> None:
    """Where all times are whole dates, refuse durations that are too fine for them."""
    dates = _whole_dates(past.label_time_column, columns)
    if dates is None:
        return
    times, days = dates
    months = _months_apart(days)
    if months is not None:
        # Only neighbours tell how long a period is. Longer gaps are periods without rows.
        periods = np.diff(times)[months == months.min()]
        period = "a month" if months.min() == 1 else f"{months.min()} months"
        _require_whole_periods(past, period, int(periods.min()), int(periods.max()))
    for parameter, span in _calendar_durations(past):
        if parameter == "window" and ticks(span) < _DAY:
            _refuse(past, "a day or longer", parameter, span, "would be empty")
        if _is_in_minutes(span):
            _refuse(past, "a day or longer", parameter, span, "is lost between them")


def _is_in_minutes(span: Duration) -> bool:
    """Whether a duration is under a day and no whole number of hours, as "3m" for months is."""
    return ticks(span) < _DAY and ticks(span) % _HOUR != 0


def _require_whole_periods(past: Past, period: str, shortest: int, longest: int) -> None:
    """Refuse durations that fit only some periods, as periods of months differ in length.

    ``period`` is the period in words, and ``shortest`` and ``longest`` are its lengths in ticks.
    """
    delay = ticks(past.delay)
    # A short delay moves a window toward the period before the row's own.
    head_start = delay if delay < shortest else 0
    for parameter, span in _calendar_durations(past):
        if parameter == "window" and head_start + ticks(span) < longest:
            _refuse(past, period, parameter, span, "would be empty for some rows or all")
        if parameter == "delay" and shortest <= delay < longest:
            _refuse(past, period, parameter, span, "would hide the last period from some rows only")
        if _is_in_minutes(span):
            _refuse(past, period, parameter, span, "is lost between them")


def _refuse(past: Past, period: str, parameter: str, span: Duration, effect: str) -> NoReturn:
    has_unit_m = isinstance(span, str) and span.endswith("m")
    raise ParameterError(
        "The rows' period in {column!r} is {period}, so `{name}={span!r}` {effect}.{unit}",
        f"Give a longer duration. {GIVE_PERIOD}",
        parameter=parameter,
        column=past.label_time_column,
        period=period,
        name=parameter,
        span=span,
        effect=effect,
        unit=" The unit 'm' is minutes." if has_unit_m else "",
    )


def _has_no_clock(column: pa.Array) -> bool:
    """Whether the type or the spelling says that these are dates."""
    if is_text(column.type):
        return bool(pc.max(pc.utf8_length(column)).as_py() == len("2024-01-31"))
    return bool(pa.types.is_date(column.type))


def _day_numbers(column: pa.Array, name: str) -> Integers | None:
    """The days since 1970 of the distinct times in order, or None unless all are whole dates.

    Engines do not all keep a column's zone. So zoned times count as whole dates if they share one
    time of day, give or take the hour by which clocks change.
    """
    try:
        column = parsed_times(column, name).drop_null()
        times = np.unique(read_times(column, name).ticks)
    except MeanfoldError:
        return None  # The fit refuses such a time if its row needs it.
    if not len(times) or kind_of(column.type) == Kind.NUMBER:
        return None
    days, clock = np.divmod(times, _DAY)
    if kind_of(column.type) == Kind.DATETIME:
        return None if clock.any() else days
    # East of Greenwich, a date begins on the day before in UTC.
    midnight = clock[0] - _DAY if clock[0] > _DAY // 2 else clock[0]
    days, clock = np.divmod(times - midnight + _HOUR, _DAY)
    is_daily = np.isin(clock, (0, _HOUR, 2 * _HOUR)).all() and np.diff(days).all()
    return days if is_daily else None


def _months_apart(days: Integers) -> Integers | None:
    """The months between dates that all lie equally far from a month's start, or from its end."""
    if len(days) < _FEWEST_TIMES:
        return None
    dates = days.astype("M8[D]")
    months = dates.astype("M8[M]")
    for edge in (months, months + np.timedelta64(1, "M")):
        distance = dates - edge.astype("M8[D]")
        if (distance == distance[0]).all():
            return np.diff(months).astype(np.int64)
    return None
