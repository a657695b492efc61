"""Pairs of codes, such as a fold and a level, as the cells of a grid."""

import math
import operator
from functools import reduce

import numpy as np
from scipy import sparse

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.threads import for_each, shared_map
from meanfold.levels.hashing import BLOCK, blocks

_FEW_PAIRS = 4 * BLOCK
_FEW_CELLS = 16
"""So few are counted faster by a comparison for each."""


def grid_cells(rows: Integers, columns: Integers, shape: tuple[int, int]) -> Integers:
    """The flat index of each pair."""
    cells: Integers = np.empty(len(rows), np.int32 if math.prod(shape) < 2**31 else np.int64)

    def fill(block: slice) -> None:
        own = cells[block]
        own[:] = rows[block]
        own *= shape[1]
        own += columns[block]

    for_each(fill, blocks(len(cells)))
    return cells


def add_pairs(
    rows: Integers, columns: Integers, shape: tuple[int, int], weights: Floats | None
) -> np.ndarray:
    """The weight of each cell."""
    return np.bincount(grid_cells(rows, columns, shape), weights, math.prod(shape)).reshape(shape)


def count_pairs(rows: Integers, columns: Integers, shape: tuple[int, int]) -> Integers:
    """How often each pair occurs. Many pairs are counted in 32 bits, if those are enough."""
    size, length = math.prod(shape), len(rows)
    if not _FEW_PAIRS < length < 2**31:
        return add_pairs(rows, columns, shape, None)

    def count(block: slice) -> Integers:
        if size <= _FEW_CELLS:
            cells = rows[block].astype(np.uint8) * shape[1] + columns[block].astype(np.uint8)
            return np.reshape([np.count_nonzero(cells == cell) for cell in range(size)], shape)
        # Unlike bincount, this lets other threads run, and it fills half the memory.
        ones = np.ones(block.stop - block.start, np.int32)
        return np.asarray(sparse.coo_array((ones, (rows[block], columns[block])), shape).toarray())

    parts = math.ceil(length / max(_FEW_PAIRS, size // 2))  # each has a grid to add up
    return reduce(operator.iadd, shared_map(count, blocks(length, math.ceil(length / parts))))
