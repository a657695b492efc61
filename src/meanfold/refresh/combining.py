"""The sum and the difference of two fitted states: ``merge``, ``partial_fit`` and ``retract``.

Both states are first put on the same levels, times and offsets. Their evidence then adds, or
subtracts, set by set.
"""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NoReturn

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers, Mask
from meanfold.errors import DataError, advise, listed
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key
from meanfold.plan.outputs import Plan
from meanfold.plan.weights import meaning_of_both
from meanfold.refresh import histories
from meanfold.refresh.histories import ONE_SET, Combine, JointTimes
from meanfold.refresh.levels import LevelUniter, without_levels
from meanfold.refresh.matching import merged_origins, require_same_plan
from meanfold.refresh.offsets import common_anchors, joint_plan, reanchored, rebased
from meanfold.schemes.newest import NewestTimes
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import with_estimates

_MOST_GROWTH = 1.25
"""Counts and sums may grow by this factor before a model that was trained on them is at risk."""
_ROUNDING = 1e-7
"""By this share of a sum, what is taken out may differ from what was put in."""
_EMPTY = 1e-12
"""Where less than this share of a set's weight remains, no row does."""
_NOISE = 1e-14
"""Where less than this share of a sum remains, it is only rounding."""
_LOST = 1e-10
"""Where less than this share of the squares remains, it is mostly rounding."""
_OF_TYPICAL_LABEL = 1e-3
"""A set of zeros still bears the rounding of other sets, as if it held this much of a label."""


def merge(first: Fitted, second: Fitted, *, reestimate: bool) -> Fitted:
    """Check that two fits match and share no rows, and `add` them."""
    first.plan.require("merge")
    require_same_plan(first.plan, second.plan)
    origins = merged_origins(first, second)
    return replace(add(first, second, reestimate=reestimate), origins=origins)


def add(first: Fitted, second: Fitted, *, reestimate: bool) -> Fitted:
    """The evidence of two states that are known to match. The second may have none at all.

    The first one's shrinkages stay if they are settled, unless ``reestimate`` is set.
    """
    fitted = summed(first, second, joint_plan(first, second))
    histories.require_no_new_stray_time(fitted, first)
    if reestimate or first.settled_weight is None:
        return reestimated(fitted)
    _warn_of_grown_totals(fitted, first.settled_weight)
    return fitted


def summed(first: Fitted, second: Fitted, plan: Plan) -> Fitted:
    """The first state with the evidence of both, on the offsets of a ``plan``."""
    pair = _Pair(first, second, plan)
    add_sets = partial(_add_sets, plan)
    return replace(
        first,
        plan=plan,
        timeline=pair.times.timeline(add_sets, operator.add),
        tables={key.path: pair.table(key, add_sets)[0] for key in plan.keys},
        totals=pair.totals(add_sets),
    )


def totals_of_both(first: Fitted, second: Fitted) -> Totals:
    """The totals that `summed` gives on the first state's offsets."""
    return _Pair(first, second, first.plan).totals(partial(_add_sets, first.plan))


def subtract(fitted: Fitted, chunk: Fitted, *, reestimate: bool = False) -> Fitted:
    """The evidence of a state less that of a chunk. Levels that this empties are removed.

    The shrinkages stay if they are settled, unless ``reestimate`` is set.
    """
    histories.require_retractable(fitted, chunk)
    pair = _Pair(fitted, chunk, fitted.plan)
    of_all_rows = _Subtraction(fitted.plan, fitted.overall, where="all rows").rest
    timeline = pair.times.timeline(of_all_rows, _newest_without)
    totals = pair.totals(of_all_rows)
    if not totals.evidence.weight.any():
        raise DataError("`retract` would leave no rows.", "Fit a new estimator instead.")
    tables, emptied = {}, {}
    has_lost_digits = _has_lost_digits(fitted.overall, totals.evidence)
    for key in fitted.plan.keys:
        before = fitted.tables[key.path].evidence
        subtraction = _Subtraction(fitted.plan, before, where=f"the key {key.name!r}")
        table, touched = pair.table(key, subtraction.rest)
        has_lost_digits |= _has_lost_digits(before, table.evidence)
        tables[key.path] = table
        emptied[key.path] = np.zeros(len(table.levels), bool)
        emptied[key.path][touched] = table.evidence.weight[touched] == 0
    timeline = histories.after_retraction(timeline)
    rest = replace(fitted, totals=totals, tables=tables, timeline=timeline)
    rest = histories.without_idle_times(without_levels(rest, emptied))
    histories.require_whole_last_windows(rest, fitted)
    if has_lost_digits:
        advise(
            "The retracted values were so much larger than the rest that the remaining sums have "
            "lost most of their digits.",
            "Call `fit` on the remaining rows.",
        )
    if reestimate or fitted.settled_weight is None:
        return reestimated(rest)
    return rest


