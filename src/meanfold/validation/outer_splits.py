"""How `audit` and `compare` hold rows out, so that those rows stand for new data.

Rows that have times are split forward: the held-out ones are the later ones. Other rows are dealt
at random, with each group or set of copies on one side. These splits are "outer" because an
encoder makes folds of its own within the training rows.
"""

import numbers
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.errors import DataError, ParameterError
from meanfold.schemes.folds import deal_groups, deal_rows
from meanfold.validation.labelled_rows import LabelledRows

OuterSplit: TypeAlias = tuple[Integers, Integers]
"""The positions of the training rows, and those of the held-out rows."""

_DEFAULT_FOLDS = 5

_AUDIT_PARTS = 4
"""An audit holds out one of this many parts of the rows."""

_FEWEST_SAMPLED_UNITS = 200
"""A sample draws on about this many groups or more, since the audit's tests count groups."""


def draw_folds(data: LabelledRows, n_folds: int, rng: np.random.Generator) -> Integers:
    """The fold of each row, stratified for classes, with each group or set of copies in one."""
    classes = None if data.first_target.kind == "continuous" else data.labels.values[0]
    if data.units is None:
        return deal_rows(len(data), classes, n_folds, rng)
    units = np.unique(data.units, return_inverse=True)[1]
    return deal_groups(units, classes, n_folds, rng).take(units)


def audit_split(data: LabelledRows, rng: np.random.Generator) -> OuterSplit:
    """The training rows of an audit, and its fresh ones, which are about a quarter of all."""
    if data.moments is not None:
        periods = _periods(data.moments, _AUDIT_PARTS)
        is_fresh = periods == periods.max()
    else:
        _require_enough_groups(data)
        folds = draw_folds(data, _AUDIT_PARTS, rng)
        # Groups make folds uneven, so the fold that is nearest to the wanted size is taken.
        is_fresh = folds == np.argmin(np.abs(np.bincount(folds) - len(data) / _AUDIT_PARTS))
    return np.flatnonzero(~is_fresh), np.flatnonzero(is_fresh)


def _require_enough_groups(data: LabelledRows) -> None:
    if data.groups is None:
        return
    n_groups = len(np.unique(data.groups))
    if n_groups < _AUDIT_PARTS:
        raise DataError(
            "`groups` has {count} value(s), but an audit holds whole groups out and needs at "
            "least {least}.",
            "Use finer groups, or leave `groups` out.",
            parameter="groups",
            count=n_groups,
            least=_AUDIT_PARTS,
        )


