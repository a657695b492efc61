"""Dates as text, read as microseconds since 1970 in UTC.

A *format* is a ``strptime`` pattern or `ISO`. It is turned into a regular expression whose groups
name the fields, and `read_moment` makes a moment of those. Names of months are English, whatever
the locale.
"""

import datetime
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.spelled.cells import fits
from meanfold.data.spelled.shapes import Alike, Shapes
from meanfold.errors import ParameterError

ISO = "iso"
"""The format of ``2024-01-31``, which a time of day and a zone may follow. It may lack zeros."""

COMPACT_FORMAT = "%Y%m%d"
COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
"""The pattern of dates such as 20240131, which would pass for numbers."""

USUAL_FIRST_YEAR = 1969
"""``%y`` reads 69 as 1969, and 68 as 2068."""

NO_MOMENT = -(2**63)
"""What stands for a cell that is no date."""

MICROSECONDS = 10**6

_DOUBTFUL_YEAR = 2050
"""From this year on, what ``%y`` has read may as well be a hundred years earlier."""

MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august"]
MONTHS += ["september", "october", "november", "december"]
_SHORT_MONTHS = [month[:3] for month in MONTHS]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]

_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_MONTH = f"({'|'.join(_SHORT_MONTHS)})[a-z]*"
_DAY_SHAPES = [
    *(rf"\d{{4}}{gap}\d\d?{gap}\d\d?|\d\d?{gap}\d\d?{gap}\d{{4}}" for gap in ("-", "/", r"\.")),
    r"\d\d?/\d\d?/\d\d",
    r"\d\d-\d\d-\d\d",
    r"\d\d\.\d\d\.\d\d",
    rf"\d\d?[ -]{_MONTH}[ -]\d{{2,4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
    rf"\d\d{_MONTH}\d{{4}}",
    r"\d\d?\. \d\d?\. \d{4}",
    r"\d{4}年\d\d?月\d\d?日",
]
DATE_SHAPE = rf"(?i)({'|'.join(_DAY_SHAPES)})(,?[T ]{_CLOCK}( ?[ap]m)?({_ZONE})?)?"
"""The pattern of cells that look like dates, whether or not such a day exists."""

PERIOD_SHAPE = rf"(?i)(19|20)\d\d(-\d\d|Q\d)|\d\d?/(19|20)\d\d|{_MONTH}[ -](\d\d)?\d\d"
"""The pattern of cells that look like a month or a quarter."""

_WEEKDAY = f"({'|'.join(day[:3] for day in _WEEKDAYS)})[a-z]*"
LONG_SHAPE = (
    rf"(?i){_WEEKDAY}(, ({'|'.join(_DAY_SHAPES)})( {_CLOCK}( GMT|{_ZONE})?)?"
    rf"| {_MONTH} +\d\d? {_CLOCK} \d{{4}})"
)
"""The pattern of dates that begin with the weekday, as in spreadsheets, mail and logs."""

