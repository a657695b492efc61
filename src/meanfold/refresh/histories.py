"""What a refresh does about time: joining, emptying, narrowing and trimming histories.

A state under `Past` has a timeline, and each of its tables has a history on the timeline's times.
The other modules of this package work on levels, and call these functions whatever the scheme: a
state without a timeline passes through them unchanged.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.sorting import number_runs, run_starts
from meanfold.data.values import Kind
from meanfold.errors import ParameterError
from meanfold.evidence.sums import Evidence
from meanfold.plan.outputs import Plan
from meanfold.refresh.offsets import common_anchors, reanchored, rebased
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.schemes.newest import NewestTimes
from meanfold.schemes.timeline import Timeline
from meanfold.schemes.times import Ticks, read_times, ticks
from meanfold.state.fitted import Fitted

Combine: TypeAlias = Callable[[Sequence[Evidence], Sequence[Integers], int], Evidence]
"""Adds or subtracts the evidence of two sides. It is given both sides, the set of the result into
which each set of each side goes, and the number of sets in the result."""

JoinNewest: TypeAlias = Callable[[NewestTimes, NewestTimes], NewestTimes]
"""Adds or subtracts the newest times of two sides."""

ONE_SET = (np.zeros(1, np.intp), np.zeros(1, np.intp))
"""The places for a `Combine` of two sides that are one set each."""

_DAYS_PAST_THE_END = "180d"
"""How far after the end of a history of dates ``trim`` may be asked to cut."""
_WINDOWS_PAST_THE_END = 20
"""Numbers have no unit, so they go by the longest window, or by the history if that is longer."""


class JointTimes:
    """The times of two states as one sorted set, on which their histories are combined."""

    def __init__(self, first: Fitted, second: Fitted, plan: Plan) -> None:
        """``plan`` holds the offsets of the result."""
        self._first = first
        self._second = second
        self._plan = plan
        if first.timeline and second.timeline:
            first.timeline.require_kind(second.timeline.kind)
            times = [first.timeline.history.times, second.timeline.history.times]
            self._times, self._ranks = _sorted_union(times)

    def timeline(self, combine: Combine, join: JoinNewest) -> Timeline | None:
        """The timeline of the result, if the states have one."""
        first, second = self._first.timeline, self._second.timeline
        if first is None or second is None:
            return None
        history, _ = self.history([first.history, second.history], ONE_SET, 1, combine)
        newest = join(first.newest, second.newest) if first.newest and second.newest else None
        return first.changed(history=history, trimmed_before=second.trimmed_before, newest=newest)

    def history(
        self,
        histories: Sequence[History],
        places: Sequence[Integers],
        n_levels: int,
        combine: Combine,
    ) -> tuple[History, Floats | None]:
        """Combine a history of each state, and return the anchors that this gives the levels too.

        ``places`` holds, for each side, the level of the result that each of its levels becomes.
        """
        sides, levels, stamps = [], [], []
        for side, state in enumerate([self._first, self._second]):
            old_levels, old_ranks = unstamp(histories[side].stamps)
            sides.append(rebased(histories[side].evidence, state.plan, self._plan))
            levels.append(places[side].take(old_levels))
            stamps.append(stamp(levels[side], self._ranks[side].take(old_ranks)))
        anchors = common_anchors(sides, levels, n_levels)
        joint_stamps, cells = _sorted_union(stamps)
        evidence = combine(reanchored(sides, levels, anchors), cells, len(joint_stamps))
        return History(joint_stamps, evidence, self._times), anchors


def _sorted_union(sides: Sequence[np.ndarray]) -> tuple[np.ndarray, list[Integers]]:
    """The distinct values of two sides in order, and the place of each side's values among them."""
    # Asking for the index makes the sort stable, and so linear on a run that is already sorted.
    values, _, places = np.unique(np.concatenate(sides), return_index=True, return_inverse=True)
    return values, np.split(places, [len(sides[0])])


def last_times(fitted: Fitted) -> np.ndarray:
    """The last labelled time as an array of one, which is empty for a state without a timeline."""
    return fitted.timeline.end if fitted.timeline else np.empty(0)


def require_no_new_stray_time(grown: Fitted, before: Fitted) -> None:
    """Refuse an addition that has put a few labels long after all others."""
    if grown.timeline:
        grown.timeline.require_no_stray_time(grown_from=before.timeline)


def require_retractable(fitted: Fitted, chunk: Fitted) -> None:
    """Refuse to take out rows whose moments were folded together with others by `trim`."""
    if fitted.timeline and chunk.timeline and len(chunk.timeline.history.stamps):
        history = chunk.timeline.history
        fitted.timeline.require_untrimmed_from(history.times[history.stamps[0]].item())


def after_retraction(timeline: Timeline | None) -> Timeline | None:
    """The timeline with its newest times brought in line with its end, which may have moved."""
    if timeline is None or timeline.newest is None:
        return timeline
    assert timeline.timing.periods
    newest = timeline.newest.ending_in(timeline.end.item(), timeline.timing.periods)
    return timeline.changed(newest=newest)


def require_whole_last_windows(rest: Fitted, before: Fitted) -> None:
    """Refuse a subtraction that moves the end back so far that frozen windows would be trimmed."""
    if rest.timeline and before.timeline and rest.timeline.end < before.timeline.end:
        rest.timeline.require_untrimmed_from(_start_of_last_windows(rest.timeline))


