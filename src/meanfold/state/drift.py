"""The numbers of the ``drift`` method: how far new rows have moved from the training rows.

An engine only counts the new rows in each level, as `RowCounts`. This module compares those counts
with the fitted ones. For each key it gives the share of unseen rows, the population stability
index, and the shift of the mean output.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.values import to_mask
from meanfold.errors import DataError
from meanfold.keys import Key, Path, partitions_among, summed_by
from meanfold.levels import Levels
from meanfold.plan.outputs import Measure, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted
from meanfold.state.served import Served, with_fallbacks
from meanfold.state.small_levels import is_unseen_without_a_row

_BY_CHANCE = 0.04
"""What chance may add to the index on average. Under 0.1 is commonly read as stable."""

_FEWEST_BUCKETS = 5
"""With fewer buckets the index would miss most changes, so even a few rows get this many."""

_MOST_BUCKETS = 50
"""More buckets than this would add noise and show little more."""

_SCHEMA = pa.schema(
    {"key": pa.string(), "unseen": pa.float64(), "psi": pa.float64(), "shift": pa.float64()}
)

_Counts: TypeAlias = Mapping[Path, Floats]
"""For each of `Plan.parts`, the rows in each served level and, last, the rows in none."""


class RowCounts(NamedTuple):
    """How new rows or, for `Items`, their items fall into the served levels of a key."""

    by_level: Floats
    """The rows in each level and, last, the rows in none."""
    unseen_missing: float
    """How many of the rows that are in no level lack a value."""


def drift(fitted: Fitted, counts: Mapping[Path, RowCounts]) -> pa.Table:
    """Return a line for each key, given the ``counts`` of new rows. Tokens are not counted.

    A key with several parts gets the unseen share and the index of its worst part. It takes the
    whole state, because training rows in hidden levels count as unseen. It shows no level.
    """
    plan = fitted.plan
    new = {path: rows.by_level for path, rows in counts.items()}
    _require_rows(plan, new)
    old = {part.path: _training_counts(fitted, part) for part in plan.parts}
    lines = []
    for key in plan.keys:
        line: dict[str, object] = {"key": key.name}
        parts = [part for part in key.parts if part.path in new]
        if parts:
            line["unseen"] = max(_shares(new[part.path])[-1] for part in parts)
            line["psi"] = max(_stability_index(fitted, part, counts[part.path]) for part in parts)
            if isinstance(plan, EncoderPlan):
                line["shift"] = _shift(fitted.served, key, old, new)
        lines.append(line)
    return pa.Table.from_pylist(lines, _SCHEMA)


def _require_rows(plan: Plan, new: _Counts) -> None:
    for part in partitions_among(plan.parts):
        if new[part.path].any():
            continue
        column = summed_by(part)
        rows = "rows with a value of {column!r}" if column else "rows"
        raise DataError(
            "X has no " + rows + ", so it cannot be compared with the training rows.",
            "Give it some.",
            column=column,
        )


def _training_counts(fitted: Fitted, part: Key) -> Floats:
    """Return the training rows in each served level and, last, those in hidden levels."""
    shown = fitted.totals.sizes(fitted.served.tables[part.path].evidence)
    every = fitted.totals.sizes(fitted.tables[part.path].evidence)
    return np.append(shown, max(every.sum() - shown.sum(), 0))


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / (counts.sum() or 1))


def _stability_index(fitted: Fitted, part: Key, new: RowCounts) -> float:
    """Return the index over buckets of known levels, one of missing values and one of unseen."""
    whole = fitted.tables[part.path]
    shown = fitted.served.tables[part.path]
    all_sizes = fitted.totals.sizes(whole.evidence)
    old_total, new_total = all_sizes.sum(), new.by_level.sum()
    if not old_total:
        return 0.0
    if not new_total:  # No row has an item, so the whole key has gone missing.
        return _textbook_index(np.array([old_total, 0]), np.array([0, old_total]))

    is_missing = _is_missing(shown.levels)
    known = shown.sort_order[~is_missing[shown.sort_order]]
    old_sizes = fitted.totals.sizes(shown.evidence)[known]
    old_missing = all_sizes[_is_missing(whole.levels)].sum()
    old_unseen = max(old_total - old_sizes.sum() - old_missing, 0)
    new_sizes = new.by_level[known]
    new_missing = new.by_level[:-1][is_missing].sum() + new.unseen_missing
    new_unseen = new.by_level[-1] - new.unseen_missing

    # A training row that is alone in its level would have been unseen had it come later
    # (Good-Turing). So those rows count as unseen, as far as there are such new rows to match.
    alone = np.where(is_unseen_without_a_row(fitted.plan, old_sizes), old_sizes, 0)
    if alone.any():
        unmatched = new_unseen * old_total / new_total - old_unseen
        moved = alone * np.clip(unmatched / alone.sum(), 0, 1)
        old_sizes = old_sizes - moved
        old_unseen += moved.sum()

    buckets = _buckets(old_sizes, old_total, new_total)
    return _textbook_index(
        np.append(np.bincount(buckets, old_sizes), [old_missing, old_unseen]),
        np.append(np.bincount(buckets, new_sizes), [new_missing, new_unseen]),
    )


def _is_missing(levels: Levels) -> Mask:
    """Say which levels lack a value in any member."""
    return np.asarray(np.any([to_mask(values.is_null()) for values in levels.columns()], axis=0))


def _buckets(sizes: Floats, old_total: float, new_total: float) -> Integers:
    """Return the bucket of each level. A level of few rows shares one with its neighbours.

    The levels are in sort order. Grouping them by size would put the levels that were lucky at fit
    together, and their return to normal would read as drift.
    """
    chance_per_bucket = 1 / old_total + 1 / new_total
    n_buckets = int(np.clip(_BY_CHANCE / chance_per_bucket, _FEWEST_BUCKETS, _MOST_BUCKETS))
    buckets = np.arange(len(sizes))
    if len(sizes) <= n_buckets:
        return buckets
    shares_bucket = sizes < old_total / n_buckets
    sharing = sizes[shares_bucket]
    n_shared = math.ceil(n_buckets * sharing.sum() / old_total)
    rows_before = np.cumsum(sharing) - sharing
    buckets[shares_bucket] = np.floor(n_shared * rows_before / (sharing.sum() or 1))
    buckets[~shares_bucket] = n_shared + np.arange(np.count_nonzero(~shares_bucket))
    return buckets


def _textbook_index(old: Floats, new: Floats) -> float:
    """Return the population stability index, from the old and the new rows in each bucket.

    An empty side gets half a row, so that the index is finite. It gets no more than the other
    side's share, as a few rows are bound to miss a rare bucket.
    """
    before, after = old / old.sum(), new / new.sum()
    is_used = (before > 0) | (after > 0)
    before, after = before[is_used], after[is_used]
    before = np.where(before > 0, before, np.minimum(0.5 / old.sum(), after))
    after = np.where(after > 0, after, np.minimum(0.5 / new.sum(), before))
    return float((after - before) @ np.log(after / before))


def _shift(served: Served, key: Key, old: _Counts, new: _Counts) -> float:
    """Return the largest move of the mean of any output, in its deviations on the training rows.

    The parts of a score are taken to be independent, so their moves and their variances add.
    """
    shifts = [0.0]
    for measure in dict.fromkeys(output.measure for output in served.plan.outputs[key.name]):
        move = variance = 0.0
        for part in key.parts:
            part_move, part_variance = _move_and_variance(served, part, measure, old, new)
            move += part_move
            variance += part_variance
        if variance > 0:
            shifts.append(move / np.sqrt(variance))
    return max(shifts, key=abs)


def _move_and_variance(
    served: Served, part: Key, measure: Measure, old: _Counts, new: _Counts
) -> tuple[float, float]:
    """Return how far the mean of a part's values moved, and their variance on the training rows."""
    values, old_shares = _distribution(served, part, measure, old)
    # Measured from the commonest value, a constant has a move and a variance of exactly 0.
    values = values - values[old_shares.argmax()]
    occurred = old_shares > 0
    old_mean = old_shares[occurred] @ values[occurred]
    variance = old_shares[occurred] @ (values[occurred] - old_mean) ** 2
    _, new_shares = _distribution(served, part, measure, new)
    is_number = np.isfinite(values)
    new_mean = _shares(new_shares[is_number]) @ values[is_number]
    return new_mean - old_mean, variance


def _distribution(
    served: Served, part: Key, measure: Measure, counts: _Counts
) -> tuple[Floats, Floats]:
    """Return the values that rows can get for a part, and the share of the rows that get each.

    In a hierarchy, a row gets the value of the first key on the way up that knows its level.
    """
    keys = with_fallbacks(served, part, measure)
    values, rows = [], []
    for index, key in enumerate(keys):
        lookup = served.lookup(key)
        n_rows = counts[key.path].astype(float)
        if index > 0:  # The rows that the child knows have their value already.
            child = keys[index - 1]
            parents = lookup.levels.above(served.lookup(child).levels)
            n_rows -= np.bincount(parents, counts[child.path][:-1], len(n_rows))
        # Only the last key gives its value for an unseen level. The others pass those rows on.
        taken = slice(None) if index == len(keys) - 1 else slice(-1)
        values.append(lookup.values[measure][taken])
        rows.append(n_rows[taken])
    return np.concatenate(values), _shares(np.concatenate(rows))