KNOWN_FORMATS = [
    *(ISO, "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%y-%m-%d"),
    *("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%Y", "%d.%m.%y"),
    *("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y", "%m.%d.%Y", "%m.%d.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%B-%Y"),
    *("%d %b %y", "%d %B %y", "%d-%b-%y", "%d-%B-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
    *("%d%b%Y", "%d. %m. %Y", "%Y年%m月%d日"),
]
"""The formats to try if none is given. Of two that read a column alike, the first is used."""

PERIOD_FORMATS = ["%YQ%q", "%b %Y", "%B %Y", "%b-%Y", "%B-%Y", "%b-%y", "%m/%Y"]
"""Further formats, for cells of the `PERIOD_SHAPE`."""

LONG_FORMATS = [
    *("%A, %B %d, %Y", "%A, %d %B %Y", "%a, %d %b %Y", "%a %b %d %H:%M:%S %Y"),
    *("%a, %d %b %Y %H:%M:%S %Z", "%a, %d %b %Y %H:%M:%S %z"),
]
"""Further formats, for cells of the `LONG_SHAPE`."""

_DATES_TO_TRY = 100
"""Every known format is tried on this many distinct dates. Only those that fit any go further."""


# From formats to patterns

_SPACE = "[ \t\r\n\xa0\u202f]"
_OFFSET = r"(?P<zone>Z|(?P<sign>[+-])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)"
_SECOND = r"(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?"
_ANY_CLOCK = (
    r"(?:,? +(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:\.(?P<fraction>\d+))?)?"
    rf"(?:{_SPACE}*(?P<half>[ap])m)?)?"
)
_STRICT_TIME = rf"(?:[T ](?P<hour>\d\d):(?P<minute>\d\d){_SECOND}{_OFFSET}?)?"

STRICT_ISO = re.compile(rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d){_STRICT_TIME}", re.ASCII)
"""ISO 8601 as every engine reads it."""

PERIOD = re.compile(
    rf"(?P<year>\d{{4}})(?:Q(?P<quarter>\d)|-(?P<month>\d\d)(?:-(?P<day>\d\d){_STRICT_TIME})?)?"
    r"(?:/\d{4}-\d\d-\d\d)?",
    re.ASCII,
)
"""How Python prints dates, and pandas its periods. A week counts as its first day."""

_LOOSE_ISO = re.compile(
    rf"{_SPACE}*(?P<year>\d{{4}})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    rf"(?:(?:T| +)(?P<hour>\d\d?):(?P<minute>\d\d){_SECOND}(?: ?(?:(?P<utc>UTC)|{_OFFSET}))?)?"
    f"{_SPACE}*",
    re.ASCII,
)

_CODES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d?)",
    "q": r"(?P<quarter>\d)",
    "m": r"(?P<month>\d\d?)",
    "b": f"(?P<month_name>{'|'.join(_SHORT_MONTHS)})",
    "B": f"(?P<month_name>{'|'.join(MONTHS)})",
    "d": r"(?P<day>\d\d?)",
    "j": r"(?P<day_of_year>\d{1,3})",
    "a": f"(?P<weekday_name>{'|'.join(day[:3] for day in _WEEKDAYS)})",
    "A": f"(?P<weekday_name>{'|'.join(_WEEKDAYS)})",
    "u": r"(?P<weekday>\d)",
    "w": r"(?P<weekday>\d)",
    "G": r"(?P<year>\d{4})",
    "V": r"(?P<iso_week>\d\d?)",
    "U": r"(?P<sunday_week>\d\d?)",
    "W": r"(?P<monday_week>\d\d?)",
    "H": r"(?P<hour>\d\d?)",
    "I": r"(?P<hour>\d\d?)",
    "p": "(?P<half>[ap])m",
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    **dict.fromkeys("fgn", r"(?P<fraction>\d{1,9})"),
    "z": _OFFSET,
    "Z": "(?P<utc>UTC|GMT)",
    "%": "%",
}
_WEEKS = ("iso_week", "monday_week", "sunday_week")
_SHORTHANDS = {"c": "%Y-%m-%d %H:%M:%S", "x": "%Y-%m-%d", "F": "%Y-%m-%d"}
_SHORTHANDS |= {"X": "%H:%M:%S", "T": "%H:%M:%S", "R": "%H:%M", "h": "%b", "e": "%d"}


def _translated(date_format: str) -> str:
    def translate(piece: re.Match[str]) -> str:
        code = piece["code"]
        if code is None:
            return f"{_SPACE}+" if piece[0].isspace() else re.escape(piece[0])
        return _translated(_SHORTHANDS[code]) if code in _SHORTHANDS else _CODES[code]

    return re.sub(r"%-?(?P<code>.?)|\s+|.", translate, date_format)


@lru_cache(256)
def pattern_of(date_format: str) -> re.Pattern[str]:
    """Return the pattern of a format. One of the day alone also takes a time of day after it."""
    if date_format == ISO:
        return _LOOSE_ISO
    try:
        pattern = _translated(date_format.strip())
        clock = "" if "<hour>" in pattern else _ANY_CLOCK
        return re.compile(f"{_SPACE}*{pattern}{clock}{_SPACE}*", re.ASCII | re.IGNORECASE)
    except (KeyError, re.error):  # A code is unknown, or a field comes twice.
        raise ParameterError(
            "`date_format` {format!r} is not a format such as %d/%m/%Y.",
            "Correct it.",
            parameter="date_format",
            format=date_format,
        ) from None


