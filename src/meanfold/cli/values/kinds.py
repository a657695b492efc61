"""What kind of column a text spells: numbers, dates, booleans or just text."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.source import Column
from meanfold.cli.values.dates import DATE_SHAPE
from meanfold.cli.values.spelling import MISSING, NUMBER, TEXT, as_level, fits, number_pattern, tidy

FEW_LEVELS = 20
"""Up to this many values such as ``16 GB`` are levels rather than amounts."""

_NEARLY_ALL = 0.95
_CELLS_AT_ONCE = 100_000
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
    """How many cells of a text column have each spelling, are ``written`` and are ``known``."""
    source = column.source
    if column.stored not in source.profiles:
        # Arrow compiles a pattern at each use, so short columns are matched together.
        texts = [other for other in source.columns if other.is_text]
        size = max(_CELLS_AT_ONCE // max(source.rows, 1), 1)
        start = [other.stored for other in texts].index(column.stored) // size * size
        source.profiles.update(_profiles(texts[start : start + size]))
    return source.profiles[column.stored]


def _profiles(columns: list[Column]) -> dict[str, Counter[str]]:
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(columns)))
    for _, part in columns[0].source.parts():
        counted = [_count_shapes(column.of(part)) for column in columns]
        shapes, rows = pa.concat_arrays(counted).flatten()
        owners = np.repeat(np.arange(len(columns)), [len(counts) for counts in counted])
        matches = {"written": shapes.is_valid()}
        shapes = tidy(shapes)
        has_words = fits(shapes, NUMBER).false_count
        for name, pattern in (_SPELLINGS | _WORDS if has_words else _SPELLINGS).items():
            matches[name] = fits(shapes, pattern).fill_null(False)
        for name, is_match in matches.items():
            totals[name] += np.bincount(owners, pc.if_else(is_match, rows, 0), len(columns))
    totals["known"] = totals["filled"] - totals["missing"]
    return {
        column.stored: Counter({name: int(counts[at]) for name, counts in totals.items()})
        for at, column in enumerate(columns)
    }


def _count_shapes(cells: pa.Array) -> pa.StructArray:
    """No pattern tells one digit above 0 from another, so a few shapes stand for all numbers."""
    valid, offsets, data = cells.buffers()
    alike = pa.py_buffer(bytes(data or b"").translate(_SAME_DIGIT))
    shapes = pa.Array.from_buffers(TEXT, len(cells), [valid, offsets, alike], -1, cells.offset)
    return pc.value_counts(shapes)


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
        return "other" if type_.value_type.num_fields else "list"
    if type_ in (TEXT, pa.string(), pa.uuid()):
        return "text"
    if pa.types.is_integer(type_):
        return "integer"
    if pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return "number"
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        return "date"
    return "boolean" if type_ == pa.bool_() else "empty" if type_ == pa.null() else "other"
