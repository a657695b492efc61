"""Time zones as plain numbers: how many seconds a zone's clocks are ahead of UTC, and when.

Columns in memory, single values and the lazy engines all take their offsets from here. So they
agree on the day of a time, whichever rules of zones an engine was built with.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.errors import ParameterError

_FIXED = re.compile(r"([+-])([01][0-9]|2[0-3]):?([0-5][0-9])?")
_ENDING = ":.*(?P<offset>Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)$"
_DAY = 86_400
_SPAN = 512 * _DAY
"""Changes of the clocks are found, and kept, for so many seconds at a time."""
_SECOND = timedelta(seconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@cache
def zone_named(name: str) -> tzinfo:
    """The zone with a name such as ``Europe/Oslo``, or with a fixed offset such as ``+05:30``."""
    if name in ("UTC", "Z"):
        return UTC
    if fixed := _FIXED.fullmatch(name):
        sign, hours, minutes = fixed.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ParameterError(
            "{zone!r} is not a known time zone.",
            "Give `zone` a name such as 'Europe/Oslo' or 'UTC', or an offset such as '+05:30'.",
            parameter="zone",
            zone=name,
        ) from None


def offsets_in(texts: pa.Array) -> pa.Array:
    """The ``Z`` or the offset at the end of each time, or null if it has none."""
    return pc.struct_field(pc.extract_regex(texts, _ENDING), "offset")


def only_offset(offsets: pa.Array, column: str) -> str:
    """The one zone that a column's `offsets_in` stand for. Several do not tell which is meant."""
    spellings = offsets.unique().drop_null().to_pylist()
    zones = sorted({str(zone_named(offset)).removeprefix("UTC") or "UTC" for offset in spellings})
    if len(zones) > 1:
        raise ParameterError(
            "The times in {column!r} have several offsets, such as {one} and {other}, so it is "
            "unclear when a period begins.",
            "Name their time zone, as in `zone='Europe/Oslo'` or `zone='UTC'`.",
            parameter="cv",
            column=column,
            one=zones[0],
            other=zones[1],
        )
    return zones[0] if zones else "UTC"


def offset_at(zone: str, second: int) -> int:
    """The seconds by which a zone is ahead of UTC, at a second since 1970."""
    offset = (_EPOCH + second * _SECOND).astimezone(zone_named(zone)).utcoffset()
    assert offset is not None
    return offset // _SECOND


def offset_on_clocks(zone: str, second: int) -> int:
    """The offset of a zone when its clocks show a second since 1970, or first show it."""
    offset = (_EPOCH + second * _SECOND).replace(tzinfo=zone_named(zone)).utcoffset()
    assert offset is not None
    return offset // _SECOND


class Offsets(NamedTuple):
    """A zone's offsets during some stretch of time."""

    changes: list[int]
    """The seconds since 1970 from which another offset holds, in order."""
    offsets: list[int]
    """The offset before the first change, and then that after each."""


def offsets_between(zone: str, first: int, last: int) -> Offsets:
    """The offsets that a zone has from one second since 1970 to another."""
    spans = range(first // _SPAN, last // _SPAN + 1)
    changes = [at for span in spans for at in _changes_in(zone, span) if first < at <= last]
    return Offsets(changes, [offset_at(zone, second) for second in (first, *changes)])


@cache
def _changes_in(zone: str, span: int) -> list[int]:
    """Python does not list a zone's changes. No zone has had two in a day, so each day is asked."""
    if isinstance(zone_named(zone), timezone):
        return []
    days = range(span * _SPAN, (span + 1) * _SPAN + 1, _DAY)
    offsets = [offset_at(zone, second) for second in days]
    return [
        _first_with(zone, after, range(day, day + _DAY + 1))
        for day, (before, after) in zip(days, pairwise(offsets), strict=False)
        if before != after
    ]


def _first_with(zone: str, offset: int, seconds: range) -> int:
    return seconds[bisect_left(seconds, True, key=lambda at: offset_at(zone, at) == offset)]
