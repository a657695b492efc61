"""The distinct values of one column, and finding new rows' values among them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame
from meanfold.data.values import (
    MIXED,
    Kind,
    as_mixed,
    bare,
    category_of_row,
    conform,
    float32_twins,
    is_text,
    kind_of,
    refuse_objects,
    refuse_type,
    require_comparable,
    spelled_as,
    spellings_in,
    to_floats,
    to_mask,
)
from meanfold.levels.hashing import bytes_of_one, number_small, number_values, value_words
from meanfold.levels.index import MOST_IN_DICT, HashIndex

_FEW_ROWS = 30_000
"""Below so many rows, Arrow's hash table is faster than ours, as it takes a single call."""
_FEW_TEXTS = 200_000
"""For text it is faster up to so many rows, as ours must first write the text as words."""
_FEW_VALUES = 100
"""Up to so many values are found faster one by one than by the many calls of NumPy."""
_LEVELS_PER_PYTHON_LOOK_UP = 5
"""Arrow hashes about so many long texts in the time that Python looks one up in a dict."""


class Dictionary:
    """The distinct values of a column, in canonical form. A value's code is its position.

    The missing value, if it occurred, comes last.
    """

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getstate__(self) -> dict[str, pa.Array]:
        return {"values": self.values}  # All else is a cache.

    @classmethod
    def of(cls, column: pa.Array, *, in_any_order: bool = False) -> tuple["Dictionary", Integers]:
        """Return the dictionary of a column, and the code of each row.

        What a seed draws for each code depends on the order of the values. ``in_any_order`` is for
        callers that draw nothing, and takes whichever order comes fastest.
        """
        if isinstance(column, pa.DictionaryArray):
            # The categories may be unused, repeated or missing, but the rows need no hashing.
            categories, renumbered = cls.of(_categories(column), in_any_order=in_any_order)
            rows = category_of_row(column).astype(np.intp)
            is_used = np.zeros(len(renumbered), bool)
            is_used[rows] = True
            code_of_category = np.zeros(len(renumbered), np.int32)
            code_of_category[is_used], used = number_small(renumbered[is_used], len(categories))
            dictionary = cls(categories.values.take(used))
            return dictionary, code_of_category.take(rows, mode="wrap")
        if column.null_count == len(column):
            return cls(pa.nulls(min(len(column), 1))), np.zeros(len(column), np.int32)
        if not column.null_count:
            values, codes = _number(column, in_any_order=in_any_order)
            return cls(values), codes
        values, codes_of_present = _number(column.drop_null(), in_any_order=in_any_order)
        codes = np.full(len(column), len(values), np.int32)
        codes[to_mask(column.is_valid())] = codes_of_present
        return cls(_with_missing(values)), codes

    @classmethod
    def of_column(
        cls, frame: Frame, name: str, *, keep: bool = False
    ) -> tuple["Dictionary", Integers]:
        """Do `of`, in any order, for a frame's column. With ``keep``, later calls cost nothing."""
        coded = frame.coded.get(name) or cls.of(frame.column(name), in_any_order=True)
        if keep:
            frame.coded[name] = coded
        return coded

    def find(self, column: pa.Array, name: str) -> Integers:
        """Return the code of each row, or ``len(self)`` for a value that is not here.

        A column whose type cannot match any value is refused, under its ``name``.
        """
        has_values = column.null_count < len(column)
        if has_values and isinstance(column, pa.DictionaryArray):
            code_of_category = self.find(_categories(column), name)
            return code_of_category.take(category_of_row(column), mode="wrap")
        if has_values and not column.null_count:
            return self._find_present(column, name)
        # This is the code of the missing value if that is here, and else means unseen.
        codes = np.full(len(column), len(self._present), np.int32)
        if has_values:
            codes[to_mask(column.is_valid())] = self._find_present(column.drop_null(), name)
        return codes

    def for_one_value(self) -> Callable[[Any, int], int]:
        """Return a function that finds one value's code, and is called as ``dict.get`` is.

        It takes Python text among texts, or a Python number among numbers. Among values of any
        other kind it finds nothing.
        """
        if kind_of(self.values.type) not in (Kind.TEXT, Kind.NUMBER):
            return lambda value, unseen: unseen
        if len(self) <= MOST_IN_DICT or self._find_one is None:
            return self.positions.get
        return self._find_one

    @cached_property
    def positions(self) -> dict[Any, int]:
        """The code of each value that is not missing, with the values as Python objects."""
        return dict(zip(self._present.to_pylist(), range(len(self)), strict=False))

    @cached_property
    def twins(self) -> tuple[Floats, Integers]:
        """The further floats that match a value here, and the code that each of them matches.

        A float matches in its float32 form too (see `float32_twins`), unless that form is itself
        one of the values.
        """
        if self.values.type != pa.float64():
            return np.empty(0), np.empty(0, np.intp)
        twins = float32_twins(to_floats(self._present))
        codes = np.flatnonzero(self._look_up(pa.array(twins)) == len(self._present))
        return twins[codes], codes

    def _find_present(self, column: pa.Array, name: str) -> Integers:
        """`find` for a column without missing values."""
        type_ = self.values.type
        unseen = len(self)
        require_comparable(name, type_, column.type)
        if not len(self._present):
            return np.full(len(column), unseen, np.int32)
        if column.type == MIXED and type_ != MIXED:
            return self._find_mixed_among_typed(column, name)
        if type_ == MIXED and column.type != MIXED:
            return self._find_typed_among_mixed(column, name)
        column, inexact = conform(column, type_)
        codes = self._look_up(column)
        if self.values.null_count:  # The code after the present values is that of missing.
            codes[codes == len(self._present)] = unseen
        if inexact is not None:
            codes[inexact] = unseen
        elif type_ == pa.float64():
            unmatched = np.flatnonzero(codes == unseen)
            if len(unmatched):
                twins, code_of_twin = self._twin_dictionary
                codes[unmatched] = code_of_twin.take(twins._look_up(column.take(unmatched)))
        return codes

    def _find_typed_among_mixed(self, column: pa.Array, name: str) -> Integers:
        """Find values of one type among mixed ones, unless no value here is of that sort."""
        if spelled_as(column.type) not in self._spellings:
            refuse_type(name, self.values.type, column.type)
        distinct, rows = _number(column)
        return self._find_present(as_mixed(distinct), name).take(rows)

    def _find_mixed_among_typed(self, column: pa.Array, name: str) -> Integers:
        """Find mixed values among those of one type, where a stray object is simply unseen.

        The column is refused if none of its values has that type, or if a stray one reads like a
        value here, as the number 1 does beside the text "1".
        """
        distinct, rows = _number(column)
        codes = self._as_mixed._find_present(distinct, name)
        unseen = distinct.filter(codes == len(self))
        if spelled_as(self.values.type) not in spellings_in(distinct):
            refuse_objects(name, self.values.type, unseen)
        look_alikes = unseen.filter(pc.is_in(bare(unseen), self._as_text))
        if len(look_alikes):
            refuse_objects(name, self.values.type, look_alikes)
        return codes.take(rows)

    def _look_up(self, column: pa.Array) -> Integers:
        """Return the positions of values of this type among `_present`, or its length if absent."""
        size = len(self._present)
        if len(column) <= _FEW_VALUES and self._find_one is not None:
            return np.array([self._find_one(value, size) for value in column.to_pylist()], np.int32)
        if self._index is not None:
            words = value_words(column, self._index.width)
            if words is not None:
                return self._index.find(words)
        # Long texts have no index, and Arrow would hash all of them again on every call.
        if len(column) * _LEVELS_PER_PYTHON_LOOK_UP < size:
            return np.array([self.positions.get(value, size) for value in column.to_pylist()])
        return np.array(pc.index_in(column, self._present).fill_null(size))

    @cached_property
    def _present(self) -> pa.Array:
        """The values without the missing one."""
        return self.values[: len(self) - self.values.null_count]

    @cached_property
    def _index(self) -> HashIndex | None:
        source = value_words(self._present)
        return None if source is None else HashIndex(source)

    @cached_property
    def _find_one(self) -> Callable[[Any, int], int] | None:
        """The search of `_index` for one Python value, if these are short texts or numbers."""
        if self._index is None or kind_of(self.values.type) not in (Kind.TEXT, Kind.NUMBER):
            return None
        return self._index.for_one_value(bytes_of_one(self.values.type))

    @cached_property
    def _twin_dictionary(self) -> tuple["Dictionary", Integers]:
        """The `twins` as a dictionary, and their codes here, with "unseen" after the last."""
        twins, codes = self.twins
        return Dictionary(pa.array(twins)), np.append(codes, len(self))

    @cached_property
    def _spellings(self) -> set[str]:
        return set(spellings_in(self.values))

    @cached_property
    def _as_mixed(self) -> "Dictionary":
        return Dictionary(as_mixed(self.values))

    @cached_property
    def _as_text(self) -> pa.Array:
        return bare(self._as_mixed.values)


