"""What the search takes each column of a table for.

Where the user names no keys, `as_raw_table` picks the columns to encode, and a key that reads
each column of spelled numbers or dates. `read_columns` then gives every usable column a
`ColumnReading`, by which `meanfold.search.candidates` makes keys of it.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.dates import holds_dates
from meanfold.data.frames import Frame, read_frame
from meanfold.data.spelled.cells import TEXT, fits, trimmed
from meanfold.data.spelled.dates import COMPACT_FORMAT
from meanfold.data.spelled.retyped import DOTTED, spelling_of_one
from meanfold.data.values import SAMPLE, Kind, decoded, has_fractions, kind_of
from meanfold.engines.memory import Training
from meanfold.keys import Days, Number, NumberKey, guess_key
from meanfold.levels import Dictionary
from meanfold.plan.abilities import Road, takes
from meanfold.state.fitted import Fitted

FEW_VALUES = 16
"""So few levels are each known well enough, and have nothing to gain from their parts."""

_SEPARATORS = "|;,"
"""What may part a text into a list. The comma comes last, as items themselves may hold one."""

_LEAST_SHARE_OF_LISTS = 0.05
"""In a column of lists, more than this share of the distinct texts hold the separator."""

_MOST_DISTINCT_ITEMS = 0.9
"""The items of lists recur, as the clauses of prose do not: under this share are distinct."""

_SIGN_OF_WORDS = r"\s|[^\x00-\x7f]"
"""An id has no space, nor a letter outside ASCII, as in the scripts that need no spaces."""


class ColumnReading(StrEnum):
    """What a column is taken for, in the words of ``report_``."""

    MEASUREMENT = "measurement"
    """Numbers, some of which have fractions."""
    WHOLE_NUMBERS = "whole numbers"
    """Numbers that may be amounts or codes."""
    ID = "id"
    """Values that differ in every row, and are not prose."""
    CATEGORY = "category"
    """A few texts, or values that are neither text nor numbers."""
    TEXT = "text"
    """Many texts, whose words may say something."""
    LIST = "list"
    """Lists, or texts that a separator parts into items."""
    DATE = "date"
    EMPTY = "empty"
    """Nothing but missing values."""


def all_but_numbers(X: Any) -> list[str]:
    """The selector that stands in where no key is named. `as_raw_table` sorts out its columns."""
    frame = read_frame(X)
    return [name for name in frame.names if not _passes_through(frame, name)]


def _passes_through(frame: Frame, name: str) -> bool:
    kind = frame.kind(name)
    return kind == Kind.COMPLEX or (kind == Kind.NUMBER and not frame.holds_object_codes(name))


def as_raw_table(training: Training, roads: Sequence[Road]) -> Training:
    """Of a plan whose keys come from `all_but_numbers`, keep as keys only the categories.

    Numbers and dates in any spelling get the key that reads them, and so does the time column of
    `Past`, unless ``remainder`` drops it. Columns without any value get none.
    """
    plan, frame = training.plan, training.rows.frame
    readers = {key.column: key for key in plan.number_keys}
    columns = [key.columns[0] for key in plan.keys if not is_empty(frame, key.columns[0])]
    for name in columns:
        if name not in readers and (reader := _reader_of(frame, name, roads)):
            [readers[name]] = reader.resolve(str)
    time = plan.time_column
    if time and plan.options.remainder == "passthrough" and frame.kind(time) != Kind.NUMBER:
        readers.setdefault(time, Days(time).resolve(str)[0])
    categories = [name for name in columns if name not in readers]
    keys = tuple(key for key in plan.keys if key.columns[0] in categories)
    plan = replace(
        plan,
        keys=keys,
        stats={key.name: plan.stats[key.name] for key in keys},
        number_keys=tuple(readers[name] for name in plan.columns if name in readers),
        selected=categories,
    )
    return replace(training, plan=plan)


def _reader_of(frame: Frame, name: str, roads: Sequence[Road]) -> Days | Number | None:
    """The key that makes numbers of a column, or None if its values are categories."""
    column = frame.column(name)
    if frame.kind(name) == Kind.CATEGORICAL and not holds_dates(column):
        return None
    guess = guess_key(column, name)
    if guess is None:
        return None
    if isinstance(guess.key, Number) and not all(takes(k, roads) for k in guess.key.resolve(str)):
        return guess.key if len(column.unique()) > FEW_VALUES else None  # A few do as levels.
    return guess.key


def is_empty(frame: Frame, name: str) -> bool:
    return frame.kind(name) != Kind.COMPLEX and frame.column(name).null_count == frame.n_rows


def readers_and_remainder(training: Training, *, hides_time: bool) -> tuple[list[NumberKey], str]:
    """The keys that read numbers and dates, and the ``remainder``, for a raw table.

    ``hides_time`` leaves out the time column of `Past`. The time at which a label became known is
    always left out, as are columns without any value. None of these must pass through either.
    Where all that passes through is numbers, ``"numbers"`` keeps them so in later rows.
    """
    plan = training.plan
    readers = [
        key for key in plan.number_keys if not (hides_time and key.column == plan.time_column)
    ]
    leaves_out_a_column = (
        plan.scheme.known_column is not None
        or len(readers) < len(plan.number_keys)
        or any(is_empty(training.rows.frame, name) for name in plan.columns)
    )
    passing = [name for name in plan.order if name not in plan.encoded]
    passes_only_numbers = bool(passing) and set(passing) <= set(numeric_columns(training))
    if (leaves_out_a_column or passes_only_numbers) and plan.options.remainder == "passthrough":
        return readers, "numbers"
    return readers, plan.options.remainder


def numeric_columns(training: Training) -> list[str]:
    """The columns of numbers that no key replaces and that the scheme does not read."""
    plan = training.plan
    replaced = (key.replaces for key in (*plan.keys, *plan.number_keys))
    taken = {*plan.optional, *plan.scheme.columns, *replaced}
    free = [name for name in plan.columns if name not in taken]
    return [name for name in free if training.rows.frame.kind(name) == Kind.NUMBER]


def spellings_of(fitted: Fitted) -> dict[str, str]:
    """The `spelling_of_one` in each column of levels, lists or dates that may come typed later."""
    readers = [key.member for key in fitted.plan.number_keys]
    dates = [reader for reader in readers if isinstance(reader, Days)]
    spellings = {str(date.column): "1" for date in dates if date.format == COMPACT_FORMAT}
    for key in fitted.plan.keys:
        if key.replaces and key.path in fitted.tables:
            levels = fitted.tables[key.path].levels.members[0].values.drop_null()
            if kind_of(levels.type) == Kind.TEXT and (one := spelling_of_one(_items_of(levels))):
                spellings[key.replaces] = one
    return spellings


def _items_of(levels: pa.Array) -> pa.Array:
    """Any item of a list may fill a cell alone. Other text is its own item."""
    texts, separator = levels.cast(TEXT), separator_of(levels)
    return trimmed(pc.split_pattern(texts, separator).flatten()).drop_null() if separator else texts


def dotted_columns(training: Training) -> list[str]:
    """The columns of text with cells such as 12.500 that are read as thousands."""
    frame, names = training.rows.frame, []
    for key in training.plan.number_keys:
        if isinstance(key.member, Number) and key.member.decimal == "comma":
            cells = decoded(frame.column(key.column))
            is_text = kind_of(cells.type) == Kind.TEXT
            if is_text and fits(trimmed(cells.cast(TEXT)), DOTTED).true_count:
                names.append(key.column)
    return names


def read_columns(training: Training) -> dict[str, ColumnReading]:
    """The reading of each column that the search may use or that is empty, in the order of X."""
    plan, frame = training.plan, training.rows.frame
    usable = {*plan.sources, *numeric_columns(training)}
    readers = {key.column: key for key in plan.number_keys}
    readings = {}
    for name in plan.columns:
        if is_empty(frame, name):
            readings[name] = ColumnReading.EMPTY
        elif name in readers and readers[name].reads == "datetime":
            readings[name] = ColumnReading.DATE
        elif name in readers:
            readings[name] = _reading_of(readers[name].member.read(frame))
        elif name in usable:
            readings[name] = _reading_of(frame.column(name))
    return readings


def count_unread(training: Training) -> dict[str, int]:
    """For each column that is read as numbers or dates, the cells that hold something else."""
    frame = training.rows.frame
    counts = {}
    for key in training.plan.number_keys:
        unread = frame.column(key.column).filter(key.member.read(frame).is_null()).drop_null()
        if kind_of(unread.type) == Kind.TEXT:  # A blank cell is missing, like a null.
            unread = trimmed(decoded(unread).cast(TEXT)).drop_null()
        counts[key.column] = len(unread)
    return counts


def _reading_of(column: pa.Array) -> ColumnReading:
    kind = kind_of(column.type)
    if kind == Kind.LIST:
        return ColumnReading.LIST
    if has_fractions(column):
        return ColumnReading.MEASUREMENT

    distinct = Dictionary.of(column)[0].values
    has_many_values = len(distinct) > FEW_VALUES
    differs_in_every_row = has_many_values and len(distinct) == len(column)
    if kind == Kind.TEXT:
        if separator_of(distinct):
            return ColumnReading.LIST
        if differs_in_every_row and not _has_words(distinct):
            return ColumnReading.ID
        return ColumnReading.TEXT if has_many_values else ColumnReading.CATEGORY
    if differs_in_every_row:
        return ColumnReading.ID
    return ColumnReading.WHOLE_NUMBERS if kind == Kind.NUMBER else ColumnReading.CATEGORY


def _has_words(texts: pa.Array) -> bool:
    return bool(pc.match_substring_regex(texts[:SAMPLE], _SIGN_OF_WORDS).true_count)


def separator_of(column: pa.Array) -> str | None:
    """The character that parts a column's texts into items that recur, if there is one."""
    texts = decoded(column).drop_null().unique()[:SAMPLE].cast(TEXT)
    for separator in _SEPARATORS:
        n_lists = pc.match_substring(texts, separator).true_count
        if n_lists > _LEAST_SHARE_OF_LISTS * len(texts):
            items = pc.utf8_trim_whitespace(pc.split_pattern(texts, separator).flatten())
            if len(items.unique()) < _MOST_DISTINCT_ITEMS * len(items):
                return separator
    return None
