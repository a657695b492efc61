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
from meanfold.errors import DataError, ParameterError
from meanfold.evidence.sums import Evidence
from meanfold.plan.outputs import Plan
from meanfold.refresh.offsets import common_anchors, reanchored, rebased
from meanfold.schemes.history import History, look_up, rank_of, stamp, unstamp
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
            self._times = _Insertion(*_in_one_type(first.timeline, second.timeline))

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
        first, second = histories
        old_stamps = _restamped(first.stamps, places[0], self._times.places_of_old)
        new_stamps = _restamped(second.stamps, places[1], self._times.places_of_new)
        order = np.argsort(new_stamps, kind="stable")
        sides = [
            rebased(first.evidence, self._first.plan, self._plan),
            rebased(second.evidence.take(order), self._second.plan, self._plan),
        ]
        cells = _Insertion(old_stamps, new_stamps[order])
        anchors = None
        if any(side.anchored is not None for side in sides):
            levels = [unstamp(old_stamps)[0], unstamp(new_stamps[order])[0]]
            anchors = common_anchors(sides, levels, n_levels)
            sides = reanchored(sides, levels, anchors)
        evidence = cells.combined(sides[0], sides[1], combine)
        return History(cells.union, evidence, self._times.union), anchors


def _in_one_type(first: Timeline, second: Timeline) -> list[np.ndarray]:
    """The times of both. They are floats if either's are, which must not make two times one."""
    sides = [first.history.times, second.history.times]
    if sides[0].dtype == sides[1].dtype:
        return sides
    sides = [times.astype(float) for times in sides]
    if not all(np.diff(times).all() for times in sides):
        raise DataError(
            "The time column {column!r} holds floats in some rows, and in others integers that are "
            "too long to tell apart as floats.",
            "Give all times as integers.",
            column=first.timing.column,
        )
    return sides


def _restamped(stamps: Integers, levels: Integers, ranks: Integers) -> Integers:
    """The stamps after each level and each rank has moved to a new place."""
    if all(np.array_equal(places, np.arange(len(places))) for places in (levels, ranks)):
        return stamps
    old_levels, old_ranks = unstamp(stamps)
    return stamp(levels.take(old_levels), ranks.take(old_ranks))


class _Insertion:
    """New values among old ones, both distinct and sorted. As a rule, the new ones are few."""

    def __init__(self, old: np.ndarray, new: np.ndarray) -> None:
        among_old, is_shared = look_up(old, new)
        self._shared_of_new = np.flatnonzero(is_shared)
        self._shared_of_old = among_old[is_shared]
        is_added = ~is_shared
        self.places_of_new = among_old + np.cumsum(is_added) - is_added
        is_old = np.ones(len(old) + np.count_nonzero(is_added), bool)
        is_old[self.places_of_new[np.flatnonzero(is_added)]] = False
        self.places_of_old = np.flatnonzero(is_old)
        self._size = len(is_old)
        self.union = self._spread(new, old)

    def combined(self, old: Evidence, new: Evidence, combine: Combine) -> Evidence:
        """The evidence of each value of the union. That of a value which is only old is copied."""
        n_new = len(self.places_of_new)
        places = [self._shared_of_new, np.arange(n_new)]
        return combine([old.take(self._shared_of_old), new], places, n_new).map(self._spread, old)

    def _spread(self, of_new: np.ndarray, of_old: np.ndarray) -> np.ndarray:
        """An entry for each value of the union, from those of the new values and of the old."""
        entries = np.empty((*of_old.shape[:-1], self._size), np.result_type(of_new, of_old))
        for row, old, new in zip(*map(np.atleast_2d, (entries, of_old, of_new)), strict=True):
            row[self.places_of_old] = old
            row[self.places_of_new] = new
        return entries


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
    sizes = stop - start
    drops = np.repeat(stamp(kept - np.arange(len(kept)), first_rank), sizes)
    if len(drops) == len(history.stamps):  # The other levels have no cells, as after a retract.
        return History(history.stamps - drops, history.evidence, history.times)
    cells = np.arange(len(drops)) + np.repeat(stop - np.cumsum(sizes), sizes)
    return History(history.stamps[cells] - drops, history.evidence.take(cells), history.times)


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
        is_used[rank_of(history.stamps)] = True
    times = timeline.history.times[is_used]
    n_idle_before = np.cumsum(~is_used, dtype=np.int32)

    def renumbered(history: History) -> History:
        drops = n_idle_before.take(rank_of(history.stamps))
        return History(history.stamps - drops, history.evidence, times)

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
