"""How far new rows have moved from the training rows, from their number in each level."""

import math
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.values import to_mask
from meanfold.errors import MeanfoldError
from meanfold.keys import Key, Path, partitions_among
from meanfold.keys.aggregated import summed_by
from meanfold.levels import Levels
from meanfold.plan.outputs import Measure
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import sort_order
from meanfold.state.served import Served, with_fallbacks
from meanfold.state.small_levels import is_unseen_without_a_row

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
    whole, listed = fitted.tables[part.path], fitted.served.tables[part.path]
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
    alone = np.where(is_unseen_without_a_row(fitted.plan, old_sizes), old_sizes, 0)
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


Counts = Mapping[Path, Floats]
"""For each of `Plan.parts`, the rows in each level and, last, in none. Tokens are not counted."""


def drift(known: Fitted, counts: Mapping[Path, RowCounts]) -> pa.Table:
    """``fitted`` is ``known`` as it is served. A score has the shares of its worst part."""
    fitted = known.served
    new = {path: rows.by_level for path, rows in counts.items()}
    for part in partitions_among(fitted.plan.parts):
        if not new[part.path].any():
            rows = f"rows with a value of {summed_by(part)!r}" if summed_by(part) else "rows"
            raise MeanfoldError(
                f"X has no {rows}, so it cannot be compared with the training rows."
            )
    old, lines = {}, []
    for part in fitted.plan.parts:
        before, large = (state.tables[part.path].evidence for state in (known, fitted))
        sizes = fitted.totals.sizes(large)
        old[part.path] = np.append(sizes, max(fitted.totals.sizes(before).sum() - sizes.sum(), 0))
    for key in fitted.plan.keys:
        line: dict[str, object] = {"key": key.name}
        if parts := [part for part in key.parts if part.path in new]:
            line["unseen"] = max(_shares(new[part.path])[-1] for part in parts)
            line["psi"] = max(stability_index(known, part, counts[part.path]) for part in parts)
        if parts and isinstance(fitted.plan, EncoderPlan):
            line["shift"] = _shift(fitted, key, old, new)
        lines.append(line)
    numbers = dict.fromkeys(["unseen", "psi", "shift"], pa.float64())
    return pa.Table.from_pylist(lines, pa.schema({"key": pa.string(), **numbers}))


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / (counts.sum() or 1))


def _shift(fitted: Served, key: Key, old: Counts, new: Counts) -> float:
    """Of the output that moved most. The parts of a score are taken to be independent."""
    shifts = [0.0]
    for measure in dict.fromkeys(output.measure for output in fitted.plan.outputs[key.name]):
        moved = variance = 0.0
        for part in key.parts:
            values, before = _values(fitted, part, measure, old)
            values, origin = values[before > 0], values[before.argmax()]  # a constant stays exact
            before = before[before > 0]
            mean = before @ (values - origin)
            variance += before @ (values - origin - mean) ** 2
            values, after = _values(fitted, part, measure, new)
            is_number = np.isfinite(values)
            moved += _shares(after[is_number]) @ (values[is_number] - origin) - mean
        shifts.append(moved / np.sqrt(variance) if variance > 0 else 0.0)
    return max(shifts, key=abs)


def _values(fitted: Served, part: Key, measure: Measure, counts: Counts) -> tuple[Floats, Floats]:
    """The values that rows get, and the share of rows that get each."""
    line, values, rows = with_fallbacks(fitted, part, measure), [], []
    for child, key in zip([None, *line], line, strict=False):
        lookup, own = fitted.lookup(key), counts[key.path].astype(float)
        if child:  # only the rows whose level below is unseen
            parents = lookup.levels.above(fitted.lookup(child).levels)
            own -= np.bincount(parents, counts[child.path][:-1], len(own))
        end = None if key is line[-1] else -1
        values.append(lookup.values[measure][:end])
        rows.append(own[:end])
    return np.concatenate(values), _shares(np.concatenate(rows))