def reestimated(fitted: Fitted) -> Fitted:
    """The state with shrinkages estimated from its present evidence. A settled one stays so."""
    fitted = with_estimates(fitted)
    return fitted if fitted.settled_weight is None else fitted.settle()


def _warn_of_grown_totals(fitted: Fitted, settled_weight: float) -> None:
    """A count is the number of rows, so no choice of ours can keep its scale."""
    if fitted.plan.past:  # A model that was trained under `Past` has seen its totals grow.
        return
    growing = [name for name in fitted.plan.outputs if name not in fitted.fixed_keys]
    outputs = (output for name in growing for output in fitted.plan.outputs[name])
    totals = [output.name for output in outputs if output.measure.statistic.is_total]
    growth = float(fitted.overall.weight[0]) / settled_weight
    if totals and growth > _MOST_GROWTH:
        advise(
            "The encoder has {growth:.1f} times the rows that it was trained on, and {outputs} "
            "grew with them.",
            "Retrain the model with `fit_transform` on all rows.",
            growth=growth,
            outputs=listed(totals),
        )


class _Pair:
    """Two states, whose parts are put on common levels and offsets and then combined."""

    def __init__(self, first: Fitted, second: Fitted, plan: Plan) -> None:
        """``plan`` holds the offsets of the result."""
        self._first = first
        self._second = second
        self._plan = plan
        self._unite = LevelUniter()

    @cached_property
    def times(self) -> JointTimes:
        return JointTimes(self._first, self._second, self._plan)

    def totals(self, combine: Combine) -> Totals:
        old, new = self._first.totals, self._second.totals
        overall = combine(self._rebased(old.evidence, new.evidence), ONE_SET, 1)
        squared = combine(self._rebased(old.squared_evidence, new.squared_evidence), ONE_SET, 1)
        return Totals(overall, meaning_of_both(old, new), squared)

    def table(self, key: Key, combine: Combine) -> tuple[Table, Integers]:
        """A key's table in the result, and the places of the second state's levels in it."""
        old, new = self._first.tables[key.path], self._second.tables[key.path]
        sides = self._rebased(old.evidence, new.evidence)
        if key.name in self._first.fixed_keys:
            return replace(old, evidence=sides[0]), np.empty(0, np.intp)
        union = self._unite(key, old.levels, new.levels)
        places = [union.first, union.second]
        n_levels = len(union.whole)
        if old.history and new.history:  # A level must have the same anchor as its cells.
            both = [old.history, new.history]
            history, anchors = self.times.history(both, places, n_levels, combine)
        else:
            history, anchors = None, common_anchors(sides, places, n_levels)
        evidence = combine(reanchored(sides, places, anchors), places, n_levels)
        return Table(union.whole, evidence, history), union.second

    def _rebased(self, old: Evidence, new: Evidence) -> list[Evidence]:
        return [
            rebased(old, self._first.plan, self._plan),
            rebased(new, self._second.plan, self._plan),
        ]


