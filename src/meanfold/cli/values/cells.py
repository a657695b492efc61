"""Reading a column as numbers, times or lists. A cell that does not fit is refused."""

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.source import Column, Source, folded
from meanfold.cli.values import spelling
from meanfold.cli.values.dates import ISO, USUAL_FIRST_YEAR, find_format, read_dates, settle_century
from meanfold.cli.values.kinds import kind_of, kind_of_type, profile
from meanfold.cli.values.spelling import fits, in_sql, misfits, to_number

_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"


def known(column: Column) -> Column:
    """Tidy text, or null where it spells a missing value."""
    text = column.map(spelling.as_level).map(spelling.tidy)
    if column.is_text and profile(column)["missing"]:
        return text.map(lambda cells: spelling.without(cells, fits(cells, spelling.MISSING)))
    return text


def lists(column: Column, item: str = "VARCHAR") -> Column:
    """Lists, which text may spell as ``["a", "b"]``."""
    value, cast = known(column) if column.is_text else column, f"TRY_CAST(cell AS {item}[])"
    value.map(spelling.is_lost, in_sql, cast).forbid(
        'which is not a list such as ["a", "b"]. For items with a separator between them, '
        f"encode with --items '{column.name}:;' or the like."
    )
    return value.map(in_sql, cast)


def number(column: Column, remedy: str = "Correct it.") -> Column:
    """Integers if all cells are, else floats. Words such as ``NA`` are missing."""
    if not column.is_text:
        if kind_of(column) not in ("integer", "number", "boolean"):
            column.map(pc.is_valid).forbid(f"which is not a number. {remedy}")
        return column
    count, text = profile(column), known(column)
    if count["integer"] == count["known"]:
        return text.map(to_number, "point", pa.int64())
    if count["number"] < count["known"]:
        text.map(misfits, spelling.NUMBER).forbid(f"which is not a number. {remedy}")
    if (mark := _mark(column)) is None:
        text.map(fits, r".*[.,]\d.*").forbid(
            "whose mark may set apart decimals or thousands. "
            "Give --decimal point or --decimal comma."
        )
    if count[mark := mark or "point"] < count["known"]:
        text.map(misfits, spelling.number_pattern(mark)).forbid(
            f"which is no number with a decimal {mark}. Correct it, or check --decimal."
        )
    if count["marked"]:
        column.source.settings.marks.setdefault(folded(column.name), mark)
    return text.map(to_number, mark, pa.float64())


def file_mark(source: Source) -> str | None:
    """The decimal mark on which all columns of numbers agree."""
    marks = {_own_mark(c) for c in source.columns if c.is_text and kind_of(c) == "number"} - {None}
    return marks.pop() if len(marks) == 1 else None


def time(column: Column, dates: bool | None = None) -> Column:
    """Moments, or plain numbers. ``dates`` says which, where that is already settled."""
    if dates is None:
        stated = column.source.reading.date_format or _is_compact(column)
        dates = bool(stated) or not _is_numeric(column)
    times = moments(column) if dates else number(column)
    times.map(pc.is_null).forbid("but each row needs its time. Fill it in.")
    return times


def moments(column: Column) -> Column:
    """Dates or datetimes, of which some may be missing."""
    if kind_of_type(column.type) == "date":
        return column
    text, format_ = known(column), column.source.reading.date_format
    settings, name = column.source.settings, folded(column.name)
    usual = settings.date_formats.get(name, ISO)
    if not format_:
        format_ = "%Y%m%d" if _is_compact(column) else find_format(text, usual)
    dates = read_dates(text, format_, settings.first_years.get(name, USUAL_FIRST_YEAR))
    if "%y" in format_ and "%y" not in usual:  # otherwise the training file has settled it
        settings.first_years[name] = settle_century(dates)
    settings.date_formats.setdefault(name, format_)
    return dates


def _is_numeric(column: Column) -> bool:
    if column.is_text:
        return profile(column)["number"] > profile(column)["known"] / 2
    return kind_of(column) in ("integer", "number")


def _is_compact(column: Column) -> bool:
    """Whether all are dates like 20240131, on which a window of numbers would be wrong."""
    return _is_numeric(column) and not known(column).map(misfits, _COMPACT_DATE).first()


def _own_mark(column: Column) -> str | None:
    points, commas = profile(column)["point"], profile(column)["comma"]
    return None if points == commas else "point" if points > commas else "comma"


def _mark(column: Column) -> str | None:
    """The decimal mark of a text column, or None if nothing tells."""
    source = column.source
    mark = source.reading.decimal or _own_mark(column) or file_mark(source)
    mark = mark or source.settings.marks.get(folded(column.name))
    if mark or source.separator == ";":  # the custom where commas are decimal
        return mark
    return None if column.map(pc.match_substring, ",").first() else "point"
