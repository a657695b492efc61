"""The history that an `Aggregator`'s new rows see: the fitted one, and the later among them."""

from dataclasses import replace

import numpy as np

from meanfold.data.frames import Frame
from meanfold.engines.memory import aggregate
from meanfold.refresh.addition import add
from meanfold.refresh.pruning import without_idle_times, without_levels
from meanfold.schemes.history import History
from meanfold.schemes.past import Timeline
from meanfold.state.aggregates import owners, plan_of
from meanfold.state.fitted import Fitted

_FEW = 16
"""With this many times fewer new rows than fitted ones, only the new rows' levels are looked at."""


def with_later_rows(fitted: Fitted, frame: Frame, when: aggregate.When) -> Fitted:
    assert fitted.timeline
    plan, (moments, family) = plan_of(fitted), when
    fitted.timeline.past.require_family(fitted.timeline.family, family)
    is_later = moments.times > fitted.timeline.end
    see_each_other = np.count_nonzero(is_later) > 1
    reads_all = see_each_other or not all(s.is_of_sums for s in plan.aggregates(*plan.keys))
    if reads_all and frame.n_rows * _FEW < fitted.overall.weight[0]:
        fitted = _of_levels_in(fitted, frame)
    if not see_each_other:
        return fitted
    return add(fitted, aggregate.fit(plan, frame, when, is_later[moments.rank]), reestimate=False)


def _of_levels_in(fitted: Fitted, frame: Frame) -> Fitted:
    assert fitted.timeline
    gone, timeline = {}, fitted.timeline
    for key in plan_of(fitted).keys:
        levels = fitted.tables[key.path].levels
        levels, places = owners(levels) if key.distinct else (levels, np.arange(len(levels)))
        absent = np.ones(len(levels) + 1, bool)
        absent[key.group.find(frame, levels).codes] = False
        gone[key.path] = absent[places]
    whole, last = timeline.history, slice(-1, None)  # of all rows, only the end is read
    end = History(whole.stamps[last], whole.evidence.block(last), whole.times)
    fitted = replace(fitted, timeline=Timeline(timeline.past, end, timeline.family))
    return without_idle_times(without_levels(fitted, gone))