# From fields to moments. These use only operators, so they run on integers and arrays alike.


def _days_before(year: Any, month: Any) -> Any:
    """The days from 1970 to the first of a month, which may be the thirteenth."""
    from_march = year * 12 + month - 3
    years = from_march // 12
    leap_days = years // 4 - years // 100 + years // 400
    return years * 365 + leap_days + ((from_march - years * 12) * 153 + 2) // 5 - 719_468


def _day(fields: dict[str, Any], year: Any) -> tuple[Any, Any]:
    """The days since 1970, and whether such a day exists."""
    month = fields["quarter"] * 3 - 2 if "quarter" in fields else fields.get("month", 1)
    if "day_of_year" in fields:
        first, end, day = _days_before(year, 1), _days_before(year, 13), fields["day_of_year"]
    elif "day" not in fields and fields.keys() & _WEEKS:
        return _day_in_week(fields, _days_before(year, 1))
    else:
        first, day = _days_before(year, month), fields.get("day", 1)
        end = _days_before(year, month + 1)
    days = first + day - 1
    return days, (month >= 1) & (month <= 12) & (day >= 1) & (days < end)


def _day_in_week(fields: dict[str, Any], new_year: Any) -> tuple[Any, Any]:
    begins = 0 if "sunday_week" in fields else 1
    week = next(fields[name] for name in _WEEKS if name in fields)
    # The first week is the one that holds the 4th of January, or else the 7th.
    anchor = new_year + (3 if "iso_week" in fields else 6)
    first_week = anchor - (anchor + 4 - begins) % 7  # 1970 began on a Thursday.
    weekday = fields.get("weekday", begins)
    return first_week + (week - 1) * 7 + (weekday - begins) % 7, (week <= 53) & (weekday <= 7)


