"""Dates written as text. One spelling must fit the whole column, and only one reading."""

import duckdb

from meanfold.cli.files.source import Column, Source
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import literal
from meanfold.cli.values.spelling import fits

ISO = "iso"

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


def _parsed(text: str, format_: str) -> str:
    """The moment in UTC, or null. A format of the day alone also takes a time of day after it."""
    if format_ == ISO:
        # The cast alone is too lenient: it reads "10:00:00 PM" as ten in the morning.
        moment = f"CASE WHEN {fits(text, _ISO)} THEN TRY_CAST({text} AS TIMESTAMPTZ) END"
    else:
        formats = [format_]
        if not any(part in format_ for part in ("%H", "%I", "%-H", "%-I", "%T", "%X", "%c")):
            formats += [f"{format_}{gap}{clock}" for gap in (" ", ", ") for clock in _CLOCKS]
        moment = f"try_strptime({text}, [{', '.join(map(literal, formats))}])"
    # %Y also takes "24", as the year 24.
    return f"CASE WHEN year({moment}) >= 1000 THEN CAST({moment} AS TIMESTAMP) END"


def read_dates(source: Source, column: Column, text: str, format_: str) -> str:
    """SQL for the moments of a column, which have a zone if they were written with one."""
    try:
        source.forbid(
            column,
            f"{text} IS NOT NULL AND {_parsed(text, format_)} IS NULL",
            f"which is not a date like {'2024-01-31' if format_ == ISO else format_}. "
            "Correct it, or give the right --date-format.",
        )
    except duckdb.InvalidInputException as error:
        raise Refusal(f"--date-format {format_!r} is not a format such as %d/%m/%Y.") from error
    has_offset = fits(text, f".*{_CLOCK}{_OFFSET}")
    if not source.has(has_offset):
        moments = _parsed(text, format_)
        days = f"CAST({moments} AS DATE)"  # on dates, the library refuses a window of minutes
        return moments if source.has(f"{moments} <> {days}") else days
    source.forbid(
        column,
        f"NOT {has_offset}",
        "without a time zone, while other rows have one. Write all with one, or all without.",
    )
    return f"CAST({_parsed(text, format_)} AS TIMESTAMPTZ)"


def find_format(source: Source, column: Column, text: str, usual: str) -> str:
    """The format that fits every date; the ``usual`` one if it does."""
    cells = source.work.store(
        f"SELECT cell, min(rowid) AS record FROM (SELECT {text} AS cell, rowid "
        f"FROM {source.table}) WHERE cell IS NOT NULL GROUP BY cell ORDER BY record"
    )

    def count(formats: list[str], rows: str) -> dict[str, int]:
        counts = ", ".join(f"count({_parsed('cell', format_)})" for format_ in formats)
        return dict(zip(formats, source.work.first(f"SELECT {counts} FROM {rows}"), strict=True))

    formats = list(dict.fromkeys([usual, *_FORMATS]))
    (total,) = source.work.first(f"SELECT count(*) FROM {cells}")
    if count(formats[:1], cells)[formats[0]] == total:
        return formats[0]
    hopeful = [f for f, n in count(formats, f"(FROM {cells} LIMIT 100)").items() if n] or [ISO]
    counts = count(hopeful, cells)
    best, *rivals = sorted(hopeful, key=lambda format_: -counts[format_])
    for rival in (format_ for format_ in rivals if counts[format_] == total):
        differ = f"{_parsed(text, best)} <> {_parsed(text, rival)}"
        if found := source.first(column, differ):
            raise Refusal(
                f"{found[0]}: {column.name!r} is {found[1]}, and no date in the column tells the "
                "day from the month or the year. "
                f"Give --date-format {best} or --date-format {rival}."
            )
    return best