def _start_of_last_windows(timeline: Timeline) -> Ticks:
    end: Ticks = timeline.end.item()
    return end - timeline.timing.reach


def of_levels(history: History | None, keep: Mask) -> History | None:
    """The history of some levels, numbered anew. It takes time in the kept cells, not in all."""
    if history is None:
        return None
    kept = np.flatnonzero(keep)
    first_rank = np.zeros(1, np.intp)
    start = np.searchsorted(history.stamps, stamp(kept, first_rank))
    stop = np.searchsorted(history.stamps, stamp(kept + 1, first_rank))
    levels = np.repeat(np.arange(len(kept)), stop - start)
    n_dropped_before = stop - np.cumsum(stop - start)
    cells = np.arange(len(levels)) + n_dropped_before[levels]
    _, ranks = unstamp(history.stamps[cells])
    return History(stamp(levels, ranks), history.evidence.take(cells), history.times)


def emptied(fitted: Fitted) -> Fitted:
    """The state with the same times, but no cell in any of its histories."""

    def without_cells(history: History) -> History:
        return History(history.stamps, history.evidence.map(np.zeros_like), history.times)

    if fitted.timeline is None:
        return fitted
    timeline = fitted.timeline.changed(history=without_cells(fitted.timeline.history))
    return _with_histories(fitted, timeline, without_cells)


def without_idle_times(fitted: Fitted) -> Fitted:
    """The state with only the times at which some history has evidence."""
    timeline = fitted.timeline
    if timeline is None:
        return fitted
    is_used = np.zeros(len(timeline.history.times), bool)
    for history in (timeline.history, *(table.as_history() for table in fitted.tables.values())):
        is_used[unstamp(history.stamps)[1]] = True
    times = timeline.history.times[is_used]
    new_ranks = np.cumsum(is_used, dtype=np.int32) - 1

    def renumbered(history: History) -> History:
        levels, ranks = unstamp(history.stamps)
        return History(stamp(levels, new_ranks[ranks]), history.evidence, times)

    timeline = timeline.changed(history=renumbered(timeline.history))
    return _with_histories(fitted, timeline, renumbered)


def _with_histories(
    fitted: Fitted, timeline: Timeline, change: Callable[[History], History]
) -> Fitted:
    """The state on another timeline, with one change made to the history of every table."""
    tables = {
        path: replace(table, history=change(table.as_history()))
        for path, table in fitted.tables.items()
    }
    return replace(fitted, tables=tables, timeline=timeline)


def trim(fitted: Fitted, before: Any) -> Fitted:
    """Fold each level's history before a time into one cell. Later rows get the same values."""
    timeline = fitted.timeline
    if timeline is None:
        raise ParameterError("There is no history to trim.", "Only a fit under `Past` keeps one.")
    limit = _read_limit(before, timeline)
    _require_near_the_end(timeline, limit)
    # The windows at the end of history stay whole, as later rows may be frozen there.
    cut = min(limit, _start_of_last_windows(timeline))

    def folded(history: History) -> History:
        return _folded(fitted.plan, history, cut, half_life=timeline.timing.half_life)

    # The prior never fades. Its first moment stays, to tell how long the history is.
    overall = _folded(fitted.plan, timeline.history, cut, half_life=None, n_spared=1)
    trimmed = timeline.changed(history=overall, trimmed_before=limit)
    return without_idle_times(_with_histories(fitted, trimmed, folded))


def _read_limit(before: Any, timeline: Timeline) -> Ticks:
    """Read the argument of `trim` as a time of the fit's kind."""
    limit: Ticks = read_times(timeline.read_argument(before, "before"), "before").ticks.item()
    periods = timeline.timing.periods
    return limit if periods is None else periods.of_value(limit)


def _require_near_the_end(timeline: Timeline, limit: Ticks) -> None:
    """A mistyped year would shut out all rows for good, and a time past the end folds no more."""
    first, end = timeline.history.times[0].item(), timeline.end.item()
    if timeline.kind == Kind.NUMBER:
        margin = max(end - first, _WINDOWS_PAST_THE_END * max(timeline.timing.lengths, default=1))
    else:
        margin = ticks(_DAYS_PAST_THE_END)
        if timeline.timing.periods:
            margin = timeline.timing.periods.count_in(margin)
    if limit - end > margin:
        raise ParameterError(
            "`before` is {limit}, far past the end of the history at {end}. All rows before it "
            "would be refused for good.",
            "Correct it. The end of the history folds just as much.",
            parameter="before",
            limit=timeline.shown(limit),
            end=timeline.shown(end),
        )


def _folded(
    plan: Plan, history: History, cut: Ticks, *, half_life: Ticks | None, n_spared: int = 0
) -> History:
    """Make a level's cells before the cut one cell, at the time of the last and faded to it.

    The first ``n_spared`` cells of the history stay as they are.
    """
    levels, ranks = unstamp(history.stamps)
    times = history.times[ranks]
    opens_cell = run_starts(levels) | (times >= cut)
    opens_cell[: n_spared + 1] = True
    into = number_runs(opens_cell)
    last = np.flatnonzero(np.roll(opens_cell, -1))
    evidence = history.evidence
    if half_life is not None:
        fade = np.exp2((times - times[last][into]) / half_life)
        evidence = evidence.map(lambda part: part * fade)
    evidence = evidence.united(into, len(last), plan.summary_joins)
    return History(history.stamps[last], evidence, history.times)
