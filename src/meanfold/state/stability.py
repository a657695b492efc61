"""The population stability index of a key, over buckets that suit the number of rows."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.values import to_mask
from meanfold.keys import Key
from meanfold.levels import Levels
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import sort_order
from meanfold.state.small_levels import served

_FEWEST_BUCKETS, _MOST_BUCKETS = 5, 50
_BY_CHANCE = 0.04
"""What chance may add to the index on average. Under 0.1 is commonly read as stable."""

_ORDERS: WeakKeyDictionary[Levels, Integers] = WeakKeyDictionary()
"""Sorting many levels takes longer than all the rest, and a large file is compared in parts."""


class RowCounts(NamedTuple):
    """How new rows or, for `Items`, their items fall into the levels of a key."""

    by_level: Floats
    """The rows in each level and, last, in none."""
    unseen_missing: float
    """How many of the rows that are in no level lack a value."""


def stability_index(fitted: Fitted, part: Key, new: RowCounts) -> float:
    """The index over buckets of known levels, one of missing values and one of unseen levels."""
    whole, listed = fitted.tables[part.path], served(fitted).tables[part.path]
    all_sizes = fitted.totals.sizes(whole.evidence)
    old_total, new_total = all_sizes.sum(), new.by_level.sum()
    if not old_total:
        return 0.0
    if not new_total:  # No row has an item, so the whole key has gone missing.
        return _index(np.array([old_total, 0]), np.array([0, old_total]))

    is_missing = _is_missing(listed.levels)
    if listed.levels not in _ORDERS:
        order = sort_order(listed.levels.columns())
        _ORDERS[listed.levels] = order[~is_missing[order]]
    order = _ORDERS[listed.levels]
    old_sizes, new_sizes = fitted.totals.sizes(listed.evidence)[order], new.by_level[order]
    old_missing = all_sizes[_is_missing(whole.levels)].sum()
    new_missing = new.by_level[:-1][is_missing].sum() + new.unseen_missing
    old_unseen = max(old_total - old_sizes.sum() - old_missing, 0)
    new_unseen = new.by_level[-1] - new.unseen_missing

    # A training row that is alone in its level would have been unseen had it come later
    # (Good-Turing). So those rows count as unseen, as far as there are such new rows to match.
    alone = np.where(old_sizes <= fitted.plan.options.min_count, old_sizes, 0)
    if alone.any():
        unmatched = new_unseen * old_total / new_total - old_unseen
        moved = alone * np.clip(unmatched / alone.sum(), 0, 1)
        old_sizes, old_unseen = old_sizes - moved, old_unseen + moved.sum()

    buckets = _buckets(old_sizes, old_total, new_total)
    return _index(
        np.append(np.bincount(buckets, old_sizes), [old_missing, old_unseen]),
        np.append(np.bincount(buckets, new_sizes), [new_missing, new_unseen]),
    )


def _is_missing(levels: Levels) -> Mask:
    """Whether each level lacks a value in any member."""
    return np.asarray(np.any([to_mask(values.is_null()) for values in levels.columns()], axis=0))


def _buckets(sizes: Floats, old_total: float, new_total: float) -> Integers:
    """The bucket of each level. Small levels share theirs with their neighbours in sort order.

    Grouping them by size would put the levels that were lucky at fit together, and their return
    to normal would read as drift.
    """
    chance_per_bucket = 1 / old_total + 1 / new_total
    count = int(np.clip(_BY_CHANCE / chance_per_bucket, _FEWEST_BUCKETS, _MOST_BUCKETS))
    buckets = np.arange(len(sizes))
    if len(sizes) <= count:
        return buckets
    is_small = sizes < old_total / count
    small = sizes[is_small]
    n_shared = math.ceil(count * small.sum() / old_total)
    rows_before = np.cumsum(small) - small
    buckets[is_small] = np.floor(n_shared * rows_before / (small.sum() or 1))
    buckets[~is_small] = n_shared + np.arange(np.count_nonzero(~is_small))
    return buckets


def _index(old: Floats, new: Floats) -> float:
    """The textbook formula, from the rows in each bucket.

    An empty side gets half a row, so that the index is finite. It gets no more than the other
    side's share, as a few rows are bound to miss a rare bucket.
    """
    before, after = old / old.sum(), new / new.sum()
    is_used = (before > 0) | (after > 0)
    before, after = before[is_used], after[is_used]
    before = np.where(before > 0, before, np.minimum(0.5 / old.sum(), after))
    after = np.where(after > 0, after, np.minimum(0.5 / new.sum(), before))
    return float((after - before) @ np.log(after / before))