def _fields(cells: Alike, match: re.Match[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, text in match.groupdict().items():
        if text is None:
            continue
        if name == "month_name":
            fields["month"] = _SHORT_MONTHS.index(text[:3].lower()) + 1
        elif name == "weekday_name":
            fields["weekday"] = [day[:3] for day in _WEEKDAYS].index(text[:3].lower()) + 1
        elif name == "fraction":
            start, width = match.start(name), min(len(text), 6)
            fields[name] = cells.integer(start, start + width) * 10 ** (6 - width)
        else:
            fields[name] = cells.integer(*match.span(name)) if text.isdigit() else text.lower()
    return fields


def first_match(text: str, patterns: Iterable[re.Pattern[str]]) -> re.Match[str] | None:
    """Return the match of the first pattern that fits the whole text."""
    for pattern in patterns:
        if match := pattern.fullmatch(text):
            return match
    return None


def is_zoned(match: re.Match[str]) -> bool:
    """Tell whether a date has a zone or an offset."""
    return any(match[name] for name in ("zone", "utc") if name in match.re.groupindex)


def read_moment(cells: Alike, match: re.Match[str], first_year: int = USUAL_FIRST_YEAR) -> Any:
    """Return the moments of cells whose text gave the ``match``, or `NO_MOMENT` if none exists.

    Years of two digits fall in the hundred years from ``first_year`` on.
    """
    fields = _fields(cells, match)
    year = fields.get("year", 1900)
    if "short_year" in fields:
        year = first_year + (fields["short_year"] - first_year) % 100
    days, exists = _day(fields, year)
    hour, minute, second = fields.get("hour", 0), fields.get("minute", 0), fields.get("second", 0)
    if "half" in fields:
        exists &= (hour >= 1) & (hour <= 12)
        hour = hour % 12 + (12 if fields["half"] == "p" else 0)
    is_on_the_clock = (hour < 24) & (minute < 60) & (second < 60)
    if match.re is _LOOSE_ISO:  # 24:00 is the end of a day.
        is_on_the_clock |= (hour == 24) & (minute == 0) & (second == 0)
    exists &= is_on_the_clock
    if "sign" in fields:
        zone_hour, zone_minute = fields["zone_hour"], fields.get("zone_minute", 0)
        exists &= (zone_hour < 24) & (zone_minute < 60)
        minute = minute - (zone_hour * 60 + zone_minute) * (-1 if fields["sign"] == "-" else 1)
    seconds = days * 86_400 + hour * 3600 + minute * 60 + second
    moments = seconds * MICROSECONDS + fields.get("fraction", 0)
    return moments * exists + NO_MOMENT * (1 - exists)


def read_moments(
    cells: pa.Array, patterns: Sequence[re.Pattern[str]], first_year: int = USUAL_FIRST_YEAR
) -> tuple[Integers, set[bool]]:
    """Return the moment of each cell of text, by the first of the patterns that fits its shape.

    The set holds True if some of the dates have a zone, and False if some have none.
    """
    zones = set()

    def read(alike: Alike) -> Any:
        match = first_match(alike.text, patterns)
        if match is None:
            return None
        moments = read_moment(alike, match, first_year)
        if np.any(moments != NO_MOMENT):
            zones.add(is_zoned(match))
        return moments

    return Shapes(cells, keep_zeros=False).read(read, NO_MOMENT), zones


def parse_dates(cells: pa.Array, date_format: str, first_year: int = USUAL_FIRST_YEAR) -> pa.Array:
    """Convert text to moments in UTC, without a zone. A cell that does not fit becomes null."""
    moments, _ = read_moments(cells, [pattern_of(date_format)], first_year)
    # A year such as 0024 is more likely a slip than a date.
    is_too_early = moments < _days_before(1000, 1) * 86_400 * MICROSECONDS
    return pa.array(moments, pa.timestamp("us"), mask=is_too_early)


# Finding the format of a column


def rank_formats(
    sample: pa.Array, formats: Iterable[str], count_failures: Callable[[str], int]
) -> dict[str, int]:
    """Return the formats that read any of a sample, with their counts of failures, best first."""
    sample = sample.drop_null().unique()[:_DATES_TO_TRY]
    parse = partial(parse_dates, sample)
    possible = [one for one in dict.fromkeys(formats) if parse(one).null_count < len(sample)]
    failures = {date_format: count_failures(date_format) for date_format in possible}
    return dict(sorted(failures.items(), key=lambda entry: entry[1]))


def is_ambiguous(cells: pa.Array, one_format: str, other_format: str) -> pa.Array:
    """Tell for each cell whether two formats read it as different dates."""
    return pc.not_equal(parse_dates(cells, one_format), parse_dates(cells, other_format))


def has_zone(cells: pa.Array) -> pa.Array:
    """Tell for each cell whether its text ends in a time zone."""
    return fits(cells, f".*{_CLOCK}{_ZONE}")


def has_time_of_day(moments: pa.Array) -> pa.Array:
    """Tell for each moment whether it is later than midnight."""
    return pc.not_equal(moments, pc.floor_temporal(moments, unit="day"))


def has_short_years(date_format: str) -> bool:
    """Tell whether a format reads years of two digits, whose century is then unknown."""
    return "%y" in date_format


def first_doubtful_year(years: Collection[int]) -> int:
    """Return the year from which on the century is in doubt, given all years that ``%y`` read."""
    if min(years) >= 2000:
        return _DOUBTFUL_YEAR
    # Beside the 1900s, a year that is still to come is more likely the eldest than the latest.
    return min(_DOUBTFUL_YEAR, datetime.date.today().year + 1)


def century_around(years: Collection[int]) -> int:
    """Return the first of the hundred years that have these years in their middle."""
    return (min(years) + max(years)) // 2 - 49


def closest_years(years: Collection[int]) -> list[int]:
    """Move years that ``%y`` read by centuries, so that they lie close and none is far ahead."""
    short = sorted({year % 100 for year in years})
    last = short[int(np.diff([*short, short[0] + 100]).argmax())]
    last += 2000 if 2000 + last < _DOUBTFUL_YEAR else 1900
    return [last - (last - year) % 100 for year in short]
