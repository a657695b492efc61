"""Changing the levels of a state: uniting them with another fit's, and removing some.

In a union the first fit's levels keep their order, and are looked up in a table of the second's.
So adding a small chunk never builds a hash table of everything that came before.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.values import (
    MIXED,
    Kind,
    as_mixed,
    conform,
    is_text,
    kind_of,
    require_comparable,
)
from meanfold.errors import DataError
from meanfold.keys import Key, Path
from meanfold.levels import Dictionary, Levels
from meanfold.refresh import histories
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted

_Entries = TypeVar("_Entries", Levels, Dictionary)


@dataclass(frozen=True)
class Union(Generic[_Entries]):
    """The levels, or the values of one column, that either of two fits has."""

    whole: _Entries
    first: Integers
    """Where each of the first fit's entries is in the whole."""
    second: Integers
    """Where each of the second fit's entries is in the whole."""


class LevelUniter:
    """Unites the levels of keys. Keys that shared a column's dictionary share the united one."""

    def __init__(self) -> None:
        self._unite_values = cache(_unite_values)

    def __call__(self, key: Key, first: Levels, second: Levels) -> Union[Levels]:
        unions = [
            self._unite_values(one, other, str(member.column))
            for member, one, other in zip(key.members, first.members, second.members, strict=True)
        ]
        dictionaries = [union.whole for union in unions]
        if not first.codes:  # The levels of a single member are its values.
            return Union(Levels(dictionaries), unions[0].first, unions[0].second)
        old = [union.first.take(codes) for union, codes in zip(unions, first.codes, strict=True)]
        new = [union.second.take(codes) for union, codes in zip(unions, second.codes, strict=True)]
        places, appended = _place_second(Levels(dictionaries, new).find(old), len(second))
        codes = [
            np.concatenate([one, other[appended]]) for one, other in zip(old, new, strict=True)
        ]
        return Union(Levels(dictionaries, codes), np.arange(len(first), dtype=np.int32), places)


def _place_second(in_second: Integers, n_second: int) -> tuple[Integers, Integers]:
    """The place in the union of each entry of the second fit, and the entries that are appended.

    ``in_second`` is where each entry of the first fit is in the second, or ``n_second`` if nowhere.
    """
    n_first = len(in_second)
    places = np.full(n_second + 1, -1, np.int32)
    places[in_second] = np.arange(n_first)
    appended = np.flatnonzero(places[:n_second] < 0)
    places[appended] = np.arange(n_first, n_first + len(appended))
    return places[:n_second], appended


def _unite_values(first: Dictionary, second: Dictionary, column: str) -> Union[Dictionary]:
    """Unite the values of one column. As in any dictionary, the missing value comes last."""
    old, new = _in_one_type(first.values.drop_null(), second.values.drop_null(), column)
    places, appended = _place_second(Dictionary(new).find(old, column), len(new))
    missing = pa.nulls(max(first.values.null_count, second.values.null_count), old.type)
    values = pa.concat_arrays([old, new.take(appended), missing])

    def with_missing(codes: Integers, side: Dictionary) -> Integers:
        if side.values.null_count:
            codes = np.append(codes, len(values) - 1)
        return codes.astype(np.int32)

    return Union(
        Dictionary(values), with_missing(np.arange(len(old)), first), with_missing(places, second)
    )


def _in_one_type(old: pa.Array, new: pa.Array, column: str) -> tuple[pa.Array, pa.Array]:
    """Both arrays in a type that holds every value exactly, which is the older one's if it can."""
    if old.type == new.type:
        return old, new
    if not len(new):
        return old, pa.nulls(0, old.type)
    if not len(old):
        return pa.nulls(0, new.type), new
    require_comparable(column, old.type, new.type)
    if MIXED in (old.type, new.type):
        return as_mixed(old), as_mixed(new)
    if is_text(old.type):
        return old.cast(pa.large_string()), new.cast(pa.large_string())
    for candidate in (old.type, new.type):
        exact_old, exact_new = _exactly(old, candidate), _exactly(new, candidate)
        if exact_old is not None and exact_new is not None:
            return exact_old, exact_new
    if kind_of(old.type) == Kind.NUMBER:
        return as_mixed(old), as_mixed(new)
    raise DataError(
        "Column {column!r} held {old} before and holds {new} now, and neither type can hold all "
        "its values.",
        "Convert it to the type that it had.",
        column=column,
        old=str(old.type),
        new=str(new.type),
    )


def _exactly(values: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    """The values in another type, or None if that would change any of them."""
    converted, is_inexact = conform(values, arrow_type)
    if is_inexact is not None and is_inexact.any():
        return None
    return converted


def without_levels(fitted: Fitted, gone: Mapping[Path, Mask]) -> Fitted:
    """The state without some levels, and without the values that only those levels used.

    ``gone`` marks levels of some of `Plan.parts`. Their children in a hierarchy go too.
    """

    @cache  # Keys that shared a dictionary, and keep the same values, still share it.
    def narrowed(dictionary: Dictionary, is_used: bytes) -> Dictionary:
        return Dictionary(dictionary.values.filter(np.frombuffer(is_used, bool)))

    tables = {}
    kept: dict[Path, Mask] = {}
    for part in fitted.plan.parts:
        table = fitted.tables[part.path]
        keep = ~gone.get(part.path, np.zeros(len(table.levels), bool))
        parent = fitted.plan.above(part)
        if parent is not None:
            keep &= kept[parent.path][fitted.tables[parent.path].levels.above(table.levels)]
        keep |= part.is_blank(table.levels)
        kept[part.path] = keep
        tables[part.path] = Table(
            _kept_levels(table.levels, keep, narrowed),
            table.evidence.take(np.flatnonzero(keep)),
            histories.of_levels(table.history, keep),
        )
    return replace(fitted, tables=tables)


def _kept_levels(
    levels: Levels, keep: Mask, narrowed: Callable[[Dictionary, bytes], Dictionary]
) -> Levels:
    """``narrowed`` gives a dictionary with only the values that a mask, as bytes, marks."""
    if not levels.codes:  # The levels of a single member are its values.
        return Levels([narrowed(levels.members[0], keep.tobytes())])
    members, codes = [], []
    for dictionary, old_codes in zip(levels.members, levels.codes, strict=True):
        kept_codes = old_codes[keep]
        is_used = np.zeros(len(dictionary), bool)
        is_used[kept_codes] = True
        members.append(narrowed(dictionary, is_used.tobytes()))
        codes.append((np.cumsum(is_used, dtype=np.int32) - 1)[kept_codes])
    return Levels(members, codes)
