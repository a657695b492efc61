"""The history that an `Aggregator`'s new rows see: the fitted one, and the events among them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.frames import Frame
from meanfold.engines.memory import aggregate
from meanfold.engines.memory.stretches import by_group
from meanfold.keys import AggregatedKey
from meanfold.levels import Levels
from meanfold.plan.aggregates import AggregatePlan
from meanfold.refresh.addition import add
from meanfold.refresh.pruning import without_idle_times, without_levels
from meanfold.schemes.history import History, Moments, position, stamp, unstamp
from meanfold.state.aggregates import history_of, owners
from meanfold.state.fitted import Fitted

_FEW = 16
"""With this many times fewer new rows than fitted ones, only the new rows' levels are looked at."""


def with_new_events(fitted: Fitted, frame: Frame, when: aggregate.When) -> Fitted:
    """A row counts as an event unless the history already holds its level and time."""
    assert fitted.timeline
    plan, (moments, family) = AggregatePlan.of(fitted), when
    fitted.timeline.require_kind(family)
    may_see_each_other = plan.new_rows == "events" and len(moments.times) > 1
    reads_all = may_see_each_other or not all(s.is_of_sums for s in plan.aggregates(*plan.keys))
    if reads_all and frame.n_rows * _FEW < fitted.overall.weight[0]:
        fitted = _of_levels_in(fitted, frame)
    if not may_see_each_other:
        return fitted
    is_event = {keys[0].group: ~_is_held(fitted, keys, frame, moments) for keys in by_group(plan)}
    if not any(rows.any() for rows in is_event.values()):
        return fitted
    return add(fitted, aggregate.fit(plan, frame, when, is_event), reestimate=False)


def _is_held(fitted: Fitted, keys: Sequence[AggregatedKey], frame: Frame, moments: Moments) -> Mask:
    """Whether any of one group's histories has each row's level and time."""
    assert fitted.timeline
    if fitted.timeline.holds_earlier_rows:
        return np.asarray(moments.times <= fitted.timeline.end)[moments.rank]
    places, is_known = _found_in(fitted.timeline.history.times, moments.times)
    held, group = np.zeros(frame.n_rows, bool), keys[0].group
    if not is_known.any():
        return held
    # A key that counts rows has every cell. The others lack those whose values were all missing.
    for key in [key for key in keys if key.of is None] or keys:
        levels, stamps = _cells_of_group(fitted, key)
        cells = moments.cells(group.find(frame, levels).codes)
        codes, ranks = unstamp(cells.stamps)
        _, is_there = _found_in(stamps, stamp(codes, places[ranks]))
        held |= (is_there & is_known[ranks])[cells.of_row]
    return held


def _cells_of_group(fitted: Fitted, key: AggregatedKey) -> tuple[Levels, Integers]:
    """The levels of the key as the user gave it, and the sorted stamps of their cells."""
    levels, stamps = fitted.tables[key.path].levels, history_of(fitted, key).stamps
    if not key.distinct:
        return levels, stamps
    (levels, places), (pairs, ranks) = owners(levels), unstamp(stamps)
    return levels, np.sort(stamp(places[pairs], ranks))


def _found_in(known: np.ndarray, values: np.ndarray) -> tuple[Integers, Mask]:
    """Where some values would be among sorted ones, and whether they are there."""
    places = position(known, values)
    if not len(known):
        return places, np.zeros(len(values), bool)
    return places, known.take(places, mode="clip") == values


def _of_levels_in(fitted: Fitted, frame: Frame) -> Fitted:
    assert fitted.timeline
    gone, timeline = {}, fitted.timeline
    for key in AggregatePlan.of(fitted).keys:
        levels = fitted.tables[key.path].levels
        levels, places = owners(levels) if key.distinct else (levels, np.arange(len(levels)))
        absent = np.ones(len(levels) + 1, bool)
        absent[key.group.find(frame, levels).codes] = False
        gone[key.path] = absent[places]
    whole, last = timeline.history, slice(-1, None)  # of all rows, only the end is read
    end = History(whole.stamps[last], whole.evidence.block(last), whole.times)
    fitted = replace(fitted, timeline=timeline.changed(history=end))
    return without_idle_times(without_levels(fitted, gone))
