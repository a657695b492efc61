"""The history that an `Aggregator`'s new rows see: the fitted one, and the events among them.

New rows see each other, as they would if each had been observed when it happened. A row whose level
and time the history already holds is taken to be in it, and is not counted again. Under
periods, the history holds only the level and period, and so the row must be no later than its last.
"""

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
from meanfold.refresh.combining import add
from meanfold.refresh.histories import without_idle_times
from meanfold.refresh.levels import without_levels
from meanfold.schemes.history import History, Moments, position, stamp, unstamp
from meanfold.state.aggregates import history_of, owners
from meanfold.state.fitted import Fitted

_TIMES_FEWER = 16
"""With this many times fewer new rows than fitted ones, only the new rows' levels are looked at."""


def with_new_events(fitted: Fitted, frame: Frame, when: aggregate.When) -> Fitted:
    """The state from which these rows are to be served. It may lack the levels of other rows."""
    assert fitted.timeline
    plan = AggregatePlan.of(fitted)
    moments, kind = when
    fitted.timeline.require_kind(kind)
    may_see_each_other = plan.new_rows == "events" and len(moments.times) > 1
    # Adding events, and statistics that are no sums, take time in the whole history.
    are_sums = all(statistic.is_of_sums for statistic in plan.aggregates(*plan.keys))
    reads_all_cells = may_see_each_other or not are_sums
    if reads_all_cells and frame.n_rows * _TIMES_FEWER < fitted.overall.weight[0]:
        fitted = _of_levels_in(fitted, frame)
    if not may_see_each_other:
        return fitted
    assert fitted.timeline
    is_later = fitted.timeline.timing.are_after(frame, fitted.timeline.latest)
    is_event = {
        keys[0].group: is_later | ~_is_held(fitted, keys, frame, moments) for keys in by_group(plan)
    }
    if not any(rows.any() for rows in is_event.values()):
        return fitted
    return add(fitted, aggregate.fit(plan, frame, when, is_event), reestimate=False)


def _is_held(fitted: Fitted, keys: Sequence[AggregatedKey], frame: Frame, moments: Moments) -> Mask:
    """Whether any of one group's histories has each row's level and time."""
    assert fitted.timeline
    if fitted.timeline.holds_earlier_rows:
        return np.asarray(moments.times <= fitted.timeline.end)[moments.rank]
    ranks, is_known_time = _look_up(fitted.timeline.history.times, moments.times)
    is_held = np.zeros(frame.n_rows, bool)
    if not is_known_time.any():
        return is_held
    # A key that counts rows has every cell. The others lack those whose values were all missing.
    counting = [key for key in keys if key.of is None]
    for key in counting or keys:
        levels, stamps = _cells_of_group(fitted, key)
        cells = moments.cells(key.group.find(frame, levels).codes)
        codes, cell_moments = unstamp(cells.stamps)
        _, is_known_cell = _look_up(stamps, stamp(codes, ranks[cell_moments]))
        is_held |= (is_known_cell & is_known_time[cell_moments])[cells.of_row]
    return is_held


def _cells_of_group(fitted: Fitted, key: AggregatedKey) -> tuple[Levels, Integers]:
    """The levels of the key as the user gave it, and the sorted stamps of their cells."""
    levels = fitted.tables[key.path].levels
    stamps = history_of(fitted, key).stamps
    if not key.distinct:
        return levels, stamps
    # To count distinct values, the history is kept by pairs of a level and a value.
    levels, places = owners(levels)
    pairs, ranks = unstamp(stamps)
    return levels, np.sort(stamp(places[pairs], ranks))


def _look_up(known: np.ndarray, values: np.ndarray) -> tuple[Integers, Mask]:
    """Where some values would be among sorted ones, and whether they are there."""
    places = position(known, values)
    if not len(known):
        return places, np.zeros(len(values), bool)
    return places, known.take(places, mode="clip") == values


def _of_levels_in(fitted: Fitted, frame: Frame) -> Fitted:
    """The state with only the levels that the rows have."""
    assert fitted.timeline
    gone = {}
    for key in AggregatePlan.of(fitted).keys:
        levels = fitted.tables[key.path].levels
        places: Integers = np.arange(len(levels))
        if key.distinct:
            levels, places = owners(levels)
        is_absent = np.ones(len(levels) + 1, bool)
        is_absent[key.group.find(frame, levels).codes] = False
        gone[key.path] = is_absent[places]
    # An aggregator has no prior, so of the history of all rows only the end is read.
    whole = fitted.timeline.history
    last = slice(-1, None)
    end = History(whole.stamps[last], whole.evidence.block(last), whole.times)
    fitted = replace(fitted, timeline=fitted.timeline.changed(history=end))
    return without_idle_times(without_levels(fitted, gone))
