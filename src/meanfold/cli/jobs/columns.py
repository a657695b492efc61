"""Reading a whole column of a file as numbers, times or lists.

Each ``read_`` function checks every cell, refuses the first that does not fit, and returns the
column with the conversion added. What it had to settle, such as the decimal mark or the date
format, goes into the file's `ReadSettings`, so that later files are read alike.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold import Days, Number
from meanfold.cli.files.input_file import FileColumn, InputFile, folded
from meanfold.cli.values.spelling import as_level_text, in_sql, is_lost, tidy
from meanfold.data.spelled import dates
from meanfold.data.spelled.cells import fits, misfits, without_missing
from meanfold.data.spelled.kinds import (
    NUMERIC_KINDS,
    CellKind,
    SpellingCounts,
    count_spellings,
    declared_kind,
    plain_kind,
)
from meanfold.data.spelled.numbers import (
    NUMBER,
    SECONDS,
    DecimalMark,
    number_pattern,
    parse_numbers,
)
from meanfold.errors import DataError
from meanfold.keys.guess import FEW_LEVELS, guess_key

READ_AS_MISSING = "#?N/A|n/a|NA|<NA>|NaN|nan|NULL|null|None"
"""The words that pandas reads as a missing number."""

_PLAIN_NUMBER = r" *[+-]?(\d+\.?\d*|\.\d+|(?i:inf|infinity))([eE][+-]?\d+)? *"

_CELLS_AT_ONCE = 100_000
"""The spellings of short columns are counted together, up to about this many cells."""
_CELLS_AT_A_GLANCE = 1000
"""With words among so many first cells, a long column need not have its spellings counted."""
_CELLS_TO_JUDGE = 100_000
"""Of a longer column, about so many cells tell whether it holds amounts or dates."""


def spellings_of(column: FileColumn) -> SpellingCounts:
    """Return how many cells of a text column have each spelling. The file keeps the answer."""
    file = column.file
    if column.stored_as not in file.spellings:
        texts = [other.stored_as for other in file.columns if other.is_text]
        group_size = max(_CELLS_AT_ONCE // max(file.n_rows, 1), 1)
        start = texts.index(column.stored_as) // group_size * group_size
        group = texts[start : start + group_size]
        batches = ([part[name] for name in group] for _, part in file.parts())
        file.spellings.update(zip(group, count_spellings(batches, len(group)), strict=True))
    return file.spellings[column.stored_as]


def is_kind_guessed(column: FileColumn) -> bool:
    """Tell whether a column is text that may spell numbers or dates.

    Only a Parquet file says for certain that its text is meant as text.
    """
    return column.is_text and (column.is_untyped or column.file.format.family != "parquet")


def column_kind(column: FileColumn) -> CellKind:
    """Return the kind of values that a column declares or, as text, spells."""
    if not is_kind_guessed(column):
        return declared_kind(column.type)
    kind = None if _begins_with_words(column) else plain_kind(spellings_of(column))
    if kind == "number" and spellings_of(column).in_groups and not guessed_key(column):
        return "text"
    if kind:
        return kind
    key = guessed_key(column)
    if key is None or _does_as_levels(key, column):
        return "text"
    return "date" if isinstance(key, Days) else "amount"


def _begins_with_words(column: FileColumn) -> bool:
    """Tell whether the first cells of a long column already show that it has no plain type."""
    if column.file.n_rows < _CELLS_AT_ONCE:
        return False
    _, part = next(column.file.parts())
    (counts,) = count_spellings([[part[column.stored_as][:_CELLS_AT_A_GLANCE]]], 1)
    return plain_kind(counts) is None


def guessed_key(column: FileColumn) -> Days | Number | None:
    """Return the key by which the search would read a text column. The file keeps the answer."""
    file = column.file
    if column.stored_as not in file.guesses:
        rows = np.arange(0, file.n_rows, max(file.n_rows // _CELLS_TO_JUDGE, 1))
        try:
            guess = guess_key(replace(column, conversions=()).at(rows), column.name)
            file.guesses[column.stored_as] = guess.key if guess else None
        except DataError:  # They are dates, though their format is in doubt.
            file.guesses[column.stored_as] = Days(column.name)
    return file.guesses[column.stored_as]


def _does_as_levels(key: Days | Number, column: FileColumn) -> bool:
    """Tell whether a column holds months, times of day, or a few sizes such as ``16 GB``."""
    if isinstance(key, Days):
        return key.format is not None and "%d" not in key.format
    return key.unit == SECONDS or (bool(key.unit) and count_levels(column) <= FEW_LEVELS)


def count_levels(column: FileColumn) -> int:
    """Count the distinct values that are not missing. They need not fit in memory."""
    work = column.file.work
    levels = column.map(as_level_text).parts()
    table = work.store(pa.table({"cell": cells.unique()}) for cells in levels)
    return int(work.db.sql(f"SELECT count(DISTINCT cell) FROM {table}").fetchall()[0][0])


def known_text(column: FileColumn) -> FileColumn:
    """Read a column as tidy text, which is null where it spells a missing value such as ``NA``."""
    text = column.map(as_level_text).map(tidy)
    if column.is_text and spellings_of(column).missing:
        return text.map(without_missing)
    return text


def read_lists(column: FileColumn, item_type: str = "VARCHAR") -> FileColumn:
    """Read a column as lists of a SQL type. Text may spell a list as ``["a", "b"]``."""
    cells = known_text(column) if column.is_text else column
    cast = f"TRY_CAST(cell AS {item_type}[])"
    cells.map(is_lost, in_sql, cast).forbid(
        '{cell}, which is not a list such as ["a", "b"].',
        "For items with a separator between them, encode with --items '{column}:;' or the like.",
    )
    return cells.map(in_sql, cast)


# Numbers


def read_numbers(column: FileColumn, remedy: str = "Correct it.") -> FileColumn:
    """Read a column as integers if all its cells are, and else as floats.

    Words such as ``NA`` are missing. ``remedy`` ends the refusal of a cell that is not a number.
    """
    if not column.is_text:
        if column_kind(column) not in (*NUMERIC_KINDS, "boolean"):
            column.map(pc.is_valid).forbid("{cell}, which is not a number.", remedy)
        return column
    counts = spellings_of(column)
    text = known_text(column)
    if counts.integers == counts.known:
        return text.map(parse_numbers, "point", pa.int64())
    if counts.numbers < counts.known:
        text.map(misfits, NUMBER).forbid("{cell}, which is not a number.", remedy)

    mark = _decimal_mark(column)
    if mark is None:
        text.map(fits, r".*[.,]\d.*").forbid(
            "{cell}, whose mark may set apart decimals or thousands.",
            "Give --decimal point or --decimal comma.",
        )
        mark = "point"  # No digit follows a mark, so both marks give the same numbers.
    if counts.numbers_with(mark) < counts.known:
        text.map(misfits, number_pattern(mark)).forbid(
            "{cell}, which is no number with a decimal {mark}.",
            "Correct it, or check --decimal.",
            mark=mark,
        )
    if counts.marked:
        column.file.settings.marks.setdefault(folded(column.name), mark)
    return text.map(parse_numbers, mark, pa.float64())


def reads_back_as_numbers(column: FileColumn) -> bool:
    """Tell whether a reader such as pandas finds in a column of text the numbers that we do."""
    if spellings_of(column).marked and _decimal_mark(column) != "point":
        return False
    return not column.map(misfits, f"{_PLAIN_NUMBER}|{READ_AS_MISSING}|").first_hit()


def decimal_mark_of_file(file: InputFile) -> DecimalMark | None:
    """Return the decimal mark on which all columns of numbers agree, if they show one."""
    marks = {
        spellings_of(column).likelier_mark
        for column in file.columns
        if column.is_text and column_kind(column) == "number"
    }
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None


def _decimal_mark(column: FileColumn) -> DecimalMark | None:
    """Return the decimal mark of a text column, or None if nothing tells.

    The option decides, or else the column's cells, the file's other columns or the training file.
    """
    file = column.file
    if file.reading.decimal:
        return file.reading.decimal
    if mark := spellings_of(column).likelier_mark:
        return mark
    if mark := decimal_mark_of_file(file):
        return mark
    if mark := file.settings.marks.get(folded(column.name)):
        return mark
    # Semicolons separate the fields where commas are decimal, so a point may set apart thousands.
    if file.separator == ";" or column.map(pc.match_substring, ",").first_hit():
        return None
    return "point"


# Times


def read_time_column(column: FileColumn, *, as_dates: bool | None = None) -> FileColumn:
    """Read the time column as moments or as plain numbers, none of which may be missing.

    ``as_dates`` says which of the two, where the training file has settled that.
    """
    if as_dates is None:
        has_format = bool(column.file.reading.date_format)
        as_dates = has_format or _has_compact_dates(column) or not _is_mostly_numbers(column)
    times = read_moments(column) if as_dates else read_numbers(column)
    times.map(pc.is_null).forbid("{cell}, but each row needs its time.", "Fill it in.")
    return times


def read_moments(column: FileColumn) -> FileColumn:
    """Read a column as dates or datetimes, of which some may be missing.

    One format must fit the whole column, and no other format may read it differently.
    """
    if declared_kind(column.type) == "date":
        return column
    text = known_text(column)
    settings = column.file.settings
    name = folded(column.name)
    training_format = settings.date_formats.get(name, dates.ISO)
    if column.file.reading.date_format:
        date_format = column.file.reading.date_format
    elif _has_compact_dates(column):
        date_format = dates.COMPACT_FORMAT
    else:
        date_format = _find_date_format(text, training_format)

    first_year = settings.first_years.get(name, dates.USUAL_FIRST_YEAR)
    moments = _with_closest_type(_parsed(text, date_format, first_year), text)
    # If the training file had short years too, it has settled their century.
    if dates.has_short_years(date_format) and not dates.has_short_years(training_format):
        settings.first_years[name] = _settle_century(moments)
    settings.date_formats.setdefault(name, date_format)
    return moments


def _is_mostly_numbers(column: FileColumn) -> bool:
    if not column.is_text:
        return column_kind(column) in NUMERIC_KINDS
    counts = spellings_of(column)
    return counts.numbers > counts.known / 2


def _has_compact_dates(column: FileColumn) -> bool:
    """Tell whether all cells are dates like 20240131. As numbers, they would give wrong windows."""
    if not _is_mostly_numbers(column):
        return False
    return not known_text(column).map(misfits, dates.COMPACT_DATE).first_hit()


def _find_date_format(text: FileColumn, preferred: str) -> str:
    """Return the format that reads most of the dates, which is ``preferred`` if that reads all."""

    def count_failures(date_format: str) -> int:
        hit = text.map(is_lost, dates.parse_dates, date_format).first_hit()
        return hit.n_rows if hit else 0

    if not count_failures(preferred):
        return preferred
    first_dates = next(cells for cells in text.map(pc.drop_null).parts() if len(cells))
    failures = dates.rank_formats(first_dates, [preferred, *dates.KNOWN_FORMATS], count_failures)
    if not failures:
        return dates.ISO
    best, *rivals = failures
    for rival in rivals:
        if not failures[rival]:
            text.map(dates.is_ambiguous, best, rival).forbid(
                "{cell}, and no date in the column tells the day from the month or the year.",
                "Give --date-format {best} or --date-format {rival}.",
                best=best,
                rival=rival,
            )
    return best


def _parsed(text: FileColumn, date_format: str, first_year: int) -> FileColumn:
    """Parse dates. Years of two digits fall in the hundred years from ``first_year`` on."""
    text.map(is_lost, dates.parse_dates, date_format).forbid(
        "{cell}, which is not a date like {example}.",
        "Correct it, or give the right --date-format.",
        example="2024-01-31" if date_format == dates.ISO else date_format,
    )
    return text.map(dates.parse_dates, date_format, first_year)


def _with_closest_type(moments: FileColumn, text: FileColumn) -> FileColumn:
    """Give moments a zone if their text has one, and make them dates if all are at midnight."""
    has_zone = text.map(dates.has_zone)
    if has_zone.first_hit():
        has_zone.map(pc.invert).forbid(
            "{cell}, without a time zone, while other rows have one.",
            "Write all with one, or all without.",
        )
        return moments.map(pc.cast, pa.timestamp("us", "UTC"))
    if moments.map(dates.has_time_of_day).first_hit():
        return moments
    return moments.map(pc.cast, pa.date32())  # On dates, the library refuses a window of minutes.


def _settle_century(moments: FileColumn) -> int:
    """Return the first of the hundred years around dates that had short years, unless in doubt."""
    years = moments.map(pc.cast, pa.timestamp("us")).map(pc.year)
    distinct_years, _ = years.distinct()
    known_years = distinct_years.drop_null().to_pylist()
    if not known_years:
        return dates.USUAL_FIRST_YEAR
    years.map(pc.greater_equal, dates.first_doubtful_year(known_years)).forbid(
        "{cell}, whose year may be in the 1900s or the 2000s.", "Write the years with four digits."
    )
    return dates.century_around(known_years)
