"""Dealing rows into folds: at random, by group, or from a column's values."""

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Operand
from meanfold.data.sorting import sort_with_order
from meanfold.data.values import MIXED, is_text, to_mask
from meanfold.errors import MeanfoldError
from meanfold.levels import Dictionary, count_pairs, grid_cells
from meanfold.levels.words import text_buffers

PRIME = 2147483647


def fold_of_id(identifier: Operand, n_folds: int, seed: int) -> Operand:
    """The fold of a 64-bit integer: the same on every engine, as no step overflows."""
    mixed = (identifier % PRIME + PRIME) % PRIME  # SQL's remainder keeps the sign
    mixed = (mixed * 1103515245 + (12345 + seed % PRIME)) % PRIME
    mixed = (mixed * mixed + 1013904223) % PRIME
    mixed = (mixed * mixed + 1664525) % PRIME
    return mixed % n_folds


def deal_by_value(dictionary: Dictionary, n_folds: int, seed: int) -> Integers:
    """The fold of each value, from the value alone. Missing counts as 0."""
    values = dictionary.values.drop_null()
    identifiers = np.zeros(len(dictionary), np.int64)
    if len(values):
        identifiers[to_mask(dictionary.values.is_valid())] = _identifiers(values)
    return np.asarray(fold_of_id(identifiers, n_folds, seed))


def _identifiers(values: pa.Array) -> Integers:
    if is_text(values.type) or values.type == MIXED:
        offsets, data = text_buffers(values)
        lengths = np.diff(offsets)
        powers = np.cumprod(np.full(lengths.max() + 1, 0x9E3779B97F4A7C15, np.uint64))
        places = np.arange(offsets[0], offsets[-1]) - np.repeat(offsets[:-1], lengths)
        terms = np.cumsum(powers[places] * data[offsets[0] : offsets[-1]])
        ends = np.append(np.uint64(0), terms)[offsets - offsets[0]]
        return np.asarray(np.diff(ends).view(np.int64))
    numbers = values.to_numpy(zero_copy_only=False)
    if numbers.dtype.kind == "f":
        whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
        return np.where(whole, np.where(whole, numbers, 0).astype(np.int64), numbers.view(np.int64))
    if numbers.dtype.kind in "mM":  # whatever the unit
        return np.asarray(numbers.astype(f"{numbers.dtype.kind}8[us]").view(np.int64))
    if numbers.dtype.kind == "O":
        return _identifiers(values.cast(pa.string()))
    return np.asarray((numbers % PRIME if numbers.dtype.kind == "u" else numbers).astype(np.int64))


def deal_rows(
    n_rows: int, classes: Integers | None, n_folds: int, rng: np.random.Generator
) -> Integers:
    """Folds at random, of equal size overall and within each class.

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
    surplus, drawn = (drawn - due).ravel(), drawn.ravel()
    excess = np.maximum(surplus, 0)
    share = ((2 * excess + 20) / np.maximum(drawn, 1))[excess > 0].max(initial=0)
    while True:
        picked = rng.choice(n_rows, min(int(share * n_rows), n_rows), replace=False)
        ordered, order = sort_with_order(grid_cells(classes[picked], folds[picked], shape))
        moving = np.arange(len(ordered)) - np.searchsorted(ordered, ordered) < excess[ordered]
        if moving.sum() == excess.sum():
            break
        share *= 4
    folds[picked[order[moving]]] = np.repeat(np.arange(len(surplus)), excess - surplus) % n_folds
    return folds


def deal_groups(
    groups: Integers, classes: Integers | None, n_folds: int, rng: np.random.Generator
) -> Integers:
    """The fold of each group: large ones first, class by class, around the folds and back."""
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise MeanfoldError(
            "groups has a single value, so no row could see any other. Give at least two groups."
        )
    typical = np.zeros(len(sizes), np.intp)
    if classes is not None:
        # The class of a random row of each group: its only class, or one drawn by their shares.
        shuffled = rng.permutation(len(groups))
        typical[groups[shuffled]] = classes[shuffled]
    # Sizes are compared roughly, so that the seed matters even where they all differ.
    rough = sizes * rng.uniform(0.8, 1.25, len(sizes))
    turn = np.empty(len(sizes), np.intp)
    turn[np.lexsort((-rough, typical))] = np.arange(len(sizes)) % (2 * n_folds)
    return np.minimum(turn, 2 * n_folds - 1 - turn)
