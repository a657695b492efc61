"""The sum or the extreme of any run of a long sequence, from a few blocks that cover the run.

Nothing is subtracted, so a value outside a run costs it no digits.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol, cast

import numpy as np

_WIDTH = 8
"""So many values make a block, and so many blocks a larger one."""
SHORT = 2 * _WIDTH
"""A run of up to so many values is read as it is."""


class Sliced(Protocol):
    """Values of which any part can be had."""

    def __getitem__(self, run: slice, /) -> Sequence[Any]: ...


def as_python_numbers(numbers: np.ndarray) -> Sequence[Any]:
    """Return a view whose items are Python numbers, which `bisect` compares fast and exactly."""
    return cast(Sequence[Any], np.ascontiguousarray(numbers).data)


class Blocks:
    """The blocks of a sequence that may grow. Each is joined when a run first reaches it."""

    def __init__(self, values: Sliced, join: Callable[[Sequence[Any]], Any]) -> None:
        """``join`` makes one block of several values, or of several blocks."""
        self._join = join
        self._by_depth: list[Any] = [values]
        """The values, their blocks, the blocks of those, and so on."""

    @classmethod
    def of_array(cls, values: np.ndarray, better: np.ufunc) -> "Blocks":
        """Return the blocks of an array that never changes, all joined at once."""
        blocks = cls(as_python_numbers(values), better.reduce)
        while len(values) >= _WIDTH:
            whole = values[: len(values) // _WIDTH * _WIDTH]
            values = reduce(better, whole.reshape(-1, _WIDTH).T)
            blocks._by_depth.append(as_python_numbers(values))
        return blocks

    def covering(self, start: int, stop: int) -> list[Any]:
        """Return values and blocks that together hold just ``start:stop``, in no order."""
        found: list[Any] = []
        parts, depth = self._by_depth[0], 0
        while stop - start > SHORT:
            first, last = -(-start // _WIDTH), stop // _WIDTH
            found += parts[start : first * _WIDTH]
            found += parts[last * _WIDTH : stop]
            start, stop, depth = first, last, depth + 1
            if depth == len(self._by_depth):
                self._by_depth.append([])
            blocks = self._by_depth[depth]
            while len(blocks) < stop:
                at = len(blocks) * _WIDTH
                blocks.append(self._join(parts[at : at + _WIDTH]))
            parts = blocks
        found += parts[start:stop]
        return found

    def forget_from(self, position: int) -> None:
        """Drop the blocks that a value has moved by being inserted at a position."""
        for blocks in self._by_depth[1:]:
            position //= _WIDTH
            del blocks[position:]
