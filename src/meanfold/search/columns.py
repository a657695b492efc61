"""What the search takes each column of a table for.

Where the user names no keys, `categories_in` picks the columns to encode, and
`with_dates_as_numbers` turns the dates into numbers. `read_columns` then gives every usable column
a `ColumnReading`, by which `meanfold.search.candidates` makes keys of it.
"""

from dataclasses import replace
from enum import StrEnum
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.dates import holds_dates
from meanfold.data.frames import Frame, read_frame
from meanfold.data.values import SAMPLE, Kind, decoded, kind_of
from meanfold.engines.memory import Training
from meanfold.keys import Days, NumberKey
from meanfold.levels import Dictionary
from meanfold.plan.planning import EncoderPlan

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


def categories_in(X: Any) -> list[str]:
    """The selector that stands in where no key is named: every column but numbers and dates."""
    frame = read_frame(X)
    return [name for name in frame.names if _is_category(frame, name)]


def _is_category(frame: Frame, name: str) -> bool:
    kind = frame.kind(name)
    if kind == Kind.NUMBER:
        return frame.holds_object_codes(name)
    return kind != Kind.COMPLEX and not holds_dates(frame.column(name))


def with_dates_as_numbers(training: Training) -> Training:
    """Add `Days` for each date to a plan whose keys come from `categories_in`.

    The time column of `Past` is such a date too, unless ``remainder`` drops it.
    """
    plan = training.plan
    left_out = {*plan.sources, *plan.optional}
    if plan.time_column is not None and plan.options.remainder != "passthrough":
        left_out.add(plan.time_column)
    days: list[NumberKey] = []
    for name in plan.columns:
        if name in left_out:
            continue
        # The selector took all else, so a column that is left and holds no numbers holds dates.
        if training.rows.frame.kind(name) not in (Kind.NUMBER, Kind.COMPLEX):
            days += Days(name).resolve(str)
    return replace(training, plan=replace(plan, number_keys=tuple(days)))


def without_times(plan: EncoderPlan, *, hides_time: bool) -> tuple[list[NumberKey], str]:
    """The `Days` and the ``remainder`` for a table whose keys were not named.

    ``hides_time`` leaves out the time column of `Past`. The time at which a label became known is
    always left out. A date that is left out must not pass through either.
    """
    days = list(plan.number_keys)
    if hides_time:
        days = [key for key in days if key.replaces != plan.time_column]
    leaves_out_a_date = plan.scheme.known_column is not None or len(days) < len(plan.number_keys)
    if leaves_out_a_date and plan.options.remainder == "passthrough":
        return days, "numbers"
    return days, plan.options.remainder


def numeric_columns(training: Training) -> list[str]:
    """The columns of numbers that no key replaces and that the scheme does not read."""
    plan = training.plan
    taken = {*plan.optional, *plan.scheme.columns, *(key.replaces for key in plan.keys)}
    free = [name for name in plan.columns if name not in taken]
    return [name for name in free if training.rows.frame.kind(name) == Kind.NUMBER]


def read_columns(training: Training) -> dict[str, ColumnReading]:
    """The reading of each column that the search may use, in the order of X."""
    plan = training.plan
    usable = {*plan.sources, *numeric_columns(training)}
    dates = {key.replaces for key in plan.number_keys}
    return {
        name: ColumnReading.DATE if name in dates else _reading_of(training.rows.frame, name)
        for name in plan.columns
        if name in usable
    }


def _reading_of(frame: Frame, name: str) -> ColumnReading:
    column = frame.column(name)
    kind = kind_of(column.type)
    if kind == Kind.LIST:
        return ColumnReading.LIST
    if frame.has_fractions(name):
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
    texts = decoded(column).drop_null().unique()[:SAMPLE]
    for separator in _SEPARATORS:
        n_lists = pc.match_substring(texts, separator).true_count
        if n_lists > _LEAST_SHARE_OF_LISTS * len(texts):
            items = pc.utf8_trim_whitespace(pc.split_pattern(texts, separator).flatten())
            if len(items.unique()) < _MOST_DISTINCT_ITEMS * len(items):
                return separator
    return None
