"""Rows in memory as integer codes of levels, which is what `Key.code` and `Key.find` return.

An *entry* is one occurrence of a level. For most keys the entries are simply the rows. For `Items`
a row has an entry for each of its distinct items, and `ItemEntries` says which row each belongs to.
A row without items has one entry, the *blank*, so that every row has something to summarise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.sorting import run_starts
from meanfold.data.threads import for_each
from meanfold.keys.member import Member
from meanfold.levels import Dictionary, Levels, blocks

_ROWS_IN_CACHE = 1 << 15
"""Rows are handled in blocks of this size, whose temporary arrays stay in the processor's cache."""


@dataclass(frozen=True)
class ItemEntries:
    """The distinct items of each row, in row order."""

    dictionary: Dictionary
    """The distinct items of all rows. The last value is null, and stands for the blank."""
    codes: Integers
    """The place of each entry's item in the ``dictionary``."""
    lengths: Integers
    """The number of entries of each row, which is at least 1."""

    @classmethod
    def of(cls, dictionary: Dictionary, codes: Integers, lengths: Integers) -> Self:
        """The entries of rows that list ``lengths`` items each, whose ``codes`` follow each other.

        An item that a row repeats is kept once. A missing item has the code of the blank, and is
        dropped unless its row has nothing else.
        """
        blank = len(dictionary) - 1
        ends = np.cumsum(lengths)
        kept_codes = [np.empty(0, np.int32)]
        kept_lengths = np.empty(len(lengths), np.intp)
        for block in blocks(len(lengths), _ROWS_IN_CACHE):
            block_lengths = lengths[block]
            first = ends[block.start] - block_lengths[0]
            # A row's number and an item's code share one integer, so one sort orders by both.
            row_bits = np.arange(len(block_lengths)) << 32
            pairs = np.repeat(row_bits, block_lengths)
            pairs |= codes[first : ends[block.stop - 1]]
            pairs = np.concatenate([pairs, row_bits[block_lengths == 0] | blank])
            pairs.sort()
            items = pairs.astype(np.int32)
            rows = pairs >> 32
            # The blank sorts last in its row, so it is kept only where it comes first as well.
            is_kept = (run_starts(pairs) & (items != blank)) | run_starts(rows)
            kept_codes.append(items[is_kept])
            kept_lengths[block] = np.bincount(rows[is_kept])
        return cls(dictionary, np.concatenate(kept_codes), kept_lengths)

    @classmethod
    def joined(cls, chunks: Sequence["ItemEntries"]) -> Self:
        """The entries of several chunks of rows, with one dictionary for all."""
        dictionaries = [chunk.dictionary.values for chunk in chunks]
        # A chunk of empty rows may not know the type of the items.
        types = (values.type for values in dictionaries if values.null_count < len(values))
        item_type = next(types, pa.null())
        all_values = pa.concat_arrays([values.cast(item_type) for values in dictionaries])
        dictionary, new_codes = Dictionary.of(all_values)
        codes = []
        start = 0
        for chunk in chunks:
            codes.append(new_codes[start:].take(chunk.codes))
            start += len(chunk.dictionary)
        lengths = np.concatenate([chunk.lengths for chunk in chunks])
        return cls(dictionary, np.concatenate(codes), lengths)

    @cached_property
    def rows(self) -> Integers:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    @property
    def is_item(self) -> Mask:
        """Which entries are real items, and not blanks."""
        return np.asarray(self.codes != len(self.dictionary) - 1)

    def summarise(self, values: Floats, cells: Integers | None, into: Mapping[str, Floats]) -> None:
        """Summarise the values of each row's entries, into an array for each `Items` reduction.

        Entry ``i`` has the value ``values[cells[i]]``, or ``values[i]`` if there are no ``cells``.
        """
        ends = np.cumsum(self.lengths)

        def write(block: slice) -> None:
            lengths = self.lengths[block]
            entries = slice(ends[block.start] - lengths[0], ends[block.stop - 1])
            if cells is None:
                by_entry = values[entries]
            else:
                by_entry = values.take(cells[entries], mode="wrap")
            summaries = _RowSummaries(by_entry, lengths, ends[block] - lengths - entries.start)
            for reduction, output in into.items():
                output[block] = summaries.of(reduction)

        for_each(write, blocks(len(self.lengths), _ROWS_IN_CACHE))


class _RowSummaries:
    """The reductions of ``values``, of which each row has ``lengths`` many from its start on."""

    def __init__(self, values: Floats, lengths: Integers, starts: Integers) -> None:
        self._values = values
        self._lengths = lengths
        self._rows = np.repeat(np.arange(len(lengths)), lengths)
        self._firsts = values.take(starts)
        # The mean is measured from a row's first item, so equal items give exactly their value.
        origin = np.nan_to_num(self._firsts, posinf=0, neginf=0)
        self._mean = origin + self._sum(values - origin.take(self._rows)) / lengths

    def of(self, reduction: str) -> Floats:
        if reduction == "mean":
            return self._mean
        if reduction == "sum":
            return self._sum(self._values)
        if reduction == "std":
            squares = (self._values - self._mean.take(self._rows)) ** 2
            return np.sqrt(self._sum(squares) / self._lengths)
        pick = np.minimum if reduction == "min" else np.maximum
        extremes = self._firsts.copy()
        with np.errstate(
            invalid="ignore"
        ):  # A NaN, which `unseen` may ask for, is meant to spread.
            pick.at(extremes, self._rows, self._values)
        return extremes

    def _sum(self, by_entry: Floats) -> Floats:
        return np.asarray(np.bincount(self._rows, by_entry), float)


class Coded(NamedTuple):
    """The level of each entry of some rows. Its methods hide whether entries are rows or items."""

    levels: Levels
    codes: Integers
    """The place of each entry's level in ``levels``, or ``len(levels)`` if it is not there."""
    items: ItemEntries | None = None
    """The items that the entries are, or None if the entries are the rows."""

    @property
    def unit(self) -> str:
        """What messages call the entries."""
        return "rows" if self.items is None else "items"

    @property
    def rows(self) -> Integers | None:
        """The row of each entry, or None if that is the entry's own position."""
        return None if self.items is None else self.items.rows

    @property
    def is_counted(self) -> Mask:
        """Which entries are an occurrence of a level, as all but blanks are."""
        return np.ones(len(self.codes), bool) if self.items is None else self.items.is_item

    def spread(self, by_row: np.ndarray) -> np.ndarray:
        """Give each entry the value of its row."""
        return by_row if self.items is None else by_row[self.items.rows]

    def values_at(
        self, entries: Integers, members: Sequence[Member], frame: Frame
    ) -> list[tuple[Any, ...]]:
        """The value of each member for some entries of ``frame``, even if they are unseen."""
        if self.items is None:
            columns = [member.read(frame).take(entries) for member in members]
        else:
            columns = [self.items.dictionary.values.take(self.items.codes[entries])]
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def by_row(self) -> Integers:
        """One code for each row. Rows share a code if their entries have the same levels."""
        if self.items is None:
            return self.codes
        # The sum of a random number for each item tells sets of items apart.
        marks = np.random.default_rng(0).integers(2**31, size=len(self.levels))
        sums = np.bincount(self.items.rows, marks[self.codes], len(self.items.lengths))
        return np.unique(sums, return_inverse=True)[1]
