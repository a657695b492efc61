"""Dates that are written as text, as functions of Arrow arrays.

A date format is a ``strptime`` pattern, or `ISO`. DuckDB does the parsing. `columns.read_moments`
uses these functions to find the one format that fits a whole column.
"""

import datetime
from collections.abc import Collection

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.values.spelling import fits, in_sql, text_in_sql
from meanfold.errors import ParameterError

ISO = "iso"
"""The format of ``2024-01-31``, which a time of day and a zone may follow."""

COMPACT_FORMAT = "%Y%m%d"
COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
"""The pattern of dates such as 20240131, which would pass for numbers."""

USUAL_FIRST_YEAR = 1969
"""``%y`` reads 69 as 1969, and 68 as 2068."""

_DOUBTFUL_YEAR = 2050
"""From this year on, what ``%y`` has read may as well be a hundred years earlier."""

_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_ISO_SHAPE = rf"\d{{4}}-\d\d?-\d\d?([T ]{_CLOCK}({_ZONE})?)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY_SHAPES = [
    *(rf"\d{{4}}{gap}\d\d?{gap}\d\d?|\d\d?{gap}\d\d?{gap}\d{{4}}" for gap in ("-", "/", r"\.")),
    r"\d\d?/\d\d?/\d\d",
    r"\d\d-\d\d-\d\d",
    r"\d\d\.\d\d\.\d\d",
    rf"\d\d?[ -]{_MONTH}[ -]\d{{2,4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
]
DATE_SHAPE = rf"(?i)({'|'.join(_DAY_SHAPES)})(,?[T ]{_CLOCK}( ?[ap]m)?({_ZONE})?)?"
"""The pattern of cells that look like dates, whether or not such a day exists."""

_KNOWN_FORMATS = [
    *(ISO, "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%y-%m-%d"),
    *("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%Y", "%d.%m.%y"),
    *("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y", "%m.%d.%Y", "%m.%d.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%B-%Y"),
    *("%d %b %y", "%d %B %y", "%d-%b-%y", "%d-%B-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
]
"""The formats to try if none is given. Of two that read a column alike, the first is used."""

_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_HOUR_CODES = ("%H", "%I", "%-H", "%-I", "%T", "%X", "%c")


def parse_dates(cells: pa.Array, date_format: str) -> pa.Array:
    """Convert text to moments in UTC, without a zone. A cell that does not fit becomes null.

    A format of the day alone also takes a time of day after it.
    """
    moment = _iso_in_sql() if date_format == ISO else _format_in_sql(date_format)
    # The test of the year is needed because %Y also takes "24", as the year 24.
    expression = f"CASE WHEN year({moment}) >= 1000 THEN CAST({moment} AS TIMESTAMP) END"
    try:
        return in_sql(cells, expression)
    except duckdb.InvalidInputException as error:
        raise ParameterError(
            "`date_format` {format!r} is not a format such as %d/%m/%Y.",
            "Correct it.",
            parameter="date_format",
            format=date_format,
        ) from error


def _iso_in_sql() -> str:
    # DuckDB 1 needs seconds before a zone.
    with_seconds = r"regexp_replace(cell, '([T ]\d\d?:\d\d)([^:])', '\1:00\2')"
    # The cast alone is too lenient: it reads "10:00:00 PM" as ten in the morning.
    is_iso = f"cell ~ {text_in_sql(_ISO_SHAPE)}"
    return f"CASE WHEN {is_iso} THEN TRY_CAST({with_seconds} AS TIMESTAMPTZ) END"


def _format_in_sql(date_format: str) -> str:
    formats = [date_format]
    if not any(code in date_format for code in _HOUR_CODES):
        for gap in (" ", ", "):
            formats += [f"{date_format}{gap}{clock}" for clock in _CLOCK_FORMATS]
    return f"try_strptime(cell, [{', '.join(map(text_in_sql, formats))}])"


def possible_formats(sample: pa.Array, preferred: str) -> list[str]:
    """Return the formats that read at least one cell of the sample, the preferred one first."""
    return [
        date_format
        for date_format in dict.fromkeys([preferred, *_KNOWN_FORMATS])
        if parse_dates(sample, date_format).null_count < len(sample)
    ]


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


def into_century(moments: pa.Array, first_year: int) -> pa.Array:
    """Move each moment by whole centuries into the hundred years from ``first_year`` on."""
    centuries = f"CAST(floor((year(cell) - {first_year}) / 100) AS INTEGER)"
    return in_sql(moments, f"cell - to_years(100 * {centuries})")


def first_doubtful_year(years: Collection[int]) -> int:
    """Return the year from which on the century is in doubt, given all years that ``%y`` read."""
    if min(years) >= 2000:
        return _DOUBTFUL_YEAR
    # Beside the 1900s, a year that is still to come is more likely the eldest than the latest.
    return min(_DOUBTFUL_YEAR, datetime.date.today().year + 1)


def century_around(years: Collection[int]) -> int:
    """Return the first of the hundred years that have these years in their middle."""
    return (min(years) + max(years)) // 2 - 49
