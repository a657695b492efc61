"""The levels of two fits as one set.

The first fit's levels keep their order, and the second's are looked up in a table of its own
size: adding a small chunk never builds a hash table of everything that came before.
"""

from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import (
    MIXED,
    Kind,
    as_mixed,
    conform,
    is_text,
    kind_of,
    require_comparable,
)
from meanfold.errors import MeanfoldError
from meanfold.keys import Key
from meanfold.levels import Dictionary, Levels

T = TypeVar("T")


@dataclass(frozen=True)
class Union(Generic[T]):
    whole: T
    first: Integers
    """Where each of the first side's entries is in the whole."""
    second: Integers


class LevelUniter:
    """Keys that shared a column's dictionary share the united one too."""

    def __init__(self) -> None:
        self._unite_values = cache(_unite_values)

    def __call__(self, key: Key, first: Levels, second: Levels) -> Union[Levels]:
        members = [
            self._unite_values(one, other, str(member.column))
            for member, one, other in zip(key.members, first.members, second.members, strict=True)
        ]
        dictionaries = [member.whole for member in members]
        if not first.codes:
            return Union(Levels(dictionaries), members[0].first, members[0].second)
        old = [union.first.take(codes) for union, codes in zip(members, first.codes, strict=True)]
        new = [union.second.take(codes) for union, codes in zip(members, second.codes, strict=True)]
        places, added = _place(Levels(dictionaries, new).find(old), len(second))
        codes = [np.concatenate([one, other[added]]) for one, other in zip(old, new, strict=True)]
        return Union(Levels(dictionaries, codes), np.arange(len(first), dtype=np.int32), places)


def _place(found: Integers, size: int) -> tuple[Integers, Integers]:
    """The places of the second side's ``size`` entries, and those of them that are appended.

    ``found`` is where each entry of the first side is in the second, or ``size``.
    """
    places = np.full(size + 1, -1, np.int32)
    places[found] = np.arange(len(found))
    added = np.flatnonzero(places[:size] < 0)
    places[added] = np.arange(len(found), len(found) + len(added))
    return places[:size], added


def _unite_values(first: Dictionary, second: Dictionary, name: str) -> Union[Dictionary]:
    old, new = _in_one_type(first.values.drop_null(), second.values.drop_null(), name)
    places, added = _place(Dictionary(new).find(old, name), len(new))
    missing = pa.nulls(max(first.values.null_count, second.values.null_count), old.type)
    values = pa.concat_arrays([old, new.take(added), missing])

    def with_missing(codes: Integers, side: Dictionary) -> Integers:
        return np.append(codes, [len(values) - 1] * side.values.null_count).astype(np.int32)

    return Union(
        Dictionary(values), with_missing(np.arange(len(old)), first), with_missing(places, second)
    )


def _in_one_type(old: pa.Array, new: pa.Array, name: str) -> tuple[pa.Array, pa.Array]:
    """Both in a type that holds every value exactly, which is the older one's if it can be."""
    if old.type == new.type:
        return old, new
    if not len(new):
        return old, pa.nulls(0, old.type)
    if not len(old):
        return pa.nulls(0, new.type), new
    require_comparable(name, old.type, new.type)
    if MIXED not in (old.type, new.type):
        if is_text(old.type):
            return old.cast(pa.large_string()), new.cast(pa.large_string())
        for kind in (old.type, new.type):
            cast = [conform(side, kind) for side in (old, new)]
            if not any(inexact is not None and inexact.any() for _, inexact in cast):
                return cast[0][0], cast[1][0]
        if kind_of(old.type) != Kind.NUMBER:
            raise MeanfoldError(
                f"Column {name!r} held {old.type} before and holds {new.type} now, and neither "
                "type can hold all its values. Convert it to the type that it had."
            )
    return as_mixed(old), as_mixed(new)
