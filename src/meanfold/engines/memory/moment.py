"""A state under `Past` at one moment, which is a state of plain look-ups.

All rows of one time and one level see the same evidence. So the code of ``transform`` is asked for
one such cell of each level, and what shows or exports the result needs to know nothing of time.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.frames import Frame, read_frame
from meanfold.engines.memory.apply import moments_of
from meanfold.engines.memory.stretches import seen_by_levels
from meanfold.errors import ParameterError
from meanfold.keys import AggregatedKey
from meanfold.plan.aggregates import AggregatePlan
from meanfold.schemes.history import Moments
from meanfold.schemes.past import VisiblePast
from meanfold.schemes.scheme import VisibleCells, VisibleEvidence
from meanfold.schemes.timeline import Horizon, Timeline
from meanfold.state.aggregates import with_distinct_counts
from meanfold.state.fitted import Fitted
from meanfold.state.served import Served


def served_at(fitted: Fitted, at: Any) -> Served:
    """Return the look-ups that give what rows of the time ``at`` get. None stands for no time."""
    if at is None:
        return fitted.served
    if fitted.timeline is None:
        raise ParameterError(
            "`at` needs a fit under `Past`. Without one, the values are the same at any time.",
            "Leave it out.",
            parameter="at",
        )
    row = _row_at(at, fitted.timeline)
    if isinstance(fitted.plan, AggregatePlan):
        return _aggregator_at(fitted, fitted.timeline, fitted.timeline.read(row))
    past = VisiblePast(Horizon(fitted.timeline, moments_of(row, fitted.timeline).times))
    visible = {
        path: past.of_levels(table.as_history(), len(table.levels) + 1)
        for path, table in fitted.served.tables.items()
    }
    return replace(fitted.served, timeline=None, visible=visible)


def _row_at(at: Any, timeline: Timeline) -> Frame:
    """Return a table of one row with only the time, for the timeline to read as any new row."""
    return read_frame(pa.table({timeline.timing.column: timeline.read_argument(at, "at")}))


def _aggregator_at(fitted: Fitted, timeline: Timeline, moment: Moments) -> Served:
    """Rows of one time never see each other, so it does not matter whether they are events."""
    plan = AggregatePlan.of(fitted)
    horizon = Horizon(timeline, moment.times)
    served = with_distinct_counts(fitted).served

    def windows(key: AggregatedKey, n_levels: int) -> list[VisibleCells]:
        def see(window: int, block: slice) -> VisibleEvidence:
            levels = np.arange(block.start, block.stop)
            table = fitted.tables[key.path]
            evidence = seen_by_levels(plan, key, table, levels, moment, horizon, window)
            return VisibleEvidence(evidence, fitted.overall)

        numbers = range(len(horizon.bounds))
        return [VisibleCells((n_levels,), None, partial(see, window)) for window in numbers]

    visible = {key.path: windows(key, len(served.tables[key.path].levels) + 1) for key in plan.keys}
    return replace(served, timeline=None, visible=visible)
