"""Canonical values, and combinations of codes, written as 64-bit words for hashing."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import MIXED, is_text
from meanfold.errors import MeanfoldError
from meanfold.levels.hashing import Words, WordSource, blocks

_WIDEST = 6
"""Text of more words than this is hashed faster by Arrow."""


def value_words(array: pa.Array, width: int | None = None) -> WordSource | None:
    """The words of a column without nulls; None for text that is too long.

    Given a ``width``, text that does not fit it reads as a value that no text has.
    """
    if is_text(array.type) or array.type == MIXED:
        return _text_words(array, width)
    if pa.types.is_floating(array.type):
        numbers = array.to_numpy() + 0.0  # turns -0.0 into 0.0
    elif array.type.bit_width == 64:
        numbers = array.view(pa.int64()).to_numpy()
    else:
        narrow = array if pa.types.is_boolean(array.type) else array.view(pa.int32())
        numbers = narrow.cast(pa.int64()).to_numpy()
    return WordSource.of(numbers.view(np.uint64)[:, None])


def bytes_of_one(kind: pa.DataType) -> Callable[[Any], bytes]:
    """`value_words` of a Python text or number, unpadded. It refuses what the type cannot hold."""
    if is_text(kind):
        return str.encode
    convert, code = (
        (float, "d") if kind == pa.float64() else (int, "Q" if kind == pa.uint64() else "q")
    )
    pack = struct.Struct(code).pack

    def of_number(value: float) -> bytes:
        if (number := convert(value)) != value:
            raise MeanfoldError(f"{value} is no {kind}.")
        return pack(number + 0)  # turns -0.0 into 0.0

    return of_number


def text_buffers(array: pa.Array) -> tuple[Integers, Integers]:
    """The offsets and the bytes of a text column."""
    _, offsets, data = array.buffers()
    kind: type[np.signedinteger[Any]] = np.int32 if array.type == pa.string() else np.int64
    starts = np.frombuffer(offsets, kind)[array.offset : array.offset + len(array) + 1]
    return starts, np.frombuffer(data or b"", np.uint8)


def _text_words(array: pa.Array, width: int | None) -> WordSource | None:
    offsets, data = text_buffers(array)
    if width is None:
        lengths = (np.diff(offsets[rows.start : rows.stop + 1]) for rows in blocks(len(array)))
        width = max(-(-max((int(block.max()) for block in lengths), default=0) // 8), 1)
        if width > _WIDEST:
            return None
    size = 8 * width
    # No UTF-8 text holds the byte 255, so it pads without ambiguity. The last row, for text that
    # is too long, has padding before a byte of text.
    fill = np.where(np.arange(size) >= np.arange(size + 2)[:, None], 255, 0).astype(np.uint8)
    fill[-1, 0] = 255
    padding = fill.view(np.uint64)

    def read(rows: slice) -> Words:
        starts = offsets[rows.start : rows.stop + 1]
        text = data
        if starts[-1] + size > len(data):  # the last windows would overrun the buffer
            text = np.concatenate([data[starts[0] : starts[-1]], np.zeros(size, np.uint8)])
            starts = starts - starts[0]
        windows = np.ndarray((len(text) - size + 1,), f"V{size}", text, strides=(1,))
        words = windows[starts[:-1]].view(np.uint64).reshape(-1, width)
        words |= padding.take(starts[1:] - starts[:-1], axis=0, mode="clip")
        return np.asarray(words)

    return WordSource(len(array), width, read)


def packed_words(codes: Sequence[Integers], sizes: Sequence[int]) -> WordSource:
    """Rows of codes as mixed-radix numbers, in as many words as it takes not to overflow."""
    groups: list[list[int]] = [[]]
    span = 1
    for member, size in enumerate(sizes):
        if span * size >= 1 << 63:
            groups.append([])
            span = 1
        groups[-1].append(member)
        span *= size

    def pack(members: list[int], rows: slice) -> np.ndarray:
        word = codes[members[0]][rows].astype(np.int64)
        for member in members[1:]:
            word *= sizes[member]
            word += codes[member][rows]
        return word.view(np.uint64)

    def read(rows: slice) -> Words:
        words = [pack(members, rows) for members in groups]
        return words[0][:, None] if len(words) == 1 else np.stack(words, axis=1)

    return WordSource(len(codes[0]), len(groups), read)
