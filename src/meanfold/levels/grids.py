"""Counting and weighing pairs of codes, such as a fold and a level.

The first code of a pair is a row of a grid, and the second a column.
"""

import math
import operator
from functools import reduce

import numpy as np
from scipy import sparse

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.threads import for_each, shared_map
from meanfold.levels.hashing import BLOCK, blocks

_FEW_PAIRS = 4 * BLOCK
"""Up to so many pairs are counted in one call, as threads would gain nothing."""
_FEW_CELLS = 16
"""A grid of so few cells is counted faster by one comparison for each cell."""


def grid_cells(rows: Integers, columns: Integers, shape: tuple[int, int]) -> Integers:
    """Return the cell of each pair, as an index into the flattened grid."""
    cells: Integers = np.empty(len(rows), np.int32 if math.prod(shape) < 2**31 else np.int64)

    def fill(block: slice) -> None:
        part = cells[block]
        part[:] = rows[block]
        part *= shape[1]
        part += columns[block]

    for_each(fill, blocks(len(cells)))
    return cells


def add_pairs(
    rows: Integers, columns: Integers, shape: tuple[int, int], weights: Floats | None
) -> np.ndarray:
    """Return the grid of the pairs' total weights. Without ``weights``, each pair weighs 1."""
    return np.bincount(grid_cells(rows, columns, shape), weights, math.prod(shape)).reshape(shape)


def count_pairs(rows: Integers, columns: Integers, shape: tuple[int, int]) -> Integers:
    """Return the grid of how often each pair occurs. For many pairs, it may be of int32."""
    size = math.prod(shape)
    length = len(rows)
    if not _FEW_PAIRS < length < 2**31:
        return add_pairs(rows, columns, shape, None)

    def count(block: slice) -> Integers:
        if size <= _FEW_CELLS:
            cells = rows[block].astype(np.uint8) * shape[1] + columns[block].astype(np.uint8)
            return np.reshape([np.count_nonzero(cells == cell) for cell in range(size)], shape)
        # Unlike bincount, this lets other threads run, and it fills half the memory.
        ones = np.ones(block.stop - block.start, np.int32)
        return np.asarray(sparse.coo_array((ones, (rows[block], columns[block])), shape).toarray())

    # Each block gives a whole grid that must be added up, so a large grid gets large blocks.
    n_blocks = math.ceil(length / max(_FEW_PAIRS, size // 2))
    grids = shared_map(count, blocks(length, math.ceil(length / n_blocks)))
    return reduce(operator.iadd, grids)
