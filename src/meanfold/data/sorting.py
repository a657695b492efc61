"""Sorting integer codes faster than ``argsort``, finding their runs, and drawing sorted rows."""

from collections.abc import Sequence

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask

_FEW_EDGES = 24
_ROWS_AN_EDGE = 500
"""On few edges and many values, one comparison with each edge beats a search for each value."""


def sort_with_order(codes: Integers) -> tuple[Integers, Integers]:
    """Return the sorted codes, which must be below 2**31, and the stable order that sorts them.

    NumPy sorts plain integers with vector instructions. So each code is sorted as one integer,
    with its position in the low 32 bits.
    """
    packed = np.left_shift(codes, 32, dtype=np.int64)
    packed |= np.arange(len(codes))
    packed.sort()
    order = packed & 0xFFFFFFFF
    packed >>= 32
    return packed, order


def stable_order(codes: Integers) -> Integers:
    return sort_with_order(codes)[1]


def run_starts(ordered: np.ndarray) -> Mask:
    """Mark the places where a sorted array takes a new value."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def number_runs(starts: Mask) -> Integers:
    """Return the number of each element's run, from 0, given the marks of `run_starts`."""
    numbers = starts.astype(np.int32)
    numbers[:1] = 0
    return np.cumsum(numbers, out=numbers)


def count_below(edges: Sequence[float], values: Floats) -> Integers:
    """Return how many of the sorted edges lie below each value. NaN lies above them all."""
    if len(edges) > min(_FEW_EDGES, len(values) // _ROWS_AN_EDGE):
        return np.searchsorted(edges, values)
    above = np.zeros(len(values), np.uint8)
    for edge in np.asarray(edges, float):
        above += (values <= edge).view(np.uint8)
    return np.subtract(len(edges), above, dtype=np.int64)


def random_rows(n_rows: int, most: int, rng: np.random.Generator) -> Integers:
    """Draw up to ``most`` distinct row numbers, sorted, as rows are read fastest in order."""
    return np.sort(rng.choice(n_rows, min(most, n_rows), replace=False, shuffle=False))


def number_by_first_row(codes: Integers, n_codes: int) -> tuple[Integers, Integers]:
    """Renumber codes as they first occur. Return each new code's first row, and each row's code.

    The code ``n_codes`` means missing, and becomes the one after the last again.
    """
    codes = codes.astype(np.intp, copy=False)
    rows = np.arange(len(codes), dtype=np.int32)
    first_row = np.full(n_codes + 1, len(codes), np.int32)
    first_row[codes[::-1]] = rows[::-1]  # The first row of a code writes last.
    first_rows = np.sort(first_row[:-1][first_row[:-1] < len(codes)])
    renumbered = np.full(n_codes + 1, len(first_rows), np.int32)
    renumbered[codes[first_rows]] = rows[: len(first_rows)]
    return first_rows, renumbered.take(codes, mode="wrap")
