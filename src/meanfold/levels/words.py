"""Canonical values, and combinations of codes, written as 64-bit words for hashing."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import MIXED, is_text
from meanfold.levels.hashing import Words, WordSource, blocks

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
    # Row n of the padding is for a text of n bytes. No UTF-8 text holds the byte 255, so it pads
    # without ambiguity. The last row, for text that is too long, pads before a byte of text.
    fill = np.where(np.arange(size) >= np.arange(size + 2)[:, None], 255, 0).astype(np.uint8)
    fill[-1, 0] = 255
    padding = fill.view(np.uint64)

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
