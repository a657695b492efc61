"""Numbering the distinct values of a column, by hash tables written in NumPy.

Values come as 64-bit words (see `value_words`). A table is direct-mapped: a value has
one slot, and if another value has taken it, the value goes on to a smaller table with another
hash. Frequent values arrive first and take their slots, so nearly every row costs two reads, with
no branching. Values are always compared in full, so a collision never merges two of them.
"""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from meanfold.data.arithmetic import Integers
from meanfold.data.sorting import run_starts
from meanfold.data.threads import shared_map
from meanfold.data.values import MIXED, is_text

Words: TypeAlias = NDArray[np.uint64]
"""Values with a row of words for each, so that comparing one costs a single cache miss."""

BLOCK = 1 << 17
"""How many rows a loop takes at a time: few enough to stay in cache, and enough that threads
seldom wait for the GIL."""

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
"""The multiplier of Fibonacci hashing: 2**64 divided by the golden ratio."""


@dataclass(frozen=True)
class WordSource:
    """A column that can be read as words, a block of rows at a time."""

    rows: int
    width: int
    """The number of words in each value."""
    read: Callable[[slice], Words]

    @classmethod
    def of(cls, words: Words) -> "WordSource":
        return cls(len(words), words.shape[1], lambda rows: words[rows])


def blocks(size: int, step: int = BLOCK) -> list[slice]:
    """Cut ``size`` rows into slices of at most ``step``."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def number_values(source: WordSource, depth: int = 0) -> tuple[Integers, Integers]:
    """Number the distinct values from 0. Return the code of each row, and a row for each code.

    ``depth`` counts the tables in which these values have already lost their slots.
    """
    table = _Table(source, depth)
    # A short first block seats the frequent values, so that most later rows find theirs at once.
    head = min(source.rows, BLOCK // 16)
    rest = [slice(head + rows.start, head + rows.stop) for rows in blocks(source.rows - head)]
    losers = [table.seat(np.arange(head), source.read(slice(0, head)))]
    for rows, words in shared_map(table.look_up, rest):
        if len(rows):
            losers.append(table.seat(rows, words))
    codes, example_rows, n_seated = table.codes, table.example_rows, len(table.seated)
    del table  # Its memory is freed before the next table is made.

    rows, words = map(np.concatenate, zip(*losers, strict=True))
    if len(rows):
        deeper_codes, deeper_examples = number_values(WordSource.of(words), depth + 1)
        codes[rows] = deeper_codes + n_seated
        example_rows.append(rows[deeper_examples])
    return codes, np.concatenate(example_rows)


def number_small(values: Integers, size: int) -> tuple[Integers, Integers]:
    """Number integers below ``size`` without hashing. Return the codes, and each code's value."""
    present = np.zeros(size, bool)
    present[values] = True
    distinct = present.nonzero()[0]
    if len(distinct) == size:
        return values, distinct
    renumbered = np.empty(size, np.int32)
    renumbered[distinct] = np.arange(len(distinct))
    return renumbered.take(values, mode="wrap"), distinct


def mismatches(known: Words, codes: Integers, words: Words) -> Integers:
    """Return the rows whose words are not those that ``known`` holds under their code."""
    rows = np.flatnonzero(known.take(codes, axis=0, mode="clip") != words)
    if words.shape[1] == 1:
        return rows
    rows //= words.shape[1]
    return rows[run_starts(rows)]


def scrambled(words: Words) -> Words:
    """Mix the bits of each word. Zero stays zero. Saved fingerprints of rows depend on this."""
    mixed = words >> np.uint64(32)
    mixed ^= words
    mixed *= np.uint64(_GOLDEN_RATIO)
    mixed ^= mixed >> np.uint64(32)
    return mixed


class _Table:
    """One hash table, and the values that have a slot in it, numbered by their first rows."""

    def __init__(self, source: WordSource, depth: int) -> None:
        self._source = source
        self._depth = depth
        # The first table has fewer slots than rows, as most rows repeat a value. The rows that
        # reach a deeper table are mostly distinct, so it has more.
        self._bits = max(source.rows.bit_length() + (2 if depth else -1), 4)
        # A slot holds its value's code plus 1, so that free slots are zeros, which cost no memory.
        self._slots = np.zeros(1 << self._bits, np.int32)
        self._room = np.empty((source.rows, source.width), np.uint64)
        self.seated = self._room[:0]
        self.codes = np.empty(source.rows, np.int32)
        self.example_rows: list[Integers] = []

    def look_up(self, block: slice) -> tuple[Integers, Words]:
        """Code the rows of a block whose values have a slot. Return the other rows and their words.

        This may run beside `seat`, as the slots of the values seated at its start never change.
        """
        seated = self.seated
        words = self._source.read(block)
        if 2 * len(seated) > block.start:  # Most rows bring a new value, so looking is wasted.
            return np.arange(block.start, block.stop), words
        codes = self._slots.take(self._slot_of(words), out=self.codes[block], mode="wrap")
        codes -= 1
        others = mismatches(seated, codes, words)
        return others + block.start, words.take(others, axis=0)

    def seat(self, rows: Integers, words: Words) -> tuple[Integers, Words]:
        """Give each free slot to the first row that wants it. Return the rows that lost theirs."""
        table = self._slots
        slots = self._slot_of(words)
        candidates = (table.take(slots) == 0).nonzero()[0]
        wanted = slots.take(candidates)
        table[wanted[::-1]] = candidates[::-1]  # The first candidate writes last, and so wins.
        winners = candidates[table.take(wanted) == candidates]

        start = len(self.seated)
        stop = start + len(winners)
        table[slots.take(winners)] = np.arange(start + 1, stop + 1)
        self._room[start:stop] = words.take(winners, axis=0)
        self.seated = self._room[:stop]
        self.example_rows.append(rows.take(winners))

        codes = table.take(slots) - 1
        self.codes[rows] = codes
        losers = mismatches(self.seated, codes, words)
        return rows.take(losers), words.take(losers, axis=0)

    def _slot_of(self, words: Words) -> Integers:
        """Hash each value to a slot. Each depth has a multiplier of its own."""
        multiplier = np.uint64(pow(_GOLDEN_RATIO, self._depth + 1, 1 << 64))
        mixed = words[:, 0] * multiplier
        for word in words.T[1:]:
            mixed ^= mixed >> np.uint64(32)
            mixed += word
            mixed *= multiplier
        mixed >>= np.uint64(64 - self._bits)
        return mixed.view(np.int64)


