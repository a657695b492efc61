"""Which of an `Aggregator`'s new rows are events, and which its history already holds.

A row whose level and time the history holds is taken to be in it, and is not counted again. Under
periods, the history holds only the level and period, and so the row must be no later than its last.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from meanfold.data.arithmetic import Mask
from meanfold.data.frames import Frame
from meanfold.engines.row.layers import Layer
from meanfold.engines.row.level_events import LevelEvents
from meanfold.keys import AggregatedKey, Key
from meanfold.plan.aggregates import AggregatePlan
from meanfold.schemes.history import Moments, look_up, stamp, unstamp


def events_among(
    frame: Frame,
    moments: Moments,
    is_later: Mask,
    layers: Sequence[Layer],
    observed: Mapping[str, Sequence[LevelEvents]],
) -> dict[Key, Mask]:
    """Say whether each row is an event, for each key as the user gave it.

    ``is_later`` is from `Timeline.are_later`. ``observed`` has the events of each row's level by
    the name of the key, or is empty.
    """
    plan = AggregatePlan.of(layers[0].fitted)
    is_event = {key.group: np.ones(frame.n_rows, bool) for key in plan.keys}
    if is_later.all():
        return is_event
    for group in is_event:
        is_held = np.zeros(frame.n_rows, bool)
        for key in plan.keys_with_all_cells(group):
            for layer in layers:
                is_held |= _are_in_layer(layer, key, frame, moments)
            if observed:
                times = moments.times[moments.rank].tolist()
                is_held |= list(map(LevelEvents.holds, observed[key.name], times))
        is_event[group] = is_later | ~is_held
    return is_event


def _are_in_layer(layer: Layer, key: AggregatedKey, frame: Frame, moments: Moments) -> Mask:
    """Say whether a key's history has each row's level and time."""
    timeline = layer.fitted.timeline
    assert timeline
    if timeline.holds_earlier_rows:
        return np.asarray(moments.times <= timeline.end)[moments.rank]
    ranks, is_known_time = look_up(timeline.history.times, moments.times)
    if not is_known_time.any():
        return np.zeros(frame.n_rows, bool)
    runs = layer.runs(key)
    cells = moments.cells(key.group.find(frame, runs.levels).codes)
    codes, cell_moments = unstamp(cells.stamps)
    _, is_known_cell = look_up(np.asarray(runs.stamps), stamp(codes, ranks[cell_moments]))
    return np.asarray(is_known_cell & is_known_time[cell_moments])[cells.of_row]
