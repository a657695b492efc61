"""The distinct values of one column."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import (
    MIXED,
    Kind,
    as_mixed,
    bare,
    conform,
    float32_twins,
    kind_of,
    refuse_objects,
    refuse_type,
    require_comparable,
    spelled_as,
    spellings_in,
    to_floats,
    to_mask,
)
from meanfold.levels.hashing import number_small, number_values
from meanfold.levels.index import MOST_IN_DICT, HashIndex
from meanfold.levels.words import bytes_of_one, value_words

_FEW_ROWS = 30_000
"""Below this, Arrow's hash table wins, as it takes one call."""


class Dictionary:
    """Distinct canonical values. Missing, if it occurred, is the last one."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def of(cls, column: pa.Array) -> tuple["Dictionary", Integers]:
        """The dictionary of a column, and the code of each row."""
        if isinstance(column, pa.DictionaryArray):
            # The categories may be unused, repeated or missing, but the rows need no hashing.
            categories, renumbered = cls.of(_with_missing(column.dictionary))
            codes, used = number_small(renumbered.take(_indices(column)), len(categories))
            return cls(categories.values.take(used)), codes
        if not column.null_count and len(column):
            values, codes = _number(column)
            return cls(values), codes
        if column.null_count == len(column):
            return cls(pa.nulls(min(len(column), 1))), np.zeros(len(column), np.int32)
        values, present = _number(column.drop_null())
        codes = np.full(len(column), len(values), np.int32)
        codes[to_mask(column.is_valid())] = present
        return cls(_with_missing(values)), codes

    def find(self, column: pa.Array, name: str) -> Integers:
        """The code of each row, or ``len(self)`` for a value that is not here."""
        if isinstance(column, pa.DictionaryArray):
            indices = _indices(column)
            if column.null_count < len(column):
                return self.find(_with_missing(column.dictionary), name).take(indices)
        if not column.null_count and len(column):
            return self._find_present(column, name)
        codes = np.full(len(column), len(self._present), np.int32)
        if column.null_count < len(column):
            codes[to_mask(column.is_valid())] = self._find_present(column.drop_null(), name)
        return codes

    def _find_present(self, column: pa.Array, name: str) -> Integers:
        kind = self.values.type
        require_comparable(name, kind, column.type)
        if not len(self._present):
            return np.full(len(column), len(self), np.int32)
        if column.type == MIXED and kind != MIXED:
            return self._find_objects(column, name)
        if kind == MIXED and column.type != MIXED:
            if spelled_as(column.type) not in self._families:  # periods at fit, then text
                refuse_type(name, kind, column.type)
            distinct, rows = _number(column)
            return self._find_present(as_mixed(distinct), name).take(rows)
        column, inexact = conform(column, kind)
        codes = self._look_up(column)
        if self.values.null_count:
            codes[codes == len(self._present)] = len(self)
        if inexact is not None:
            codes[inexact] = len(self)
        elif kind == pa.float64() and len(unseen := np.flatnonzero(codes == len(self))):
            twins, levels = self._twins
            codes[unseen] = levels.take(twins._look_up(column.take(unseen)))
        return codes

    def _find_objects(self, column: pa.Array, name: str) -> Integers:
        """A stray object is unseen, unless it reads like a level or all are of another type."""
        distinct, rows = _number(column)
        codes = self._as_mixed._find_present(distinct, name)
        unseen = distinct.filter(codes == len(self))
        if spelled_as(self.values.type) not in spellings_in(distinct):
            refuse_objects(name, self.values.type, unseen)
        if len(alike := unseen.filter(pc.is_in(bare(unseen), self._bare))):
            refuse_objects(name, self.values.type, alike)
        return codes.take(rows)

    @cached_property
    def twins(self) -> tuple[Floats, Integers]:
        """Further floats that match a value, as its other form in float32, and their codes."""
        if self.values.type != pa.float64():
            return np.empty(0), np.empty(0, np.intp)
        twins = float32_twins(to_floats(self._present))
        codes = np.flatnonzero(self._look_up(pa.array(twins)) == len(self._present))
        return twins[codes], codes

    @cached_property
    def _twins(self) -> tuple["Dictionary", Integers]:
        twins, codes = self.twins
        return Dictionary(pa.array(twins)), np.append(codes, len(self))

    def _look_up(self, column: pa.Array) -> Integers:
        size = len(self._present)
        if self._index is not None and (words := value_words(column, self._index.width)):
            return self._index.find(words)
        if len(column) * 20 < size:  # long text: Arrow would hash every level again on each call
            return np.array([self.positions.get(value, size) for value in column.to_pylist()])
        found = pc.index_in(column, self._present)
        return np.array(found.fill_null(size))

    def for_one_value(self) -> Callable[[Any, int], int]:
        """Like ``positions.get``, for Python text among text or a Python number among numbers."""
        if kind_of(self.values.type) not in (Kind.TEXT, Kind.NUMBER):
            return lambda value, unseen: unseen
        if len(self) <= MOST_IN_DICT or self._index is None:
            return self.positions.get
        return self._index.for_one_value(bytes_of_one(self.values.type))

    @cached_property
    def positions(self) -> dict[Any, int]:
        """The code of each value that is not missing, by Python object."""
        return dict(zip(self._present.to_pylist(), range(len(self)), strict=False))

    @cached_property
    def _present(self) -> pa.Array:
        return self.values[: len(self) - self.values.null_count]

    @cached_property
    def _index(self) -> HashIndex | None:
        source = value_words(self._present)
        return HashIndex(source) if source else None

    @cached_property
    def _families(self) -> set[str]:
        return set(spellings_in(self.values))

    @cached_property
    def _bare(self) -> pa.Array:
        return bare(self._as_mixed.values)

    @cached_property
    def _as_mixed(self) -> "Dictionary":
        return Dictionary(as_mixed(self.values))


def _with_missing(values: pa.Array) -> pa.Array:
    return pa.concat_arrays([values, pa.nulls(1, values.type)])


def _indices(column: pa.DictionaryArray) -> Integers:
    """Each row's category, with missing after the last one."""
    indices = column.indices
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(len(column.dictionary))
    return np.asarray(indices.to_numpy())


def _number(column: pa.Array) -> tuple[pa.Array, Integers]:
    """The distinct values and the codes of a column that has rows and no nulls."""
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy() + 0.0)  # turns -0.0 into 0.0
    if len(column) >= _FEW_ROWS:
        if column.type == pa.int64() and (dense := _number_dense(column.to_numpy())):
            return dense
        if source := value_words(column):
            codes, examples = number_values(source)
            return column.take(examples), codes
    encoded = column.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def _number_dense(numbers: Integers) -> tuple[pa.Array, Integers] | None:
    """Integers that lie close together are their own slots."""
    for part in (numbers[:1000], numbers):  # the first rows usually settle it
        low, high = int(part.min()), int(part.max())
        if high - low >= len(numbers):
            return None
    codes = numbers - low if low else numbers
    if high - low <= 1:
        return pa.array(range(low, high + 1), pa.int64()), codes
    codes, distinct = number_small(codes, high - low + 1)
    return pa.array(distinct + low), codes
