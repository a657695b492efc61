"""What kind of column a text spells: numbers, dates, booleans or just text."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.source import Column
from meanfold.cli.values.dates import DATE_SHAPE
from meanfold.cli.values.spelling import MISSING, NUMBER, TEXT, as_level, fits, number_pattern, tidy

FEW_LEVELS = 20
"""Up to this many values such as ``16 GB`` are levels rather than amounts."""

_NEARLY_ALL = 0.95
_SAME_DIGIT = bytes.maketrans(b"23456789", b"11111111")
_SPELLINGS = {
    "filled": "(?s).*",
    "integer": r"[+-]?\d{1,18}",
    "point": number_pattern("point"),
    "comma": number_pattern("comma"),
    "number": NUMBER,
    "marked": r"[+-]?[\d ']*[.,].*",
    # Digits that a number would not keep: leading zeros, too many, or a phone number's plus.
    "code": r"[+-]?(0\d+([.,]\d+)?|\d{19,})|\+\d{7,}",
}
_AMOUNTS = [
    r"[+-]?\p{Sc} ?(-?\d[\d., ]*|-)",  # $4.50, and the "$ -" that accountants write for 0
    r"[+-]?\d[\d., ]*([%\p{Sc}]| \pL{1,4})",  # 8.9%, 45,000 kms
    r"\p{Sc}? ?\(\p{Sc}? ?\d[\d., ]*[%\p{Sc}]?\)",  # losses: (40), ($40), $(40)
    r"\d\d?(,\d\d)+,\d{3}(\.\d+)?",  # lakhs: 4,25,000
]
_WORDS = {
    "missing": MISSING,
    "unit": "|".join(_AMOUNTS),
    "date": DATE_SHAPE,
    "boolean": "(?i)true|false",
}


def profile(column: Column) -> Counter[str]:
    """How many cells of a text column have each spelling, are ``written`` and are ``known``.

    No pattern tells one digit above 0 from another, so a few shapes stand for all numbers.
    """
    if column.stored in column.source.profiles:
        return column.source.profiles[column.stored]
    counts = Counter[str]()
    for cells in column.parts():
        valid, offsets, data = cells.buffers()
        alike = pa.py_buffer(bytes(data or b"").translate(_SAME_DIGIT))
        shapes = pa.Array.from_buffers(TEXT, len(cells), [valid, offsets, alike], -1, cells.offset)
        shapes, rows = pc.value_counts(shapes).flatten()
        shapes = tidy(shapes)
        counts["written"] += len(cells) - cells.null_count
        has_words = fits(shapes, NUMBER).false_count  # a pattern is slow to compile
        for name, pattern in (_SPELLINGS | _WORDS if has_words else _SPELLINGS).items():
            counts[name] += pc.sum(rows.filter(fits(shapes, pattern)), min_count=0).as_py()
    counts["known"] = counts["filled"] - counts["missing"]
    return column.source.profiles.setdefault(column.stored, counts)


def is_guessed(column: Column) -> bool:
    """Only in Parquet does text say for certain that it is neither numbers nor dates."""
    return column.is_text and (column.untyped or column.source.format.family != "parquet")


def kind_of(column: Column) -> str:
    """A `kind_of_type`, or ``amount``: nearly numbers, with units or a few stray words."""
    if not is_guessed(column):
        return kind_of_type(column.type)
    count = profile(column)
    if not (known := count["known"]):
        return "text" if count["filled"] else "empty"
    if count["boolean"] == known:
        return "boolean"
    if not count["code"] and known in (count["point"], count["comma"]):
        return "integer" if count["integer"] == known else "number"
    if count["date"] >= _NEARLY_ALL * known:
        return "date"
    if count["code"] or count["number"] + count["unit"] < _NEARLY_ALL * known:
        return "text"
    is_few = count["unit"] > count["number"] and count_levels(column) <= FEW_LEVELS
    return "text" if is_few else "amount"


def count_levels(column: Column) -> int:
    """The number of distinct values, missing aside. They need not fit in memory."""
    work = column.source.work
    table = work.store(pa.table({"cell": own.unique()}) for own in column.map(as_level).parts())
    return int(work.db.sql(f"SELECT count(DISTINCT cell) FROM {table}").fetchall()[0][0])


def kind_of_type(type_: pa.DataType) -> str:
    """The kind that a file states: text, list, integer, number, date, boolean, empty or other."""
    if isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return "other" if pa.types.is_struct(type_.value_type) else "list"
    if type_ in (TEXT, pa.string(), pa.uuid()):
        return "text"
    if pa.types.is_integer(type_):
        return "integer"
    if pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return "number"
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        return "date"
    return "boolean" if type_ == pa.bool_() else "empty" if type_ == pa.null() else "other"
