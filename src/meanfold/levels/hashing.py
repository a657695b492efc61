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
    rows = np.flatnonzero(known.take(codes, axis=0, mode="wrap") != words)
    if words.shape[1] == 1:
        return rows
    rows //= words.shape[1]
    return rows[run_starts(rows)]


def number_values(source: WordSource, depth: int = 0) -> tuple[Integers, Integers]:
    """Number the distinct values from 0: the code of each row, and one row of each code."""
    bits = max(source.rows.bit_length() + (2 if depth else -1), 4)
    table = np.zeros(1 << bits, np.int32)  # code + 1, so that untouched pages mean "free"
    known = np.empty((source.rows, source.width), np.uint64)
    codes = np.empty(source.rows, np.int32)
    count = 0
    examples: list[Integers] = [np.empty(0, np.intp)]
    lost_rows, lost_words = [], []
    # A short first block seats the frequent values, which spares the next the slow path.
    head = min(source.rows, BLOCK // 16)
    rest = [slice(head + rows.start, head + rows.stop) for rows in blocks(source.rows - head)]
    for block in [slice(0, head), *rest]:
        words = source.read(block)
        slots = _slots(words, bits, depth)
        found = table.take(slots, out=codes[block], mode="wrap")
        new = (found == 0).nonzero()[0]
        if len(new):
            wanted = slots.take(new)
            table[wanted[::-1]] = new[::-1]
            winners = new[table.take(wanted) == new]
            table[slots.take(winners)] = np.arange(count + 1, count + 1 + len(winners))
            known[count : count + len(winners)] = words.take(winners, axis=0)
            count += len(winners)
            examples.append(winners + block.start)
            found[new] = table.take(wanted)
        found -= 1
        lost = differ(known, found, words)
        if len(lost):
            lost_rows.append(lost + block.start)
            lost_words.append(words.take(lost, axis=0))
    if lost_rows:
        del table, known
        rows = np.concatenate(lost_rows)
        more, firsts = number_values(WordSource.of(np.concatenate(lost_words)), depth + 1)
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
