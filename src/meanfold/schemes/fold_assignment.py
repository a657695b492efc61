"""Dealing rows into folds: at random, by group, or from a column's values."""

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Operand
from meanfold.data.sorting import sort_with_order
from meanfold.data.values import MIXED, is_text, to_mask
from meanfold.errors import DataError
from meanfold.levels import Dictionary, count_pairs, grid_cells
from meanfold.levels.words import text_buffers

PRIME = 2147483647
"""The modulus of `fold_of_id`. The square of a number below it still fits into 64 bits."""

_TEXT_MULTIPLIER = 0x9E3779B97F4A7C15
"""The base of the polynomial by which text is hashed: 2**64 over the golden ratio, which is odd."""


def fold_of_id(identifier: Operand, n_folds: int, seed: int) -> Operand:
    """The fold of a 64-bit integer: the same on every engine, as no step overflows."""
    mixed = (identifier % PRIME + PRIME) % PRIME  # SQL's remainder keeps the sign
    mixed = (mixed * 1103515245 + (12345 + seed % PRIME)) % PRIME
    mixed = (mixed * mixed + 1013904223) % PRIME
    mixed = (mixed * mixed + 1664525) % PRIME
    return mixed % n_folds


def deal_by_value(dictionary: Dictionary, n_folds: int, seed: int) -> Integers:
    """The fold of each value of a dictionary, from the value alone. A missing one counts as 0."""
    values = dictionary.values.drop_null()
    identifiers = np.zeros(len(dictionary), np.int64)
    if len(values):
        identifiers[to_mask(dictionary.values.is_valid())] = _identifiers(values)
    return np.asarray(fold_of_id(identifiers, n_folds, seed))


def _identifiers(values: pa.Array) -> Integers:
    """A 64-bit integer for each value. Equal values get the same one, whatever their type."""
    if is_text(values.type) or values.type == MIXED:
        return _hashes_of_text(values)
    numbers = values.to_numpy(zero_copy_only=False)
    if numbers.dtype.kind == "f":  # A whole number counts as an integer, and any other by its bits.
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
        integers = np.where(is_whole, numbers, 0).astype(np.int64)
        return np.where(is_whole, integers, numbers.view(np.int64))
    if numbers.dtype.kind in "mM":  # Times and durations count in microseconds.
        return np.asarray(numbers.astype(f"{numbers.dtype.kind}8[us]").view(np.int64))
    if numbers.dtype.kind == "O":  # NumPy has no type for these, such as decimals.
        return _hashes_of_text(values.cast(pa.string()))
    if numbers.dtype.kind == "u":  # The largest would wrap around.
        numbers = numbers % PRIME
    return np.asarray(numbers.astype(np.int64))


def _hashes_of_text(texts: pa.Array) -> Integers:
    """A polynomial in the bytes of each text, from one running sum over all bytes."""
    offsets, data = text_buffers(texts)
    lengths = np.diff(offsets)
    powers = np.cumprod(np.full(lengths.max() + 1, _TEXT_MULTIPLIER, np.uint64))
    place_in_text = np.arange(offsets[0], offsets[-1]) - np.repeat(offsets[:-1], lengths)
    running = np.cumsum(powers[place_in_text] * data[offsets[0] : offsets[-1]])
    at_edges = np.append(np.uint64(0), running)[offsets - offsets[0]]
    return np.asarray(np.diff(at_edges).view(np.int64))


def deal_rows(
    n_rows: int, classes: Integers | None, n_folds: int, rng: np.random.Generator
) -> Integers:
    """The fold of each row, at random. The folds are of equal size overall and in each class.

    Shuffling millions of rows would cost as much as encoding them. Instead every row draws a fold,
    and the few rows too many in a fold, picked at random, move to folds that have too few.
    """
    folds = rng.integers(0, n_folds, n_rows, np.uint16)
    if classes is None:
        classes = np.zeros(n_rows, np.int8)
    shape = (int(classes.max()) + 1, n_folds)
    drawn = count_pairs(classes, folds, shape)
    # Classes are dealt one after the other around the folds, so the remainders even out too.
    ends = np.concatenate([[0], np.cumsum(drawn.sum(axis=1))])
    due = np.diff((ends[:, None] + rng.permutation(n_folds)) // n_folds, axis=0)
    # From here on, a cell is one class in one fold.
    surplus = (drawn - due).ravel()
    too_many = np.maximum(surplus, 0)
    too_few = too_many - surplus
    # A sample of this share of the rows nearly always holds enough of every overfull cell.
    share = ((2 * too_many + 20) / np.maximum(drawn.ravel(), 1))[too_many > 0].max(initial=0)
    while True:
        picked = rng.choice(n_rows, min(int(share * n_rows), n_rows), replace=False)
        cells, order = sort_with_order(grid_cells(classes[picked], folds[picked], shape))
        place_in_cell = np.arange(len(cells)) - np.searchsorted(cells, cells)
        moves = place_in_cell < too_many[cells]
        if moves.sum() == too_many.sum():
            break
        share *= 4
    # The moving rows and the free places are both in order of class, so each row keeps its class.
    folds[picked[order[moves]]] = np.repeat(np.arange(len(surplus)), too_few) % n_folds
    return folds


def deal_groups(
    groups: Integers, classes: Integers | None, n_folds: int, rng: np.random.Generator
) -> Integers:
    """The fold of each group, given the group of each row.

    Groups are dealt class by class and from the largest, along the folds and back again, so that
    the folds come out alike in size and in their classes.
    """
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise DataError(
            "`groups` has a single value, so no row could see any other.",
            "Give at least two groups.",
            parameter="groups",
        )
    group_class = np.zeros(len(sizes), np.intp)
    if classes is not None:
        # The class of a random row of each group: its only class, or one drawn by their shares.
        shuffled = rng.permutation(len(groups))
        group_class[groups[shuffled]] = classes[shuffled]
    # Sizes are compared roughly, so that the seed matters even where they all differ.
    rough_sizes = sizes * rng.uniform(0.8, 1.25, len(sizes))
    turn = np.empty(len(sizes), np.intp)
    turn[np.lexsort((-rough_sizes, group_class))] = np.arange(len(sizes)) % (2 * n_folds)
    return np.minimum(turn, 2 * n_folds - 1 - turn)