def _with_missing(values: pa.Array) -> pa.Array:
    return pa.concat_arrays([values, pa.nulls(1, values.type)])


def _categories(column: pa.DictionaryArray) -> pa.Array:
    """Return the values that `category_of_row` points to."""
    return _with_missing(column.dictionary) if column.indices.null_count else column.dictionary


def _number(column: pa.Array, *, in_any_order: bool = False) -> tuple[pa.Array, Integers]:
    """Return the distinct values and the rows' codes, of a column that has rows and no nulls."""
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy() + 0.0)  # Adding 0 turns -0.0 into 0.0.
    if len(column) >= (_FEW_TEXTS if in_any_order and is_text(column.type) else _FEW_ROWS):
        if column.type == pa.int64():
            numbered = _number_dense(column.to_numpy())
            if numbered is not None:
                return numbered
        source = value_words(column)
        if source is not None:
            codes, example_rows = number_values(source)
            return column.take(example_rows), codes
    encoded = column.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def _number_dense(numbers: Integers) -> tuple[pa.Array, Integers] | None:
    """Number integers without hashing, or return None if their range is wider than their count."""
    # The first rows usually show a wide range, which saves a pass over all of them.
    for part in (numbers[:1000], numbers):
        low, high = int(part.min()), int(part.max())
        if high - low >= len(numbers):
            return None
    codes = numbers - low if low else numbers
    if high - low <= 1:  # Both ends of the range occur, so no code is unused.
        return pa.array(range(low, high + 1), pa.int64()), codes
    codes, distinct = number_small(codes, high - low + 1)
    return pa.array(distinct + low), codes
