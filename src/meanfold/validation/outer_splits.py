"""Outer splits, in which the held-out rows stand for new data: at random, by group or forward."""

import numbers
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.errors import DataError, MeanfoldError
from meanfold.schemes.fold_assignment import deal_groups, deal_rows
from meanfold.validation.labelled_rows import LabelledRows

Split: TypeAlias = tuple[Integers, Integers]


def deal(data: LabelledRows, n_folds: int, rng: np.random.Generator) -> Integers:
    """The fold of each row, stratified for classes, with each group or set of copies in one."""
    classes = None if data.first_target.kind == "continuous" else data.labels.values[0]
    if data.units is None:
        return deal_rows(len(data), classes, n_folds, rng)
    groups = np.unique(data.units, return_inverse=True)[1]
    return deal_groups(groups, classes, n_folds, rng).take(groups)


def hold_out(data: LabelledRows, rng: np.random.Generator) -> Split:
    """Training rows, and about a quarter of the rows as fresh ones."""
    if data.moments is not None:
        blocks = _periods(data.moments, 4)
        fresh = blocks == blocks.max()
    else:
        if data.groups is not None and (count := len(np.unique(data.groups))) < 4:
            raise DataError(
                "`groups` has {count} value(s), but an audit holds whole groups out and needs at "
                "least 4.",
                "Use finer groups, or leave `groups` out.",
                parameter="groups",
                count=count,
            )
        folds = deal(data, 4, rng)
        fresh = folds == np.argmin(np.abs(np.bincount(folds) - len(data) / 4))
    return np.flatnonzero(~fresh), np.flatnonzero(fresh)


def thin(data: LabelledRows, split: Split, max_rows: int, rng: np.random.Generator) -> Split:
    """At most ``max_rows`` of a split, in order: whole groups, or the rows nearest in time."""
    train, fresh = split
    if len(train) + len(fresh) <= max_rows:
        return split
    if data.moments is not None:
        turn = np.abs(data.moments - data.moments[fresh].min())
    else:
        turn = rng.random(len(data))
        if data.units is not None:
            # Rows are thinned first if whole groups would leave too few to tell anything.
            n_groups = len(np.unique(data.units))
            share = min(max(max_rows / len(data), 200 / n_groups), 1)
            by_group = rng.random(data.units.max() + 1)[data.units]
            turn = np.where(by_group < share, turn, 1 + by_group)

    def first(rows: Integers, size: int) -> Integers:
        return np.sort(rows[np.argsort(turn[rows], kind="stable")[:size]])

    fresh = first(fresh, max_rows // 4)
    return first(train, max_rows - len(fresh)), fresh


def outer_folds(data: LabelledRows, cv: Any, rng: np.random.Generator) -> list[Split]:
    """The splits that ``cv`` stands for."""
    cv = 5 if cv is None else cv
    if isinstance(cv, numbers.Integral) and int(cv) >= 2:
        return _draw(data, int(cv), rng)
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise MeanfoldError(
            f"cv={cv!r} does not give outer folds. Use a number of 2 or more, a scikit-learn "
            "splitter or a list of (train, test) rows; a scheme such as Past goes in the encoder."
        )
    if hasattr(cv, "split") and not is_positional(cv):
        groups = {} if data.groups is None else {"groups": data.groups}
        splits = list(cv.split(data.frame.native, data.labels.values[0], **groups))
    else:
        splits = restricted(cv, data)
    if not splits:
        raise MeanfoldError("cv has no splits. If it is a generator, it is used up: pass a list.")
    for split in splits:
        _check(data, split)
    return splits


def is_positional(cv: object) -> bool:
    """Whether splits are fixed row numbers, which hold only for the X they were made for."""
    return isinstance(cv, list | tuple) or hasattr(cv, "test_fold")


def restricted(cv: Any, data: LabelledRows) -> list[Split]:
    """Splits of the user's X, as splits of the rows of it that are in ``data``."""
    given = np.arange(data.n_given)
    try:
        return [
            (
                np.flatnonzero(np.isin(data.origin, given[np.asarray(train)])),
                np.flatnonzero(np.isin(data.origin, given[np.asarray(test)])),
            )
            for train, test in (cv.split() if hasattr(cv, "split") else cv)
        ]
    except IndexError:
        raise MeanfoldError(
            f"cv must give (train, test) row numbers from 0 to {data.n_given - 1:,}: positions in "
            "this X, not index labels or rows of a larger table."
        ) from None


def _draw(data: LabelledRows, n_folds: int, rng: np.random.Generator) -> list[Split]:
    if data.moments is not None:
        blocks = _periods(data.moments, n_folds + 1)
        return [
            (np.flatnonzero(blocks < period), np.flatnonzero(blocks == period))
            for period in np.unique(blocks)[1:]
        ]
    folds = deal(data, n_folds, rng)
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def _periods(moments: Integers, count: int) -> Integers:
    """Consecutive periods of about equal size. Rows of one time are never parted."""
    ordered = np.sort(moments)
    later = ordered[ordered > ordered[0]]
    if not len(later):
        raise MeanfoldError(
            "All labelled rows have the same time, so they cannot be split forward. Give rows of "
            "several times, or use an encoder without Past."
        )
    starts = np.maximum(ordered[np.arange(1, count) * len(ordered) // count], later[0])
    return np.searchsorted(starts, moments, side="right")


def _check(data: LabelledRows, split: Split) -> None:
    train, test = split
    if not len(train) or not len(test) or np.isin(test, train).any():
        raise MeanfoldError("cv has a split whose parts overlap or lack labelled rows. Correct it.")
    if data.groups is not None and np.isin(data.groups[test], data.groups[train]).any():
        raise MeanfoldError(
            "cv puts rows of one group on both sides of a split, so it cannot honour groups=. "
            "Leave cv out, or use GroupKFold."
        )
    dated = data.moments if data.time_column else None
    if dated is not None and dated[train].max() > dated[test].min():
        raise MeanfoldError(
            f"cv trains on rows that are later in {data.time_column!r} than its test rows, which "
            "would flatter the result. Give a number of folds, which are cut forward."
        )
