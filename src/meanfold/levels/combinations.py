"""The levels of a key: the combinations of its members' values that occurred."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.levels.dictionary import Dictionary
from meanfold.levels.hashing import number_small, number_values
from meanfold.levels.index import MOST_IN_DICT, HashIndex
from meanfold.levels.words import bytes_of_one, packed_words


def number_combinations(
    codes: Sequence[Integers], sizes: Sequence[int]
) -> tuple[Integers, tuple[Integers, ...]]:
    """Number the distinct rows of codes: the number of each row, and the codes of each number."""
    source = packed_words(codes, sizes)
    if (span := math.prod(sizes)) <= max(2 * source.rows, 1024):
        numbers, packed = number_small(source.read(slice(None))[:, 0].view(np.int64), span)
        return numbers, tuple(member.astype(np.int32) for member in np.unravel_index(packed, sizes))
    numbers, examples = number_values(source)
    return numbers, tuple(member.take(examples) for member in codes)


class Levels:
    """A dictionary for each member of a key and, for several, each level's code in each."""

    def __init__(self, members: Sequence[Dictionary], codes: Sequence[Integers] = ()) -> None:
        self.members, self.codes = tuple(members), tuple(codes)

    def __len__(self) -> int:
        return len(self.codes[0] if self.codes else self.members[0])

    @classmethod
    def of(cls, members: Sequence[tuple[Dictionary, Integers]]) -> tuple["Levels", Integers]:
        """The levels of coded columns, and the level of each row."""
        dictionaries, codes = zip(*members, strict=True)
        if len(members) == 1:
            return cls(dictionaries), codes[0]
        numbers, combinations = number_combinations(codes, [len(values) for values in dictionaries])
        return cls(dictionaries, combinations), numbers

    def columns(self) -> list[pa.Array]:
        """The value of each member, by level."""
        if not self.codes:
            return [self.members[0].values]
        pairs = zip(self.members, self.codes, strict=True)
        return [member.values.take(codes) for member, codes in pairs]

    def take(self, levels: Integers) -> "Levels":
        """Some of the levels, given in rising order, with only the values that they use."""
        used = [np.unique(own.take(levels), return_inverse=True) for own in self.codes]
        pairs = zip(self.members, [values for values, _ in used] or [levels], strict=True)
        members = [Dictionary(member.values.take(values)) for member, values in pairs]
        return Levels(members, [codes for _, codes in used])

    def spellings(self) -> tuple[list[pa.Array], Integers]:
        """Like `columns`, with more rows for `Dictionary.twins`, and the level of each row."""
        columns, levels = self.columns(), np.arange(len(self))
        for index, member in enumerate(self.members):
            twins, codes = member.twins
            own = self.codes[index].take(levels) if self.codes else levels
            again = np.flatnonzero(np.isin(own, codes))
            if len(again):
                added = [column.take(again) for column in columns]
                added[index] = pa.array(twins[np.searchsorted(codes, own[again])])
                columns = [pa.concat_arrays(pair) for pair in zip(columns, added, strict=True)]
                levels = np.append(levels, levels[again])
        return columns, levels

    def find(self, codes: Sequence[Integers]) -> Integers:
        """The level of each row from its members' codes, or ``len(self)`` where it is unseen."""
        return self._index.find(packed_words(codes, self.sizes)) if self.codes else codes[0]

    def for_one_combination(self) -> Callable[[int, int], int]:
        """`find` in the manner of ``dict.get``, for codes as the digits of a number in `sizes`."""
        fits_a_word = math.prod(self.sizes) < 2**63
        if fits_a_word and len(self) > MOST_IN_DICT:
            return self._index.for_one_value(bytes_of_one(pa.int64()))
        packed = np.zeros(len(self), np.int64 if fits_a_word else object)
        for codes, size in zip(self.codes, self.sizes, strict=True):
            packed = packed * size + codes
        return dict(zip(packed.tolist(), range(len(self)), strict=True)).get

    def above(self, children: "Levels") -> Integers:
        """The level here of each of some levels that have one member more."""
        codes = []
        for own, theirs, used in zip(self.members, children.members, children.codes, strict=False):
            codes.append(used if own is theirs else own.find(theirs.values, "").take(used))
        return self.find(codes)

    @property
    def sizes(self) -> list[int]:
        return [len(member) + 1 for member in self.members]  # one more for an unseen value

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(packed_words(self.codes, self.sizes))
