"""From one row's Python values to its levels.

Text, numbers and None are found without NumPy. Any other value is looked up as a column of one
row, so the rules for what is the same level, and what is refused, stay those of ``transform``.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.objects import as_column
from meanfold.data.texts import tokens_of
from meanfold.data.values import Kind, is_text, kind_of
from meanfold.keys import Items, Key, Member, Vocabulary
from meanfold.keys.tokens import keeps_recent
from meanfold.levels import Dictionary, Levels

Row: TypeAlias = Mapping[Any, Any]
Finder: TypeAlias = Callable[[Row], int]
"""The code of a row, which is the number of codes if it is unseen."""

_TEXT = frozenset({str, np.str_})
_NUMBERS = frozenset({int, float, bool})
_NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?efd" + np.typecodes["AllInteger"])


def level_finder(key: Key, levels: Levels) -> Finder:
    finders = [_value_finder(*pair) for pair in zip(key.members, levels.members, strict=True)]
    if not levels.codes:
        return finders[0]
    position, unseen = levels.for_one_combination(), len(levels)
    members = list(zip(finders, levels.sizes, strict=True))

    def find(row: Row) -> int:
        combination = 0
        for find_member, size in members:
            combination = combination * size + find_member(row)
        return position(combination, unseen)

    return find


def _value_finder(member: Member, dictionary: Dictionary) -> Finder:
    name, derive = str(member.column), member.for_one_row()
    kind, unseen = dictionary.values.type, len(dictionary)
    missing: int = unseen - dictionary.values.null_count
    text = _TEXT if is_text(kind) else ()
    numeric = kind_of(kind) == Kind.NUMBER
    position = dictionary.for_one_value()
    twins = dict(zip(*(part.tolist() for part in dictionary.twins), strict=True))

    def find(row: Row) -> int:
        value = given = row[name] if derive is None else derive(row[name])
        if type(value) in text:
            return position(value, unseen)
        if type(value) in _NUMPY_NUMBERS:
            value = value.item()  # NumPy would compare a long integer as a float
        if value is None or (type(value) is float and value != value):
            return missing
        if numeric and type(value) in _NUMBERS:
            return twins[value] if value in twins else position(value, unseen)
        return int(dictionary.find(as_column(given), name)[0])

    return find


def item_finder(items: Items, dictionary: Dictionary) -> Callable[[Row], dict[Any, int]]:
    """The code of each distinct item of a row. An empty row has the blank, under None."""
    name, kind, unseen = str(items.column), dictionary.values.type, len(dictionary)
    own = str if is_text(kind) else int if pa.types.is_integer(kind) else None
    position = dictionary.for_one_value()

    def find(row: Row) -> dict[Any, int]:
        value = listed = row[name]
        if type(value) is str and items.sep is not None:
            listed = value.split(items.sep)
        elif value is None:
            listed = []
        if type(listed) is list and all(type(item) is own for item in listed):
            items.require_few(len(listed))
            stripped = filter(None, map(str.strip, listed)) if own is str else listed
            return {item: position(item, unseen) for item in stripped} or {None: unseen - 1}
        entries = items.explode(as_column(value))
        values = entries.dictionary.values.take(entries.codes)
        return dict(zip(values.to_pylist(), dictionary.find(values, name).tolist(), strict=True))

    return find


def token_finder(part: Vocabulary, dictionary: Dictionary) -> Callable[[Row], list[int]]:
    """The code of each token of a row."""
    name, position, unseen = part.columns[0], dictionary.for_one_value(), len(dictionary)
    keep_recent = keeps_recent(dictionary)

    def find(row: Row) -> list[int]:
        text = (
            row[name] if type(row[name]) is str else part.as_text(as_column(row[name]))[0].as_py()
        )
        if not text:
            return []
        part.require_short(len(text.encode(errors="replace")))
        return [position(token, unseen) for token in tokens_of(text, keep_recent=keep_recent)]

    return find


def number_finder(member: Member) -> Callable[[Row], float]:
    name, derive = str(member.column), member.for_one_row() or float
    return lambda row: math.nan if (number := derive(row[name])) is None else number
