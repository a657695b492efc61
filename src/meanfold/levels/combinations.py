"""The levels of a key: the combinations of its members' values that occurred."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.sorting import run_starts
from meanfold.levels.dictionary import Dictionary
from meanfold.levels.hashing import blocks, bytes_of_one, number_small, number_values, packed_words
from meanfold.levels.index import MOST_IN_DICT, HashIndex

_ALWAYS_FEW_COMBINATIONS = 1024
"""A slot for each of so many possible combinations is cheap, however few the rows are."""


def number_combinations(
    codes: Sequence[Integers], sizes: Sequence[int]
) -> tuple[Integers, tuple[Integers, ...]]:
    """Number the distinct combinations of several columns of codes.

    The codes of a column are below its entry in ``sizes``. The result is the number of each row's
    combination and, for each column, the code that it has in each combination.
    """
    source = packed_words(codes, sizes)
    n_possible = math.prod(sizes)
    if n_possible <= max(2 * source.rows, _ALWAYS_FEW_COMBINATIONS):
        packed = source.read(slice(None))[:, 0].view(np.int64)
        numbers, distinct = number_small(packed, n_possible)
        return numbers, _unpacked(distinct, sizes)
    numbers, example_rows = number_values(source)
    return numbers, tuple(column.take(example_rows) for column in codes)


def _unpacked(packed: Integers, sizes: Sequence[int]) -> tuple[Integers, ...]:
    """Return the columns of codes that `packed_words` wrote as one word."""
    columns = [np.empty(len(packed), np.int32) for _ in sizes]
    for rows in blocks(len(packed)):
        rest = packed[rows]
        for column, size in zip(columns[:0:-1], sizes[:0:-1], strict=True):
            higher = rest // size  # NumPy divides several times faster than it takes a remainder.
            column[rows] = rest - higher * size
            rest = higher
        columns[0][rows] = rest
    return tuple(columns)


class Levels:
    """The levels of a key, numbered from 0.

    ``members`` has a dictionary for each member of the key. With one member, its values are the
    levels and ``codes`` is empty. With several, ``codes[m][level]`` is the position of that level's
    value in the dictionary of member ``m``.
    """

    def __init__(self, members: Sequence[Dictionary], codes: Sequence[Integers] = ()) -> None:
        self.members = tuple(members)
        self.codes = tuple(codes)

    def __len__(self) -> int:
        return len(self.codes[0] if self.codes else self.members[0])

    @classmethod
    def of(cls, members: Sequence[tuple[Dictionary, Integers]]) -> tuple["Levels", Integers]:
        """Return the levels of some coded columns, and the level of each row."""
        dictionaries, codes = zip(*members, strict=True)
        if len(members) == 1:
            return cls(dictionaries), codes[0]
        sizes = [len(dictionary) for dictionary in dictionaries]
        level_of_row, combinations = number_combinations(codes, sizes)
        return cls(dictionaries, combinations), level_of_row

    @classmethod
    def counted(
        cls, members: Sequence[tuple[Dictionary, Integers]], counted: Mask
    ) -> tuple["Levels", Integers]:
        """Return the levels of several coded columns, and how many ``counted`` rows each has.

        No row is given its level, so one sort does it. That beats hashing where few rows are alike.
        """
        dictionaries, codes = zip(*members, strict=True)
        sizes = [len(dictionary) for dictionary in dictionaries]
        source = packed_words([*codes, counted.view(np.int8)], [*sizes, 2])
        if source.width > 1 or not source.rows:
            levels, level_of_row = cls.of(members)
            return levels, np.bincount(level_of_row[counted], minlength=len(levels))
        packed = source.read(slice(None))[:, 0].view(np.int64)
        packed.sort()
        is_counted = packed & 1
        packed >>= 1
        starts = np.flatnonzero(run_starts(packed))
        levels = cls(dictionaries, _unpacked(packed.take(starts), sizes))
        counted_before = np.append(0, np.cumsum(is_counted))
        return levels, np.diff(counted_before.take(starts), append=counted_before[-1])

    def columns(self) -> list[pa.Array]:
        """Return a column for each member, with the value that it has in each level."""
        if not self.codes:
            return [self.members[0].values]
        pairs = zip(self.members, self.codes, strict=True)
        return [member.values.take(codes) for member, codes in pairs]

    def take(self, levels: Integers) -> "Levels":
        """Keep some levels, given in rising order, and only the values that they use."""
        if not self.codes:
            return Levels([Dictionary(self.members[0].values.take(levels))])
        members, codes = [], []
        for member, old_codes in zip(self.members, self.codes, strict=True):
            used, new_codes = np.unique(old_codes.take(levels), return_inverse=True)
            members.append(Dictionary(member.values.take(used)))
            codes.append(new_codes)
        return Levels(members, codes)

    def spellings(self) -> tuple[list[pa.Array], Integers]:
        """Return every row of values that matches a level, and the level that each row matches.

        These are the rows of `columns`, and further rows for floats that also match in their
        float32 form: see `Dictionary.twins`.
        """
        columns = self.columns()
        levels = np.arange(len(self))
        for index, member in enumerate(self.members):
            twins, codes_with_twin = member.twins
            codes = self.codes[index].take(levels) if self.codes else levels
            repeated = np.flatnonzero(np.isin(codes, codes_with_twin))
            if len(repeated):
                added = [column.take(repeated) for column in columns]
                added[index] = pa.array(twins[np.searchsorted(codes_with_twin, codes[repeated])])
                columns = [pa.concat_arrays(pair) for pair in zip(columns, added, strict=True)]
                levels = np.append(levels, levels[repeated])
        return columns, levels

    def find(self, codes: Sequence[Integers]) -> Integers:
        """Return each row's level from its members' codes, or ``len(self)`` where it is unseen."""
        if not self.codes:
            return codes[0]
        return self._index.find(packed_words(codes, self.sizes))

    def for_one_combination(self) -> Callable[[int, int], int]:
        """Return a function that finds the level of one row, and is called as ``dict.get`` is.

        It takes the members' codes as the digits of one number, in the bases of `sizes`.
        """
        fits_a_word = math.prod(self.sizes) < 2**63
        if fits_a_word and len(self) > MOST_IN_DICT:
            return self._index.for_one_value(bytes_of_one(pa.int64()))
        packed = np.zeros(len(self), np.int64 if fits_a_word else object)
        for codes, size in zip(self.codes, self.sizes, strict=True):
            packed = packed * size + codes
        return dict(zip(packed.tolist(), range(len(self)), strict=True)).get

    def above(self, children: "Levels") -> Integers:
        """Return the parent, among these levels, of each level of a key with one member more."""
        codes = []
        for index, member in enumerate(self.members):
            childrens_member = children.members[index]
            if member is childrens_member:  # A shared dictionary needs no translation.
                codes.append(children.codes[index])
            else:
                translated = member.find(childrens_member.values, "")
                codes.append(translated.take(children.codes[index]))
        return self.find(codes)

    @property
    def sizes(self) -> list[int]:
        """How many codes each member has: one for each value, and one for an unseen value."""
        return [len(member) + 1 for member in self.members]

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(packed_words(self.codes, self.sizes))
