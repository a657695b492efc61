"""A few labels long after the rest, as a mistyped year leaves them at the end of history."""

from typing import NamedTuple

import numpy as np

from meanfold.data.arithmetic import Floats

_LARGEST_SHARE = 0.2
"""A few labels are at most this share of all."""
_FEWER = 20
"""They are also so many times fewer than the gap would have held at the earlier pace."""
_LONGER = 10
"""Their gap is so many times longer than any earlier one."""
_SHORT_HISTORY, _LONGER_IF_SHORT = 20, 100
"""Fewer times than the first say little about usual gaps, so the gap must be longer still."""


class TimeRuns(NamedTuple):
    """The labelled times in order, cut into runs. In memory each time is a run of its own."""

    first: np.ndarray
    last: np.ndarray
    weight: Floats
    n_times: np.ndarray


class Gap(NamedTuple):
    """The labelled times on both sides of a stretch without labels."""

    before: float
    after: float


def stray_gap(runs: TimeRuns, reach: float, *, is_trimmed: bool = False) -> Gap | None:
    """The last gap that is longer than ``reach`` and than usual, and has few labels after it."""
    gaps = _distance(runs.last[:-1], runs.first[1:])
    if not len(gaps) or gaps.max() <= reach:
        return None
    if is_trimmed:  # The first gap spans the folded history.
        gaps[0] = 0
    # A run may hide a gap as long as itself.
    hidden = _distance(runs.first[:-1], runs.last[:-1])
    usual = np.maximum.accumulate(np.maximum(hidden, np.append(0, gaps[:-1])))
    usual[usual == 0] = reach
    is_short = np.cumsum(runs.n_times[:-1]) < _SHORT_HISTORY
    is_long = (gaps > reach) & (gaps > usual * np.where(is_short, _LONGER_IF_SHORT, _LONGER))

    weight = np.cumsum(runs.weight, dtype=float)
    early, late = weight[:-1], weight[-1] - weight[:-1]
    pace = early / (_distance(runs.first[:1], runs.last[:-1]) + usual)
    are_few = (late <= _LARGEST_SHARE * weight[-1]) & (late * _FEWER <= pace * gaps)

    places = np.flatnonzero(is_long & are_few)
    if not len(places):
        return None
    return Gap(runs.last[places[-1]].item(), runs.first[places[-1] + 1].item())


def _distance(earlier: np.ndarray, later: np.ndarray) -> Floats:
    """Two times of 64 bits can be further apart than a signed integer holds."""
    distance = later - earlier
    if distance.dtype == np.int64:
        distance = distance.view(np.uint64)
    return np.asarray(distance, float)