# Canonical values, and combinations of codes, written as words


_WIDEST = 6
"""Text of more words than this is hashed faster by Arrow."""


def value_words(array: pa.Array, width: int | None = None) -> WordSource | None:
    """Return the words of a column without nulls, or None if it holds text that is too long.

    Given a ``width``, text that does not fit it reads as a value that no text has.
    """
    if is_text(array.type) or array.type == MIXED:
        return _text_words(array, width)
    if pa.types.is_floating(array.type):
        numbers = array.to_numpy() + 0.0  # Adding 0 turns -0.0 into 0.0.
    elif array.type.bit_width == 64:
        numbers = array.view(pa.int64()).to_numpy()
    else:
        narrow = array if pa.types.is_boolean(array.type) else array.view(pa.int32())
        numbers = narrow.cast(pa.int64()).to_numpy()
    return WordSource.of(numbers.view(np.uint64)[:, None])


def bytes_of_one(type_: pa.DataType) -> Callable[[Any], bytes]:
    """Return a function that writes one Python text or number as `value_words` does, unpadded.

    For a value that the type cannot hold, that function raises one of the errors which
    `HashIndex.for_one_value` takes to mean unseen.
    """
    if is_text(type_):
        return str.encode
    convert: type[float] | type[int]
    if type_ == pa.float64():
        convert = float
        pack = struct.Struct("d").pack
    else:
        convert = int
        pack = struct.Struct("Q" if type_ == pa.uint64() else "q").pack

    def of_number(value: float) -> bytes:
        number = convert(value)
        if number != value:
            raise OverflowError(f"{type_} cannot hold {value} exactly.")
        return pack(number + 0)  # Adding 0 turns -0.0 into 0.0.

    return of_number


def text_buffers(array: pa.Array) -> tuple[Integers, Integers]:
    """Return where each text of a column starts, with the end of the last, and all their bytes."""
    _, offsets, data = array.buffers()
    dtype = np.dtype(np.int32 if array.type == pa.string() else np.int64)
    starts = np.frombuffer(offsets, dtype)[array.offset : array.offset + len(array) + 1]
    return starts, np.frombuffer(data or b"", np.uint8)


def _text_words(array: pa.Array, width: int | None) -> WordSource | None:
    """Write each text as ``width`` words: its bytes, and then padding."""
    offsets, data = text_buffers(array)
    if width is None:
        width = max(math.ceil(_longest_text(offsets) / 8), 1)
        if width > _WIDEST:
            return None
    size = 8 * width
    padding = _padding(size)

    def read(rows: slice) -> Words:
        starts = offsets[rows.start : rows.stop + 1]
        text = data
        # Each text is read as ``size`` bytes from its start, which must not overrun the buffer.
        if starts[-1] + size > len(data):
            text = np.concatenate([data[starts[0] : starts[-1]], np.zeros(size, np.uint8)])
            starts = starts - starts[0]
        windows = np.ndarray((len(text) - size + 1,), f"V{size}", text, strides=(1,))
        words = windows[starts[:-1]].view(np.uint64).reshape(-1, width)
        words |= padding.take(starts[1:] - starts[:-1], axis=0, mode="clip")
        return np.asarray(words)

    return WordSource(len(array), width, read)


@cache
def _padding(size: int) -> Words:
    """Return what fills a text up to ``size`` bytes. Row n is for a text of n bytes.

    No UTF-8 text holds the byte 255, so it pads without ambiguity. The last row, for text that is
    too long, pads before a byte of text.
    """
    fill = np.where(np.arange(size) >= np.arange(size + 2)[:, None], 255, 0).astype(np.uint8)
    fill[-1, 0] = 255
    return fill.view(np.uint64)


def _longest_text(offsets: Integers) -> int:
    """Return the bytes of the longest text. Going by blocks saves an array of all lengths."""
    longest = 0
    for rows in blocks(len(offsets) - 1):
        longest = max(longest, int(np.diff(offsets[rows.start : rows.stop + 1]).max()))
    return longest


def packed_words(codes: Sequence[Integers], sizes: Sequence[int]) -> WordSource:
    """Write each row of several columns of codes as one number, whose digits are the codes.

    ``sizes`` are the bases of the digits. Where a word would overflow, another begins.
    """
    members_by_word: list[list[int]] = [[]]
    span = 1
    for member, size in enumerate(sizes):
        if span * size >= 1 << 63:
            members_by_word.append([])
            span = 1
        members_by_word[-1].append(member)
        span *= size

    def pack(members: list[int], rows: slice) -> np.ndarray:
        word = codes[members[0]][rows].astype(np.int64)
        for member in members[1:]:
            word *= sizes[member]
            word += codes[member][rows]
        return word.view(np.uint64)

    def read(rows: slice) -> Words:
        words = [pack(members, rows) for members in members_by_word]
        return words[0][:, None] if len(words) == 1 else np.stack(words, axis=1)

    return WordSource(len(codes[0]), len(members_by_word), read)
