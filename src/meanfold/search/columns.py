"""What the search takes each column of a raw table for."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.dates import holds_dates
from meanfold.data.frames import Frame, read_frame
from meanfold.data.values import SAMPLE, Kind, decoded, kind_of
from meanfold.engines.memory import Training
from meanfold.keys import Days
from meanfold.levels import Dictionary

Reading: TypeAlias = Literal[
    "measurement", "whole numbers", "id", "category", "text", "list", "date"
]

FEW_VALUES = 16
"""So few levels are each known well enough, and have nothing to gain from their parts."""

_SEPARATORS = "|;,"
_LEAST_LISTS = 0.05
"""The share of the distinct texts that must hold a separator."""


def categories_in(X: Any) -> list[str]:
    """The selector that stands in where no key is named: all but numbers and dates."""
    frame = read_frame(X)

    def is_category(name: str) -> bool:
        if frame.kind(name) == Kind.NUMBER:
            return frame.holds_object_codes(name)
        return frame.kind(name) != Kind.COMPLEX and not holds_dates(frame.column(name))

    return list(filter(is_category, frame.names))


def with_dates_as_numbers(training: Training) -> Training:
    """After `categories_in`. The time of `Past` is one of them, unless ``remainder`` drops it."""
    plan, frame = training.plan, training.rows.frame
    left_out = {*plan.sources, *plan.optional}
    if plan.options.remainder != "passthrough":
        left_out.add(plan.time_column or "")
    names = [name for name in plan.columns if name not in left_out]
    dates = [name for name in names if frame.kind(name) not in (Kind.NUMBER, Kind.COMPLEX)]
    numbers = tuple(key for name in dates for key in Days(name).resolve(str))
    return replace(training, plan=replace(plan, number_keys=numbers))


def numeric_columns(training: Training) -> list[str]:
    """Those that no key replaces."""
    plan = training.plan
    return [
        name
        for name in plan.columns
        if name not in {*plan.optional, *plan.scheme.columns}
        and name not in {key.replaces for key in plan.keys}
        and training.rows.frame.kind(name) == Kind.NUMBER
    ]


def readings(training: Training) -> dict[str, Reading]:
    """For each column that the search may use."""
    plan, frame = training.plan, training.rows.frame
    used, dates = (
        {*plan.sources, *numeric_columns(training)},
        {n.replaces for n in plan.number_keys},
    )
    return {
        name: "date" if name in dates else _reading(frame, name)
        for name in plan.columns
        if name in used
    }


def _reading(frame: Frame, name: str) -> Reading:
    column = frame.column(name)
    kind = kind_of(column.type)
    if kind == "list" or frame.has_fractions(name):
        return "list" if kind == "list" else "measurement"
    values = Dictionary.of(column)[0].values
    is_unique = len(values) == len(column) > FEW_VALUES
    if kind == "text" and separator_of(values):
        return "list"
    if kind == "text" and len(values) > FEW_VALUES:
        has_words = pc.match_substring_regex(values[:SAMPLE], r"\s|[^\x00-\x7f]").true_count
        return "id" if is_unique and not has_words else "text"
    if is_unique:
        return "id"
    return "whole numbers" if kind == "number" else "category"


def separator_of(column: pa.Array) -> str | None:
    """What parts a column's texts into items that recur, as the clauses of prose do not."""
    texts = decoded(column).drop_null().unique()[:SAMPLE]
    for separator in _SEPARATORS:
        if pc.match_substring(texts, separator).true_count > _LEAST_LISTS * len(texts):
            items = pc.utf8_trim_whitespace(pc.split_pattern(texts, separator).flatten())
            if len(items.unique()) < 0.9 * len(items):
                return separator
    return None
