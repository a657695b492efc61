"""Reading a column of text by its *shapes*, in which the digits are all alike.

``$5,125.73`` and ``$8,400.10`` have the shape ``$1,111.11``. A million numbers or dates have only a
few shapes. So a regular expression is matched once for each, and tells in which places all of its
cells have their digits. A reader is a function of `Alike` cells, and so serves `One` cell as well.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.sorting import number_by_first_row
from meanfold.data.spelled.cells import TEXT, text_bytes
from meanfold.data.values import category_of_row

_ZERO = ord("0")

_LONGEST = 80
"""A cell of more bytes than this is neither a number nor a date."""
_ROWS_IN_CACHE = 1 << 15
_SAMPLE = 20_000
"""So many cells tell whether a column repeats its values enough to read each only once."""

LOOKALIKES = dict.fromkeys("\xa0\u202f\u2009\t\r\n", " ") | {"\u2212": "-", "\u2019": "'"}
"""Other spaces, the true minus and the curly apostrophe, and what each is read as."""
_PLAIN_CHARACTERS = str.maketrans(LOOKALIKES)


class Alike(Protocol):
    """Cells of one shape. A method gives an array, or a Python number for `One` cell."""

    text: str
    """Any one of the cells, or their shape."""

    def integer(self, start: int, stop: int) -> Any:
        """The whole number that the digits in these places spell."""

    def number(self, start: int, stop: int, mark: str = ".") -> Any:
        """The float in these places, given its decimal ``mark``. Other marks part thousands."""


def plain(text: str) -> str:
    """Return a text with each special space, minus or apostrophe as its ordinary one."""
    return text if text.isascii() and text.isprintable() else text.translate(_PLAIN_CHARACTERS)


def thousands_marks(mark: str) -> str:
    """Return the characters that may set thousands apart beside a decimal mark."""
    return ", '" if mark == "." else ". '"


class One:
    """A single cell, read in plain Python."""

    def __init__(self, text: str) -> None:
        self.text = text if len(text.encode(errors="replace")) <= _LONGEST else ""

    def integer(self, start: int, stop: int) -> int:
        return int(self.text[start:stop])

    def number(self, start: int, stop: int, mark: str = ".") -> float:
        digits = plain(self.text[start:stop])
        for separator in thousands_marks(mark):
            digits = digits.replace(separator, "")
        return float(digits.replace(mark, "."))


class _Block:
    """Cells of one shape, as a matrix with a row of bytes for each."""

    def __init__(self, shape: str, cells: pa.Array) -> None:
        self.text = shape
        self._bytes = np.frombuffer(text_bytes(cells), np.uint8).reshape(len(cells), -1)

    def _byte_at(self, place: int) -> int:
        return len(self.text[:place].encode())

    def integer(self, start: int, stop: int) -> Integers:
        first, width = self._byte_at(start), stop - start
        number = self._bytes[:, first].astype(np.int64)
        for column in range(first + 1, first + width):
            number *= 10
            number += self._bytes[:, column]
        number -= _ZERO * int("1" * width)
        return number

    def number(self, start: int, stop: int, mark: str = ".") -> Any:
        text = plain(self.text)
        places = [at for at in range(start, stop) if text[at] not in thousands_marks(mark)]
        digits = np.empty((len(self._bytes), len(places)), np.uint8)
        for column, at in enumerate(places):
            character = text[at].replace(mark, ".")
            is_digit = character.isdigit()
            digits[:, column] = self._bytes[:, self._byte_at(at)] if is_digit else ord(character)
        offsets = np.arange(len(digits) + 1) * len(places)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(digits)]
        return pa.Array.from_buffers(TEXT, len(digits), buffers).cast(pa.float64()).to_numpy()


def shapes_of(cells: pa.Array, *, keep_zeros: bool = False) -> pa.DictionaryArray:
    """Return the shape of each `TEXT` cell. With ``keep_zeros``, a leading zero stays a zero."""
    if cells.null_count == len(cells):
        return cells.dictionary_encode()
    data = np.frombuffer(text_bytes(cells), np.uint8)
    validity, offsets, _ = cells.buffers()
    offsets = np.frombuffer(offsets, np.int64)[: cells.offset + len(cells) + 1]
    if cells.offset:
        validity = _validity(cells)
        offsets = offsets[cells.offset :]
    offsets = offsets - offsets[0] if offsets[0] else offsets
    above_zero = data - np.uint8(_ZERO)
    is_digit = above_zero < 10
    if keep_zeros:
        follows_digit = np.append(False, is_digit)
        follows_digit[offsets] = False
        is_digit &= follows_digit[:-1] | (above_zero > 0)
    above_zero -= np.uint8(1)
    above_zero *= is_digit
    data = np.subtract(data, above_zero, out=above_zero)
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data)]
    shapes = pa.Array.from_buffers(TEXT, len(cells), buffers)
    if not cells.null_count and shapes[1:].equals(shapes[:-1]):
        return pa.DictionaryArray.from_arrays(np.zeros(len(cells), np.int32), shapes[:1])
    return shapes.dictionary_encode()


def _validity(cells: pa.Array) -> pa.Buffer:
    """The bits that say which cells are not null, from the first cell of a slice on."""
    return pa.array(cells.is_valid().to_numpy(zero_copy_only=False)).buffers()[1]


def _may_be_read(shapes: pa.Array) -> pa.Array:
    """Which shapes are worth a look. The rest are words or prose, of which there may be many."""
    has_digit_or_dash = pc.match_substring_regex(shapes, r"[01\-\x{2212}]")
    return pc.and_(has_digit_or_dash, pc.less_equal(pc.binary_length(shapes), _LONGEST))


def repeats_much(cells: pa.Array) -> bool:
    """Whether a column is long, and repeats its values enough to read each only once."""
    if isinstance(cells, pa.DictionaryArray) or len(cells) <= 2 * _SAMPLE:
        return False
    sample = cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE))
    return len(sample.unique()) < len(sample) / 2


def _distinct(cells: pa.Array) -> tuple[pa.Array, Integers | None]:
    """A column as `TEXT` or, if it repeats them much, its distinct cells and each row's place.

    The place of a missing row is after the last cell.
    """
    if repeats_much(cells):
        cells = cells.dictionary_encode()
        return cells.dictionary.cast(TEXT), category_of_row(cells)
    if not isinstance(cells, pa.DictionaryArray):
        return cells.cast(TEXT), None
    categories = category_of_row(cells).astype(np.intp)
    is_used = np.zeros(len(cells.dictionary) + 1, bool)
    is_used[categories] = True
    if is_used[:-1].all():
        return cells.dictionary.cast(TEXT), categories
    # No category counts that no row has.
    first_rows, places = number_by_first_row(categories, len(cells.dictionary))
    return cells.dictionary.take(categories[first_rows]).cast(TEXT), places


class Shapes:
    """A column of text, sorted by shape once for all that is asked of it.

    With ``keep_zeros``, a leading zero is a part of the shape, as it must be for numbers.
    """

    def __init__(self, cells: pa.Array, *, keep_zeros: bool = True) -> None:
        self._cells, self._places = _distinct(cells)
        shapes = shapes_of(self._cells, keep_zeros=keep_zeros)
        self._n_shapes = len(shapes.dictionary)
        self._codes = category_of_row(shapes).astype(np.min_scalar_type(self._n_shapes))
        readable = pc.indices_nonzero(_may_be_read(shapes.dictionary))
        texts = shapes.dictionary.take(readable)
        self._readable = dict(zip(readable.to_pylist(), texts.to_pylist(), strict=True))

    def counts(self) -> Counter[str]:
        """Count the cells of each shape that may spell something."""
        repeats = None
        if self._places is not None:
            repeats = np.bincount(self._places, minlength=len(self._cells) + 1)[:-1]
        sizes = np.bincount(self._codes, repeats, self._n_shapes).tolist()
        return Counter({shape: int(sizes[code]) for code, shape in self._readable.items()})

    def read(self, read: Callable[[Alike], Any], missing: Any) -> np.ndarray:
        """Return what ``read`` makes of each cell, in an array of the type of ``missing``.

        A null cell is ``missing``, and so are all of a shape for which ``read`` returns None.
        """
        cells, codes = self._cells, self._codes
        values = np.full(len(cells) + 1, missing)
        order = np.argsort(codes, kind="stable")
        starts = np.searchsorted(codes[order], np.arange(self._n_shapes + 1, dtype=codes.dtype))
        is_in_order = self._n_shapes == 1 and not cells.null_count
        for code, shape in self._readable.items():
            for start in range(starts[code], starts[code + 1], _ROWS_IN_CACHE):
                rows = order[start : min(start + _ROWS_IN_CACHE, starts[code + 1])]
                alike = cells.slice(start, len(rows)) if is_in_order else cells.take(rows)
                read_values = read(_Block(shape, alike))
                if read_values is None:
                    break
                values[rows] = read_values
        return values[:-1] if self._places is None else values.take(self._places, mode="wrap")
