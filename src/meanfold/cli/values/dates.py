"""Dates written as text. One spelling must fit the whole column, and only one reading."""

import datetime

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.source import Column
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import literal
from meanfold.cli.values.spelling import fits, in_sql, is_lost, misfits

ISO = "iso"

USUAL_FIRST_YEAR = 1969
"""``%y`` reads 69 as 1969, and 68 as 2068."""
_DOUBTFUL_YEAR = 2050

_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_OFFSET = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_ISO = rf"\d{{4}}-\d\d?-\d\d?([T ]{_CLOCK}({_OFFSET})?)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAYS = [rf"\d{{4}}{gap}\d\d?{gap}\d\d?|\d\d?{gap}\d\d?{gap}\d{{4}}" for gap in ("-", "/", r"\.")]
_DAYS += [r"\d\d?/\d\d?/\d\d", r"\d\d-\d\d-\d\d", r"\d\d\.\d\d\.\d\d"]
_DAYS += [rf"\d\d?[ -]{_MONTH}[ -]\d{{2,4}}", rf"{_MONTH} \d\d?,? \d{{4}}"]
DATE_SHAPE = rf"(?i)({'|'.join(_DAYS)})(,?[T ]{_CLOCK}( ?[ap]m)?({_OFFSET})?)?"

_FORMATS = [ISO, "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%y-%m-%d"]
_FORMATS += [
    gap.join((*order, year))
    for order in (("%d", "%m"), ("%m", "%d"))
    for gap in "/-."
    for year in ("%Y", "%y")
]
_FORMATS += [
    spelling.replace("%b", month)
    for spelling in ("%d %b %Y", "%d-%b-%Y", "%d %b %y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")


def _parsed(cells: pa.Array, format_: str) -> pa.Array:
    """The moments in UTC, or null. A format of the day alone also takes a time of day after it."""
    if format_ == ISO:
        # The cast alone is too lenient: it reads "10:00:00 PM" as ten in the morning.
        # DuckDB 1 needs seconds before a zone.
        whole = r"regexp_replace(cell, '([T ]\d\d?:\d\d)([^:])', '\1:00\2')"
        moment = f"CASE WHEN cell ~ {literal(_ISO)} THEN TRY_CAST({whole} AS TIMESTAMPTZ) END"
    else:
        formats = [format_]
        if not any(part in format_ for part in ("%H", "%I", "%-H", "%-I", "%T", "%X", "%c")):
            formats += [f"{format_}{gap}{clock}" for gap in (" ", ", ") for clock in _CLOCKS]
        moment = f"try_strptime(cell, [{', '.join(map(literal, formats))}])"
    # %Y also takes "24", as the year 24.
    return in_sql(cells, f"CASE WHEN year({moment}) >= 1000 THEN CAST({moment} AS TIMESTAMP) END")


def read_dates(text: Column, format_: str, first_year: int = USUAL_FIRST_YEAR) -> Column:
    """The moments of a column, which have a zone if they were written with one.

    Years of two digits fall in the hundred years from ``first_year`` on.
    """
    try:
        text.map(is_lost, _parsed, format_).forbid(
            f"which is not a date like {'2024-01-31' if format_ == ISO else format_}. "
            "Correct it, or give the right --date-format."
        )
    except duckdb.InvalidInputException as error:
        raise Refusal(f"--date-format {format_!r} is not a format such as %d/%m/%Y.") from error
    moments, with_offset = text.map(_parsed, format_), f".*{_CLOCK}{_OFFSET}"
    if "%y" in format_ and first_year != USUAL_FIRST_YEAR:
        centuries = f"CAST(floor((year(cell) - {first_year}) / 100) AS INTEGER)"
        moments = moments.map(in_sql, f"cell - to_years(100 * {centuries})")
    if text.map(fits, with_offset).first():
        text.map(misfits, with_offset).forbid(
            "without a time zone, while other rows have one. Write all with one, or all without."
        )
        return moments.map(pc.cast, pa.timestamp("us", "UTC"))
    if moments.map(lambda own: pc.not_equal(own, pc.floor_temporal(own, unit="day"))).first():
        return moments
    return moments.map(pc.cast, pa.date32())  # on dates, the library refuses a window of minutes


def settle_century(moments: Column) -> int:
    """The first of the hundred years around dates that ``%y`` has read. Refuses doubtful ones."""
    years = moments.map(pc.cast, pa.timestamp("us")).map(pc.year)
    known = years.distinct()[0].drop_null().to_pylist()
    if not known:
        return USUAL_FIRST_YEAR
    doubtful = _DOUBTFUL_YEAR
    if min(known) < 2000:
        # Beside the 1900s, a year that is still to come is more likely the eldest than the latest.
        doubtful = min(doubtful, datetime.date.today().year + 1)
    years.map(pc.greater_equal, doubtful).forbid(
        "whose year may be in the 1900s or the 2000s. Write the years with four digits."
    )
    return int(min(known) + max(known)) // 2 - 49


def find_format(text: Column, usual: str) -> str:
    """The format that fits every date; the ``usual`` one if it does."""

    def failures(format_: str) -> int:
        found = text.map(is_lost, _parsed, format_).first()
        return found.rows if found else 0

    if not failures(usual):
        return usual
    some = next(cells for cells in text.map(pc.drop_null).parts() if len(cells))
    some = some.unique()[:100]
    hopeful = [
        f for f in dict.fromkeys([usual, *_FORMATS]) if _parsed(some, f).null_count < len(some)
    ]
    counts = {format_: failures(format_) for format_ in hopeful or [ISO]}
    best, *rivals = sorted(counts, key=counts.__getitem__)
    for rival in (format_ for format_ in rivals if not counts[format_]):
        text.map(_differ, best, rival).forbid(
            "and no date in the column tells the day from the month or the year. "
            f"Give --date-format {best} or --date-format {rival}."
        )
    return best


def _differ(cells: pa.Array, one: str, other: str) -> pa.Array:
    return pc.not_equal(_parsed(cells, one), _parsed(cells, other))
