"""The sum or the extreme of any run of a long sequence, from a few blocks that cover the run.

Nothing is subtracted, so a value outside a run costs it no digits.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np

_WIDTH = 8
"""So many values make a block, and so many blocks a larger one."""
SHORT = 2 * _WIDTH
"""A run of up to so many values is read as it is."""


def as_python_numbers(numbers: np.ndarray) -> Sequence[Any]:
    """Return a view whose items are Python numbers, which `bisect` compares fast and exactly."""
    return cast(Sequence[Any], np.ascontiguousarray(numbers).data)


class Blocks:
    """The blocks of a sequence that may grow. Each is joined when a run first reaches it."""

    def __init__(
        self, values: Callable[[slice], Sequence[Any]], join: Callable[[Sequence[Any]], Any]
    ) -> None:
        """``values`` gives a part of the sequence. ``join`` makes one block of several."""
        self._values = values
        self._join = join
        self._by_depth: dict[int, Any] = {}

    @classmethod
    def of_array(cls, values: np.ndarray, better: np.ufunc) -> "Blocks":
        """Return the blocks of an array that never changes, all joined at once."""
        blocks = cls(as_python_numbers(values).__getitem__, better.reduce)
        while len(values) >= _WIDTH:
            whole = values[: len(values) // _WIDTH * _WIDTH]
            values = reduce(better, whole.reshape(-1, _WIDTH).T)
            blocks._by_depth[len(blocks._by_depth) + 1] = as_python_numbers(values)
        return blocks

    def covering(self, start: int, stop: int) -> list[Any]:
        """Return values and blocks that together hold just ``start:stop``, in no order."""
        found: list[Any] = []
        read, depth = self._values, 0
        while stop - start > SHORT:
            first, last = -(-start // _WIDTH), stop // _WIDTH
            found += read(slice(start, first * _WIDTH))
            found += read(slice(last * _WIDTH, stop))
            start, stop, depth = first, last, depth + 1
            blocks = self._by_depth.setdefault(depth, [])
            while len(blocks) < stop:
                at = len(blocks) * _WIDTH
                blocks.append(self._join(read(slice(at, at + _WIDTH))))
            read = blocks.__getitem__
        found += read(slice(start, stop))
        return found

    def forget_from(self, position: int) -> None:
        """Drop the blocks that a value has moved by being inserted at a position."""
        for depth, blocks in self._by_depth.items():
            del blocks[position // _WIDTH**depth :]
