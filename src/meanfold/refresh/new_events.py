"""The history that an `Aggregator`'s new rows see: the fitted one, and the events among them.

New rows see each other, as they would if each had been observed when it happened.
`meanfold.engines.row.held` says which of them are events.
"""

from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.engines.memory import aggregate
from meanfold.engines.row.held import events_among
from meanfold.engines.row.layers import Layer
from meanfold.plan.aggregates import AggregatePlan
from meanfold.refresh.combining import add
from meanfold.refresh.histories import without_idle_times
from meanfold.refresh.levels import without_levels
from meanfold.schemes.history import History
from meanfold.state.aggregates import owners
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
    is_later = fitted.timeline.are_later(frame, moments)
    is_event = events_among(frame, moments, is_later, [Layer(fitted)], observed={})
    if not any(rows.any() for rows in is_event.values()):
        return fitted
    return add(fitted, aggregate.fit(plan, frame, when, is_event), reestimate=False)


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
