"""Times and durations as plain numbers, called ticks, and the checks on a column of times.

A tick is a nanosecond for dates and datetimes, and the column's own unit for a numeric time.
`read_times` reads a column in memory, and `read_time` a single value. The lazy engines have their
own reader, and share the refusals that stand here. Under periods, a `Timing` then cuts these ticks
down to the numbers of their periods, so rows are placed on a history by its methods.
"""

import numbers
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.dates import ISO, ZONED
from meanfold.data.objects import as_column
from meanfold.data.values import Kind, decoded, describe, kind_of
from meanfold.errors import DataError, ParameterError

Duration: TypeAlias = float | str | timedelta | np.timedelta64
"""A length of time as users write it."""

Ticks: TypeAlias = int | float
"""A time or a duration as a number. Whole ones are ints, as a float cannot hold nanoseconds."""

GIVE_PERIOD = (
    "Months vary in length, so to go by months give `period='month'`, and durations such as 3."
)
"""The remedy wherever a duration is meant in months."""

SECOND = 10**9
_UNITS = {
    "w": 604_800 * SECOND,
    "d": 86_400 * SECOND,
    "h": 3_600 * SECOND,
    "min": 60 * SECOND,
    "m": 60 * SECOND,
    "s": SECOND,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_AMOUNT_AND_UNIT = re.compile(r"(\d+(?:\.\d+)?) ?(min|ms|us|ns|[wWdDhHms]) ?")
_UNITS_IN_NAMES = ("d", "h", "m", "s", "ms", "us", "ns")
"""The units in which the name of an output spells a ``timedelta``, from the largest."""

_BEYOND_MICROSECONDS = re.compile(r"\.\d{7}")
_FIRST_YEAR, _LAST_YEAR = 1678, 2261
"""The whole years whose nanoseconds since 1970 fit into 64 bits."""
# Looking up a member of an enum is slow beside the reading of one time.
_NUMBER, _NAIVE, _ZONED = Kind.NUMBER, Kind.DATETIME, Kind.ZONED_DATETIME
_EPOCHS = {_NAIVE: datetime(1970, 1, 1), _ZONED: datetime(1970, 1, 1, tzinfo=UTC)}


def is_calendar(duration: Duration) -> bool:
    """Whether a duration is for dates and datetimes, and not for a numeric time."""
    return isinstance(duration, str | timedelta | np.timedelta64)


def ticks(duration: Duration) -> Ticks:
    """A duration in the unit of its times."""
    if isinstance(duration, timedelta):
        return duration // timedelta(microseconds=1) * 1000
    if isinstance(duration, np.timedelta64):
        return int(duration.astype("m8[ns]").astype(np.int64))
    if isinstance(duration, str) and duration and not _AMOUNT_AND_UNIT.sub("", duration):
        return sum(
            round(_int_if_whole(float(amount)) * _UNITS[unit.lower()])
            for amount, unit in _AMOUNT_AND_UNIT.findall(duration)
        )
    if isinstance(duration, numbers.Real) and np.isfinite(float(duration)):
        return _int_if_whole(duration)
    raise ParameterError(
        "{duration!r} is not a duration.",
        "Give a number for a numeric time; else a timedelta, or text such as '7d' or '1h30m' in w, "
        f"d, h, m (minutes), s, ms. {GIVE_PERIOD}",
        duration=duration,
    )


def _int_if_whole(amount: Any) -> Ticks:
    return int(amount) if amount == int(amount) else float(amount)


def window_label(window: Duration | None) -> str:
    """How the name of an output spells a window."""
    if window is None:
        return "all"
    if isinstance(window, str):
        return window
    length = ticks(window)
    if not is_calendar(window):
        return str(length)
    unit = next(unit for unit in _UNITS_IN_NAMES if length % _UNITS[unit] == 0)
    return f"{length // _UNITS[unit]}{unit}"


def shown_time(time: Ticks, kind: Kind) -> str:
    """A time as a message shows it."""
    if kind == Kind.NUMBER:
        return str(time)
    return str(np.datetime64(int(time) // SECOND, "s"))


def earlier(times: np.ndarray, length: Ticks) -> np.ndarray:
    """``times - length``, stopping at the smallest integer instead of wrapping around."""
    if times.dtype.kind == "f" or isinstance(length, float):
        return np.asarray(times - length)
    if not length:
        return times
    length = min(length, 2**63 - 1)
    return np.asarray(np.maximum(times, length - 2**63) - length)


def later_of(*times: Ticks | None) -> Ticks | None:
    """The latest of those times that are given."""
    return max((time for time in times if time is not None), default=None)


class Times(NamedTuple):
    """A column of times as numbers."""

    ticks: np.ndarray
    """The time of each row, as int64 or float64."""
    kind: Kind
    """What the column held: numbers, or datetimes with or without a zone."""


def read_times(column: pa.Array, name: str) -> Times:
    """Read a column of numbers, dates, datetimes or ISO 8601 text, in which none is missing."""
    column = decoded(parsed_times(column, name))
    kind = kind_of(column.type)
    if not len(column):
        return Times(np.empty(0, np.int64), kind)
    if pa.types.is_floating(column.type):
        floats = column.to_numpy(zero_copy_only=False)
        require_times(name, kind, int(np.count_nonzero(~np.isfinite(floats))))
        return Times(floats, kind)
    require_times(name, kind, column.null_count)
    try:
        if kind.is_datetime:
            column = column.cast(pa.timestamp("ns", getattr(column.type, "tz", None)))
        return Times(column.cast(pa.int64()).to_numpy(), kind)
    except pa.ArrowInvalid:
        raise DataError(
            "The time column {column!r} holds {values} beyond 64 bits; for datetimes the limit is "
            "the years 1678 to 2261.",
            "Correct or drop those rows.",
            column=name,
            values=describe(column.type),
        ) from None


def read_time(value: Any, name: str) -> tuple[Ticks, Kind]:
    """Read one value of the time column as `read_times` does, but the usual types far faster."""
    # Python reads ISO text faster than Arrow, but only to the microsecond.
    if type(value) is str and ISO.fullmatch(value) and not _BEYOND_MICROSECONDS.search(value):
        with suppress(ValueError):  # A date that does not exist is refused below.
            value = datetime.fromisoformat(value)
    if type(value) in (int, float) and abs(value) < 2**63:
        return value, _NUMBER
    if type(value) is datetime and _FIRST_YEAR <= value.year <= _LAST_YEAR:
        kind = _NAIVE if value.utcoffset() is None else _ZONED
        return ticks(value - _EPOCHS[kind]), kind
    # pandas' type is told by its name, because pandas may not be installed.
    if type(value).__name__ == "Timestamp" and _FIRST_YEAR <= value.year <= _LAST_YEAR:
        return value.value, _NAIVE if value.tzinfo is None else _ZONED
    if type(value).__name__ == "Period":
        return read_time(value.start_time, name)
    times = read_times(as_column(value), name)
    return times.ticks.item(), times.kind


def frequency_of(value: Any) -> str | None:
    """The frequency of a single pandas period, and None for any other value."""
    return value.freqstr if type(value).__name__ == "Period" else None


def parsed_times(column: pa.Array, name: str) -> pa.Array:
    """ISO 8601 text as datetimes, zoned if it has offsets. Any other column stays as it is."""
    if kind_of(column.type) != Kind.TEXT:
        return column
    coded = decoded(column).dictionary_encode()
    texts = pc.if_else(pc.equal(coded.dictionary, ""), None, coded.dictionary)
    others = texts.filter(pc.invert(pc.match_substring_regex(texts, ISO.pattern)))
    if len(others):
        raise DataError(
            "The time column {column!r} holds text that is no ISO 8601 time, such as {value!r}.",
            "Write times as in '2024-03-31' or '2024-03-31 14:05', and a month as its first day, "
            "'2024-03-01'. Or convert them to dates.",
            column=name,
            value=others[0].as_py(),
        )
    is_zoned = pc.match_substring_regex(texts, ZONED.pattern)
    if is_zoned.true_count and is_zoned.false_count:
        raise DataError(
            "The time column {column!r} holds times with a time zone, such as {zoned!r}, and "
            "without, such as {naive!r}, so their order is unknown.",
            "Write all with one, or all without.",
            column=name,
            zoned=texts.filter(is_zoned)[0].as_py(),
            naive=texts.filter(pc.invert(is_zoned))[0].as_py(),
        )
    texts = pc.replace_substring_regex(texts, r"(\.\d{9})\d+", r"\1")  # Arrow reads nine digits.
    try:
        times = texts.cast(pa.timestamp("ns", "UTC" if is_zoned.true_count else None))
    except pa.ArrowInvalid as error:
        raise DataError(
            "The time column {column!r} holds a date that does not exist, or is outside the years "
            "1678 to 2261 ({cause}).",
            "Correct or drop those rows.",
            column=name,
            cause=str(error),
        ) from None
    return times.take(coded.indices)


def require_times(name: str, kind: Kind, n_missing: int) -> None:
    """Refuse a time column with missing values, or of a kind that has no order in time."""
    if n_missing:
        raise DataError(
            "The time column {column!r} is missing or infinite in {count:,} row(s), so their past "
            "is unknown.",
            "Fill in their times, or drop them.",
            column=name,
            count=n_missing,
        )
    if kind != Kind.NUMBER and not kind.is_datetime:
        raise DataError(
            "The time column {column!r} holds {kind} values, but `Past` needs numbers, dates, "
            "datetimes or ISO 8601 text.",
            "Convert it first, for example with pandas.to_datetime.",
            column=name,
            kind=kind,
        )


def require_label_times(known: str, n_missing: int) -> None:
    """Refuse labelled rows that do not say when their label became known."""
    if n_missing:
        raise DataError(
            "The column {column!r} is missing or infinite in {count:,} row(s) that have a label.",
            "Fill in when those labels became known, or make them missing too.",
            column=known,
            count=n_missing,
        )


def require_same_kind(time: str, known: str, of_time: Kind, of_known: Kind) -> None:
    """Refuse times of labels that cannot be compared with the times of their rows."""
    if of_time != of_known:
        raise DataError(
            "The column {column!r} holds {found} values, but {time!r} holds {wanted} values.",
            "Convert it, so that the two can be compared.",
            column=known,
            time=time,
            found=of_known,
            wanted=of_time,
        )


def require_labels_follow_rows(time: str, known: str, n_early: int) -> None:
    """Refuse labels that were known before their row happened."""
    if n_early:
        raise DataError(
            "In {count:,} row(s), {column!r} is before {time!r}, so a row would see its own label.",
            "Correct those times. If they are dates, give the day after.",
            column=known,
            time=time,
            count=n_early,
        )
