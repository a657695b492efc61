"""Hash tables in NumPy, over values written as 64-bit words.

A table is direct-mapped: a value has one slot, and values that lose theirs go on to a smaller table
with another hash. Frequent values arrive first and win, so nearly every row costs two reads, with
no branching. Values are always compared in full; a collision never merges two of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from meanfold.data.arithmetic import Integers
from meanfold.data.sorting import run_starts
from meanfold.data.threads import shared_map

Words: TypeAlias = NDArray[np.uint64]
"""A row of words for each value, so that comparing one costs a single cache miss."""

BLOCK = 1 << 17
"""Rows at a time: few enough to stay in cache, enough that threads seldom wait for the GIL."""


@dataclass(frozen=True)
class WordSource:
    """A column that can be read as words, a block of rows at a time."""

    rows: int
    width: int
    read: Callable[[slice], Words]

    @classmethod
    def of(cls, words: Words) -> "WordSource":
        return cls(len(words), words.shape[1], lambda rows: words[rows])


def blocks(size: int, step: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def _slots(words: Words, bits: int, depth: int) -> Integers:
    multiplier = np.uint64(pow(0x9E3779B97F4A7C15, depth + 1, 1 << 64))
    mixed = words[:, 0] * multiplier
    for word in words.T[1:]:
        mixed ^= mixed >> np.uint64(32)
        mixed += word
        mixed *= multiplier
    mixed >>= np.uint64(64 - bits)
    return mixed.view(np.int64)


def differ(known: Words, codes: Integers, words: Words) -> Integers:
    """The rows whose words are not those of their code."""
    rows = np.flatnonzero(known.take(codes, axis=0, mode="clip") != words)
    if words.shape[1] == 1:
        return rows
    rows //= words.shape[1]
    return rows[run_starts(rows)]


class _Table:
    """One table and the values that it has seated, numbered in the order of their first rows."""

    def __init__(self, source: WordSource, depth: int) -> None:
        self._source, self._depth = source, depth
        self._bits = max(source.rows.bit_length() + (2 if depth else -1), 4)
        self._table = np.zeros(1 << self._bits, np.int32)  # code + 1: untouched pages are free
        self._room = np.empty((source.rows, source.width), np.uint64)
        self.known, self.codes = self._room[:0], np.empty(source.rows, np.int32)
        self.examples: list[Integers] = []

    def look_up(self, block: slice) -> tuple[Integers, Words]:
        """Code the rows of a block whose values are seated, and return the others.

        This may run beside `seat`: the slots of the values known at its start never change.
        """
        known, words = self.known, self._source.read(block)
        if 2 * len(known) > block.start:  # most rows bring a new value
            return np.arange(block.start, block.stop), words
        slots = _slots(words, self._bits, self._depth)
        found = self._table.take(slots, out=self.codes[block], mode="wrap")
        found -= 1
        others = differ(known, found, words)
        return others + block.start, words.take(others, axis=0)

    def seat(self, rows: Integers, words: Words) -> tuple[Integers, Words]:
        """Give each free slot to the first row that wants it, and return the rows that lost."""
        table, slots = self._table, _slots(words, self._bits, self._depth)
        new = (table.take(slots) == 0).nonzero()[0]
        wanted = slots.take(new)
        table[wanted[::-1]] = new[::-1]
        winners = new[table.take(wanted) == new]
        start, stop = len(self.known), len(self.known) + len(winners)
        table[slots.take(winners)] = np.arange(start + 1, stop + 1)
        self._room[start:stop] = words.take(winners, axis=0)
        self.known = self._room[:stop]
        self.examples.append(rows.take(winners))
        self.codes[rows] = found = table.take(slots) - 1
        lost = differ(self.known, found, words)
        return rows.take(lost), words.take(lost, axis=0)


def number_values(source: WordSource, depth: int = 0) -> tuple[Integers, Integers]:
    """Number the distinct values from 0: the code of each row, and one row of each code."""
    table = _Table(source, depth)
    # A short first block seats the frequent values, which spares the next the slow path.
    head = min(source.rows, BLOCK // 16)
    rest = [slice(head + rows.start, head + rows.stop) for rows in blocks(source.rows - head)]
    lost = [table.seat(np.arange(head), source.read(slice(0, head)))]
    lost += [table.seat(*others) for others in shared_map(table.look_up, rest) if len(others[0])]
    codes, examples, count = table.codes, table.examples, len(table.known)
    del table
    rows, words = map(np.concatenate, zip(*lost, strict=True))
    if len(rows):
        more, firsts = number_values(WordSource.of(words), depth + 1)
        codes[rows] = more + count
        examples.append(rows[firsts])
    return codes, np.concatenate(examples)


def number_small(values: Integers, size: int) -> tuple[Integers, Integers]:
    """Number integers below ``size`` without hashing: the codes, and the value of each code."""
    present = np.zeros(size, bool)
    present[values] = True
    distinct = present.nonzero()[0]
    if len(distinct) == size:
        return values, distinct
    renumbered = np.empty(size, np.int32)
    renumbered[distinct] = np.arange(len(distinct))
    return renumbered.take(values, mode="wrap"), distinct