def _add_sets(
    plan: Plan, sides: Sequence[Evidence], places: Sequence[Integers], size: int
) -> Evidence:
    """The `Combine` that adds."""
    old, new = sides
    if new.rows is not None:  # The first weights have come, so rows are counted apart from them.
        old = replace(old, rows=old.row_count)
    return Evidence.joined([old, new]).united(np.concatenate(places), size, plan.summary_joins)


class _Subtraction:
    """Takes evidence from some of the sets of one key, or of all rows."""

    def __init__(self, plan: Plan, whole: Evidence, *, where: str) -> None:
        """``whole`` has all of its rows, and ``where`` names it in a refusal."""
        self._plan = plan
        self._whole = whole
        self._where = where

    def rest(self, sides: Sequence[Evidence], places: Sequence[Integers], size: int) -> Evidence:
        """The `Combine` that subtracts."""
        old, new = (side.added_up(into, size) for side, into in zip(sides, places, strict=True))
        if new.rows is not None:
            old = replace(old, rows=old.row_count)
        rest = old - new
        is_empty = np.abs(rest.weight) <= _EMPTY * old.weight
        if (self._is_impossible(old, rest, is_empty) & (new.weight > 0)).any():
            _refuse_rows_never_added(self._where)
        # Where only zeros remain, rounding must not pass for a tiny sum.
        is_noise = np.abs(rest.total) <= _NOISE * np.abs(old.total)
        rest = replace(rest, total=np.where(is_noise, 0.0, rest.total))
        return rest.map(lambda part: np.where(is_empty, 0.0, part))

    def _is_impossible(self, old: Evidence, rest: Evidence, is_empty: Mask) -> Mask:
        """For each set, whether no rows could have the evidence that remains of it."""
        is_impossible = ~is_empty & ((rest.weight < 0) | (rest.row_count <= 0))
        for column, offset in enumerate(self._plan.offsets):
            before, left = old.column(column), rest.column(column)
            if self._plan.is_rate(column):
                slack = _ROUNDING * old.weight
                is_impossible |= (left.total < -slack) | (left.total > left.weight + slack)
            else:
                whole = self._whole.column(column)
                typical = ARRAYS.ratio(_magnitude(whole).sum(), whole.weight.sum()) + abs(offset)
                is_impossible |= _are_impossible_amounts(before, left, is_empty, typical)
        return np.asarray(is_impossible)


def _has_lost_digits(before: Evidence, rest: Evidence) -> bool:
    """Whether so little remains of the squares that the sums are mostly rounding."""
    if rest.squares is None or not rest.anchored_total.any():
        return False
    return bool((rest.squares.sum(axis=1) < _LOST * before.sum_of_squares.sum(axis=1)).any())


def _newest_without(old: NewestTimes, taken: NewestTimes) -> NewestTimes:
    rest = old - taken
    if (rest.counts < 0).any():
        _refuse_rows_never_added("the exact times of the newest rows")
    return rest


def _refuse_rows_never_added(where: str) -> NoReturn:
    raise DataError(
        "`retract` was given rows that cannot have been added: they do not fit the evidence of "
        "{where}.",
        "Give each row once, with the values, time and weight that it was added with.",
        where=where,
    )


def _are_impossible_amounts(
    before: Evidence, left: Evidence, is_empty: Mask, typical_label: float
) -> Mask:
    """Whether a set is left with a sum but no rows, or with a larger sum than its squares allow."""
    slack = _ROUNDING * (_magnitude(before) + _OF_TYPICAL_LABEL * typical_label * before.weight)
    has_sum_without_rows = is_empty & (np.abs(left.total) > slack)
    # The root of the squares has only half as many good digits, so it gets more slack.
    largest_sum = np.sqrt(np.abs(left.weight) * left.sum_of_squares.clip(0))
    exceeds_squares = np.abs(left.anchored_total) > largest_sum + slack / _ROUNDING**0.5
    return np.asarray(has_sum_without_rows | exceeds_squares)


def _magnitude(sets: Evidence) -> Floats:
    """About the sum of each set's labels, if all were positive."""
    return np.asarray(np.abs(sets.total) + np.sqrt(np.abs(sets.weight * sets.sum_of_squares)))
