"""Times and durations as plain numbers: nanoseconds for dates and datetimes."""

import numbers
import re
from datetime import timedelta
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.dates import ISO, ZONED
from meanfold.data.values import Kind, decoded, describe, kind_of
from meanfold.errors import DataError, MeanfoldError
from meanfold.levels import blocks

Duration: TypeAlias = float | str | timedelta | np.timedelta64

COUNT_PERIODS = (
    "Months vary in length, so to go by months use a time column of whole numbers that counts the "
    "periods, such as year * 12 + month, and durations such as 3."
)
"""The remedy wherever a duration is meant in months."""

_WORTH_MERGING = 1000
_SECOND = 10**9
_UNITS = {
    "w": 604_800 * _SECOND,
    "d": 86_400 * _SECOND,
    "h": 3_600 * _SECOND,
    "min": 60 * _SECOND,
    "m": 60 * _SECOND,
    "s": _SECOND,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?(min|ms|us|ns|[wWdDhHms]) ?")


def is_calendar(duration: Duration) -> bool:
    """Whether a duration is for dates and datetimes, and not for a numeric time."""
    return isinstance(duration, str | timedelta | np.timedelta64)


def ticks(duration: Duration) -> int | float:
    """A duration in the unit of its times; an int wherever it is whole."""
    if isinstance(duration, timedelta):
        return duration // timedelta(microseconds=1) * 1000
    if isinstance(duration, np.timedelta64):
        return int(duration.astype("m8[ns]").astype(np.int64))
    if isinstance(duration, str) and duration and not _PART.sub("", duration):
        parts = _PART.findall(duration)
        return sum(round(_number(float(n)) * _UNITS[unit.lower()]) for n, unit in parts)
    if isinstance(duration, numbers.Real) and np.isfinite(float(duration)):
        return _number(duration)
    raise MeanfoldError(
        f"{duration!r} is not a duration. Give a number for a numeric time; else a timedelta, or "
        f"text such as '7d' or '1h30m' in w, d, h, m (minutes), s, ms. {COUNT_PERIODS}"
    )


def _number(amount: Any) -> int | float:
    return int(amount) if amount == int(amount) else float(amount)


def label(duration: Duration | None) -> str:
    """A window in the name of an output."""
    if duration is None or isinstance(duration, str):
        return duration or "all"
    length = ticks(duration)
    if not is_calendar(duration):
        return str(length)
    unit = next(u for u, size in _UNITS.items() if u not in ("w", "min") and length % size == 0)
    return f"{length // _UNITS[unit]}{unit}"


def shown_time(time: float, family: str) -> str:
    """A time in a message."""
    return str(time if family == Kind.NUMBER else np.datetime64(int(time) // _SECOND, "s"))


def in_seconds(length: Any, family: str) -> Any:
    """A difference of dates or datetimes in seconds, and one of numbers as it is."""
    return length / (1 if family == Kind.NUMBER else _SECOND)


def require_times(name: str, family: str, missing: int) -> None:
    """Refuse a time column with gaps, or of a family (see `kind_of`) that has no order in time."""
    if missing:
        raise MeanfoldError(
            f"The time column {name!r} is missing or infinite in {missing:,} row(s), so their past "
            "is unknown. Fill in their times, or drop them."
        )
    if family not in (Kind.NUMBER, Kind.DATETIME, Kind.ZONED_DATETIME):
        raise MeanfoldError(
            f"The time column {name!r} holds {family} values, but Past needs numbers, dates, "
            "datetimes or ISO 8601 text. Convert it first, for example with pandas.to_datetime."
        )


def parsed_times(column: pa.Array, name: str) -> pa.Array:
    """ISO 8601 text as datetimes, zoned if it has offsets. Any other column stays as it is."""
    if kind_of(column.type) != Kind.TEXT:
        return column
    coded = decoded(column).dictionary_encode()
    texts = pc.if_else(pc.equal(coded.dictionary, ""), None, coded.dictionary)
    if len(others := texts.filter(pc.invert(pc.match_substring_regex(texts, ISO.pattern)))):
        raise DataError(
            "The time column {column!r} holds text that is no ISO 8601 time, such as {value!r}.",
            "Write times as in '2024-03-31' or '2024-03-31 14:05', or convert them to dates.",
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


def read_times(column: pa.Array, name: str) -> np.ndarray:
    """A time column as int64 or float64. Text must have been through `parsed_times`."""
    column = decoded(column)
    if not len(column):
        return np.empty(0, np.int64)
    family, missing = kind_of(column.type), column.null_count
    if pa.types.is_floating(column.type):
        missing = np.count_nonzero(~np.isfinite(column.to_numpy(zero_copy_only=False)))
    require_times(name, family, missing)
    if pa.types.is_floating(column.type):
        return np.asarray(column.to_numpy())
    try:
        if family != Kind.NUMBER:
            column = column.cast(pa.timestamp("ns", getattr(column.type, "tz", None)))
        return np.asarray(column.cast(pa.int64()).to_numpy())
    except pa.ArrowInvalid:
        raise MeanfoldError(
            f"The time column {name!r} holds {describe(column.type)} beyond 64 bits; for "
            "datetimes the limit is the years 1678 to 2261. Correct or drop those rows."
        ) from None


def position(
    known: np.ndarray, times: np.ndarray, side: Literal["left", "right"] = "left"
) -> np.ndarray:
    """``searchsorted``, which would turn a whole integer history into floats on every call."""
    if known is times and side == "left":
        return np.arange(len(known))
    if known.dtype.kind == "i" and times.dtype.kind == "f" and (np.abs(times) < 2**53).all():
        times = (np.ceil if side == "left" else np.floor)(times).astype(np.int64)
    if side == "right" or len(times) < _WORTH_MERGING:
        return np.searchsorted(known, times, side)
    return np.concatenate([_merged(known, times[block]) for block in blocks(len(times))])


def _merged(known: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The same for many times. If they are in order, merging beats a search for each."""
    low, high = np.searchsorted(known, [times.min(), times.max()])
    if np.array_equal(known[low : high + 1], times):  # training rows without a delay
        return np.arange(low, high + 1)
    if high - low > 2 * len(times) or (times[1:] < times[:-1]).any():
        return np.asarray(np.searchsorted(known[low:high], times) + low)
    order = np.argsort(np.concatenate([times, known[low:high]]), kind="stable")
    return np.flatnonzero(order < len(times)) - np.arange(-low, len(times) - low)


def earlier(times: np.ndarray, length: int | float) -> np.ndarray:
    """``times - length``, stopping at the smallest integer instead of wrapping around."""
    if times.dtype.kind == "f" or isinstance(length, float):
        return np.asarray(times - length)
    length = min(length, 2**63 - 1)
    return np.asarray(np.maximum(times, length - 2**63) - length) if length else times