def thinned(
    data: LabelledRows, split: OuterSplit, max_rows: int, rng: np.random.Generator
) -> OuterSplit:
    """At most ``max_rows`` of an audit's split, in their order and in the same proportion."""
    train, fresh = split
    if len(train) + len(fresh) <= max_rows:
        return split
    if data.moments is None:
        turns = _random_turns(data, max_rows, rng)
    else:  # The rows nearest to the split are a whole stretch of history.
        turns = np.abs(data.moments - data.moments[fresh].min())

    def first_in_turn(rows: Integers, count: int) -> Integers:
        return np.sort(rows[np.argsort(turns[rows], kind="stable")[:count]])

    fresh = first_in_turn(fresh, max_rows // _AUDIT_PARTS)
    return first_in_turn(train, max_rows - len(fresh)), fresh


def _random_turns(data: LabelledRows, max_rows: int, rng: np.random.Generator) -> Floats:
    """A random number for each row, such that the rows with the lowest make a good sample.

    The rows of some chosen groups come first, in random order, and then other groups as wholes.
    Where few groups would fill the sample, more are chosen, and each gives a part of its rows.
    """
    by_row = rng.random(len(data))
    if data.units is None:
        return by_row
    n_units = len(np.unique(data.units))
    chosen_share = min(max(max_rows / len(data), _FEWEST_SAMPLED_UNITS / n_units), 1)
    by_unit = rng.random(data.units.max() + 1)[data.units]
    return np.where(by_unit < chosen_share, by_row, 1 + by_unit)


def outer_folds(data: LabelledRows, cv: Any, rng: np.random.Generator) -> list[OuterSplit]:
    """The splits that the ``cv`` of `compare` stands for."""
    if cv is None:
        cv = _DEFAULT_FOLDS
    if isinstance(cv, numbers.Integral) and int(cv) >= 2:
        return _drawn_splits(data, int(cv), rng)
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ParameterError(
            "`cv={cv!r}` does not give outer folds.",
            "Use a number of 2 or more, a scikit-learn splitter or a list of (train, test) rows; "
            "a scheme such as `Past` goes in the encoder.",
            parameter="cv",
            cv=cv,
        )
    if hasattr(cv, "split") and not is_positional(cv):
        groups = {} if data.groups is None else {"groups": data.groups}
        splits = list(cv.split(data.frame.native, data.labels.values[0], **groups))
    else:
        splits = restricted(cv, data)
    if not splits:
        raise ParameterError(
            "`cv` has no splits.",
            "If it is a generator, it is used up: pass a list.",
            parameter="cv",
        )
    for split in splits:
        _require_fair_split(data, split)
    return splits


def is_positional(cv: object) -> bool:
    """Whether splits are fixed row numbers, which hold only for the X that they were made for."""
    is_predefined_split = hasattr(cv, "test_fold")
    return isinstance(cv, list | tuple) or is_predefined_split


def restricted(cv: Any, data: LabelledRows) -> list[OuterSplit]:
    """Turn splits of the user's X into splits of those of its rows that are in ``data``."""
    every_row = np.arange(data.n_given)

    def positions_in_data(rows: Any) -> Integers:
        # The indexing also reads masks and negative numbers, and fails on rows that X lacks.
        return np.flatnonzero(np.isin(data.origin, every_row[np.asarray(rows)]))

    try:
        splits = cv.split() if hasattr(cv, "split") else cv
        return [(positions_in_data(train), positions_in_data(test)) for train, test in splits]
    except IndexError:
        raise ParameterError(
            "`cv` must give (train, test) row numbers from 0 to {last:,}.",
            "Give positions in this X, not index labels or rows of a larger table.",
            parameter="cv",
            last=data.n_given - 1,
        ) from None


def _drawn_splits(data: LabelledRows, n_folds: int, rng: np.random.Generator) -> list[OuterSplit]:
    if data.moments is not None:
        periods = _periods(data.moments, n_folds + 1)  # The first period is only trained on.
        return [
            (np.flatnonzero(periods < period), np.flatnonzero(periods == period))
            for period in np.unique(periods)[1:]
        ]
    folds = draw_folds(data, n_folds, rng)
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)
    ]


def _periods(moments: Integers, count: int) -> Integers:
    """The period of each row, among ``count`` of about equal size. Rows of one time share one."""
    ordered = np.sort(moments)
    after_the_first = ordered[ordered > ordered[0]]
    if not len(after_the_first):
        raise DataError(
            "All labelled rows have the same time, so they cannot be split forward.",
            "Give rows of several times, or use an encoder without `Past`.",
        )
    even_starts = ordered[np.arange(1, count) * len(ordered) // count]
    starts = np.maximum(even_starts, after_the_first[0])  # The first period is never empty.
    return np.searchsorted(starts, moments, side="right")


def _require_fair_split(data: LabelledRows, split: OuterSplit) -> None:
    """Refuse a split of the user's in which the held-out rows could not pass for new ones."""
    train, test = split
    if not len(train) or not len(test) or np.isin(test, train).any():
        raise ParameterError(
            "`cv` has a split whose parts overlap or lack labelled rows.",
            "Correct it.",
            parameter="cv",
        )
    if data.groups is not None and np.isin(data.groups[test], data.groups[train]).any():
        raise ParameterError(
            "`cv` puts rows of one group on both sides of a split, so it cannot honour groups=.",
            "Leave `cv` out, or use GroupKFold.",
            parameter="cv",
        )
    if data.time_column is None or data.moments is None:
        return
    if data.moments[train].max() > data.moments[test].min():
        raise ParameterError(
            "`cv` trains on rows that are later in {column!r} than its test rows, which would "
            "flatter the result.",
            "Give a number of folds, which are cut forward.",
            parameter="cv",
            column=data.time_column,
        )
